package sim

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"eksjoin-doctor/internal/evidence"
)

// shelf holds the objects of one resource, encoded, by name.
type shelf map[string]json.RawMessage

type metadata struct {
	Name        string              `json:"name"`
	Created     time.Time           `json:"creationTimestamp"`
	Labels      map[string]string   `json:"labels,omitempty"`
	Annotations map[string]string   `json:"annotations,omitempty"`
	Owners      []map[string]string `json:"ownerReferences,omitempty"`
}

// put adds an object with a spec and a status.
func put[Spec, Status any](objects shelf, meta metadata, spec Spec, status Status) {
	objects[meta.Name] = asJSON(struct {
		Metadata metadata `json:"metadata"`
		Spec     Spec     `json:"spec,omitzero"`
		Status   Status   `json:"status,omitzero"`
	}{meta, spec, status})
}

type none struct{}

type condition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Since   time.Time `json:"lastTransitionTime"`
}

// kubeObjects returns the objects of a resource, and whether the cluster has that resource.
func (c *Cluster) kubeObjects(plural, fieldSelector string) (objects shelf, installed bool) {
	objects = shelf{}
	old := c.world.ago(longAgo)
	switch plural {
	case "configmaps":
		for name, data := range c.ConfigMaps {
			objects[name] = asJSON(struct {
				Metadata metadata          `json:"metadata"`
				Data     map[string]string `json:"data"`
			}{metadata{Name: name, Created: old}, data})
		}
	case "daemonsets":
		for _, name := range []string{"aws-node", "kube-proxy"} {
			container := corev1.Container{Image: "602401143452.dkr.ecr." + c.Region + ".amazonaws.com/" + name}
			if name == "aws-node" && c.ENIConfigs != nil {
				container.Env = []corev1.EnvVar{
					{Name: "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", Value: "true"},
					{Name: "ENI_CONFIG_LABEL_DEF", Value: "topology.kubernetes.io/zone"},
				}
			}
			pod := one("containers", []corev1.Container{container})
			put(objects, metadata{Name: name, Created: old}, one("template", one("spec", pod)), none{})
		}
	case "eniconfigs":
		for _, name := range c.ENIConfigs {
			put(objects, metadata{Name: name, Created: old}, none{}, none{})
		}
	case "serviceaccounts":
		meta := metadata{Name: "aws-node", Created: old}
		if c.CNIWebIdentity {
			meta.Annotations = one("eks.amazonaws.com/role-arn", "arn:aws:iam::"+c.Account+":role/vpc-cni")
		}
		put(objects, meta, none{}, none{})
	case "nodes", "pods", "events", "certificatesigningrequests":
		node, onOne := strings.CutPrefix(fieldSelector, "spec.nodeName=")
		for _, i := range c.running() {
			if i.Boot.registers() && (!onOne || node == i.nodeName()) {
				i.addObject(plural, objects)
			}
		}
		for _, name := range c.HybridNodes {
			if plural == "nodes" {
				put(objects, metadata{Name: name, Created: old, Labels: one("eks.amazonaws.com/compute-type", "hybrid")},
					one("providerID", "eks-hybrid:///"+c.Region+"/"+c.Name+"/"+name), one("conditions", []condition{{"Ready", "True", "KubeletReady", "", old}}))
			}
		}
	default:
		for _, g := range c.Groups {
			if g.scalingGroup == "" {
				g.addPoolObjects(plural, objects)
				installed = true
			}
		}
		return objects, installed
	}
	return objects, true
}

// controllerPods holds Karpenter's.
func (c *Cluster) controllerPods() shelf {
	objects := shelf{}
	ready := corev1.ConditionTrue
	if c.ControllerFails {
		ready = corev1.ConditionFalse
	}
	if c.ControllerLog != "" {
		put(objects, metadata{Name: "karpenter-x7k2p", Created: c.world.ago(longAgo)}, none{}, corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
		})
	}
	return objects
}

func (i *Instance) providerID() string { return "aws:///" + i.subnet.Zone + "/" + i.ID }

func (i *Instance) addObject(plural string, objects shelf) {
	joined := i.at(39)
	pod := "aws-node-" + i.ID[len(i.ID)-5:]
	switch {
	case plural == "nodes":
		ready := condition{"Ready", "True", "KubeletReady", "kubelet is posting ready status", joined}
		if !i.Boot.ready() {
			ready = condition{"Ready", "False", "KubeletNotReady", "container runtime network not ready: cni plugin not initialized", joined}
		}
		system := map[evidence.OS]string{
			evidence.AL2: "Amazon Linux 2", evidence.AL2023: "Amazon Linux 2023.9.20250929",
			evidence.Bottlerocket: "Bottlerocket OS 1.48.0", evidence.Windows: "Windows Server 2022 Datacenter",
		}[i.group.OS]
		meta := metadata{Name: i.nodeName(), Created: joined, Labels: one("eks.amazonaws.com/nodegroup", i.tags["eks:nodegroup-name"])}
		put(objects, meta, one("providerID", i.providerID()), struct {
			Conditions []condition       `json:"conditions"`
			Info       map[string]string `json:"nodeInfo"`
		}{[]condition{ready}, map[string]string{"kubeletVersion": i.kubeletVersion(), "osImage": system}})
	case plural == "pods" && !i.Boot.ready():
		type container struct {
			State map[string]map[string]string `json:"state"`
		}
		waiting := one("waiting", map[string]string{"reason": "ImagePullBackOff", "message": "Back-off pulling image"})
		put(objects, metadata{Name: pod, Created: joined, Owners: []map[string]string{{"kind": "DaemonSet", "name": "aws-node"}}},
			none{}, one("initContainerStatuses", []container{{waiting}}))
	case plural == "events" && !i.Boot.ready():
		objects[pod+".1"] = asJSON(struct {
			Metadata metadata          `json:"metadata"`
			About    map[string]string `json:"involvedObject"`
			Message  string            `json:"message"`
			At       time.Time         `json:"lastTimestamp"`
		}{metadata{Name: pod + ".1", Created: joined}, map[string]string{"kind": "Pod", "name": pod}, i.Boot.PullError, joined})
	case plural == "certificatesigningrequests":
		put(objects, metadata{Name: "csr-" + i.ID, Created: joined},
			map[string]string{"signerName": "kubernetes.io/kubelet-serving", "username": "system:node:" + i.nodeName()}, one("certificate", encode("issued")))
	}
}

type classSpec struct {
	Role     string              `json:"role"`
	Terms    []map[string]string `json:"amiSelectorTerms,omitempty"`
	UserData string              `json:"userData,omitempty"`
}

type classStatus struct {
	Conditions     []condition         `json:"conditions"`
	Profile        string              `json:"instanceProfile"`
	Subnets        []map[string]string `json:"subnets"`
	SecurityGroups []map[string]string `json:"securityGroups"`
	Images         []map[string]string `json:"amis,omitempty"`
}

func (g *Group) addPoolObjects(plural string, objects shelf) {
	meta := metadata{Name: g.Name, Created: g.cluster.world.ago(longAgo)}
	ready := []condition{{"Ready", "True", "Ready", "", meta.Created}}
	classes := "ec2nodeclasses"
	classGroup := "karpenter.k8s.aws"
	if g.Kind == evidence.AutoMode {
		classes = "nodeclasses"
		classGroup = "eks.amazonaws.com"
	}
	switch plural {
	case "nodepools":
		class := one("nodeClassRef", map[string]string{"group": classGroup, "name": g.Name})
		put(objects, meta, one("template", one("spec", class)), one("conditions", ready))
	case classes:
		spec := classSpec{Role: g.Role.Name}
		status := classStatus{
			Conditions: ready, Profile: g.profile, Subnets: under("id", g.cluster.Network.nodeSubnets()...), SecurityGroups: under("id", g.SecurityGroup),
		}
		if g.Kind.IsKarpenter() {
			spec.Terms = under("alias", string(g.OS)+"@v20251007")
			spec.UserData = g.UserData
			status.Images = under("id", g.image.ID)
		}
		put(objects, meta, spec, status)
	case "nodeclaims":
		for _, i := range g.Instances {
			if i.State == "running" {
				i.addClaim(objects)
			}
		}
	}
}

func (i *Instance) addClaim(objects shelf) {
	status := "True"
	reason := ""
	message := ""
	if !i.Boot.registers() {
		status = "Unknown"
		reason = "NodeNotFound"
		message = "Node not registered with cluster"
	}
	conditions := []condition{{"Launched", "True", "Launched", "", i.LaunchedAt}}
	for _, step := range []string{"Registered", "Initialized"} {
		conditions = append(conditions, condition{step, status, cmp.Or(reason, step), message, i.LaunchedAt})
	}
	meta := metadata{Name: i.group.Name + "-" + i.ID[len(i.ID)-5:], Created: i.LaunchedAt, Labels: one("karpenter.sh/nodepool", i.group.Name)}
	put(objects, meta, none{}, struct {
		ProviderID string      `json:"providerID"`
		Conditions []condition `json:"conditions"`
	}{i.providerID(), conditions})
}

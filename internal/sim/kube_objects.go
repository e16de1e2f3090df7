package sim

import (
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"eksjoin-doctor/internal/evidence"
)

// This file makes the Kubernetes objects that a cluster's groups and instances would have. An instance's Boot says
// how far it got in joining, and object(key, value) is a JSON object with one key.

// objectsByName holds the objects of one resource, in JSON.
type objectsByName map[string]json.RawMessage

// trueCondition returns a condition that has held since the given time.
func trueCondition(kind, reason string, since time.Time) condition {
	return condition{Type: kind, Status: "True", Reason: reason, Since: since}
}

type objectMeta struct {
	Name        string              `json:"name"`
	Created     time.Time           `json:"creationTimestamp"`
	Labels      map[string]string   `json:"labels,omitempty"`
	Annotations map[string]string   `json:"annotations,omitempty"`
	Owners      []map[string]string `json:"ownerReferences,omitempty"`
}

// putObject adds an object with a spec and a status.
func putObject[Spec, Status any](objects objectsByName, meta objectMeta, spec Spec, status Status) {
	objects[meta.Name] = asJSON(struct {
		Metadata objectMeta `json:"metadata"`
		Spec     Spec       `json:"spec,omitzero"`
		Status   Status     `json:"status,omitzero"`
	}{Metadata: meta, Spec: spec, Status: status})
}

type condition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Since   time.Time `json:"lastTransitionTime"`
}

// kubeObjects returns the objects of a resource, and whether the cluster has that resource at all.
func (c *Cluster) kubeObjects(plural, fieldSelector string) (objects objectsByName, installed bool) {
	objects = objectsByName{}
	switch plural {
	case "configmaps":
		c.addConfigMaps(objects)
	case "daemonsets":
		c.addDaemonSets(objects)
	case "eniconfigs":
		for _, name := range c.ENIConfigs {
			putObject(objects, c.oldObject(name), empty{}, empty{})
		}
	case "serviceaccounts":
		meta := c.oldObject("aws-node")
		if c.CNIWebIdentity {
			meta.Annotations = object("eks.amazonaws.com/role-arn", "arn:aws:iam::"+c.Account+":role/vpc-cni")
		}
		putObject(objects, meta, empty{}, empty{})
	case "nodes":
		c.addForEachNode(objects, fieldSelector, (*Instance).addNode)
		c.addHybridNodes(objects)
	case "pods":
		c.addForEachNode(objects, fieldSelector, (*Instance).addFailingPod)
	case "events":
		c.addForEachNode(objects, fieldSelector, (*Instance).addPullEvent)
	case "certificatesigningrequests":
		c.addForEachNode(objects, fieldSelector, (*Instance).addCSR)
	default:
		// Karpenter's resources exist only in a cluster that has a NodePool.
		for _, group := range c.Groups {
			if group.scalingGroup == "" { // Only a NodePool has no Auto Scaling group.
				group.addPoolObjects(plural, objects)
				installed = true
			}
		}
		return objects, installed
	}
	return objects, true
}

// oldObject returns the metadata of an object that was created long ago.
func (c *Cluster) oldObject(name string) objectMeta {
	return objectMeta{Name: name, Created: c.world.ago(longAgo)}
}

func (c *Cluster) addConfigMaps(objects objectsByName) {
	type configMap struct {
		Metadata objectMeta        `json:"metadata"`
		Data     map[string]string `json:"data"`
	}
	for name, data := range c.ConfigMaps {
		objects[name] = asJSON(configMap{Metadata: c.oldObject(name), Data: data})
	}
}

func (c *Cluster) addDaemonSets(objects objectsByName) {
	for _, name := range []string{"aws-node", "kube-proxy"} {
		container := corev1.Container{Image: "602401143452.dkr.ecr." + c.Region + ".amazonaws.com/" + name}
		if name == "aws-node" && c.ENIConfigs != nil {
			container.Env = []corev1.EnvVar{
				{Name: "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", Value: "true"},
				{Name: "ENI_CONFIG_LABEL_DEF", Value: "topology.kubernetes.io/zone"},
			}
		}
		pod := object("containers", []corev1.Container{container})
		putObject(objects, c.oldObject(name), object("template", object("spec", pod)), empty{})
	}
}

func (c *Cluster) addHybridNodes(objects objectsByName) {
	for _, name := range c.HybridNodes {
		meta := c.oldObject(name)
		meta.Labels = object("eks.amazonaws.com/compute-type", "hybrid")
		spec := object("providerID", "eks-hybrid:///"+c.Region+"/"+c.Name+"/"+name)
		status := object("conditions", []condition{trueCondition("Ready", "KubeletReady", meta.Created)})
		putObject(objects, meta, spec, status)
	}
}

// addForEachNode calls add for each instance that has registered, or only for the node that the selector asks for.
func (c *Cluster) addForEachNode(objects objectsByName, fieldSelector string, add func(*Instance, objectsByName)) {
	node, selectsNode := strings.CutPrefix(fieldSelector, "spec.nodeName=")
	for _, instance := range c.runningInstances() {
		if instance.Boot.registers() && (!selectsNode || node == instance.nodeName()) {
			add(instance, objects)
		}
	}
}

// controllerPods returns Karpenter's pods.
func (c *Cluster) controllerPods() objectsByName {
	objects := objectsByName{}
	ready := corev1.ConditionTrue
	if c.ControllerFails {
		ready = corev1.ConditionFalse
	}
	if c.ControllerLog != "" {
		putObject(objects, c.oldObject("karpenter-x7k2p"), empty{}, corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
		})
	}
	return objects
}

// registeredAt is when the node registers. The simulated kubelet log shows the same second.
func (i *Instance) registeredAt() time.Time { return i.timeAfterLaunch(39) }

// nameSuffix stands in for the five random characters at the end of a generated name.
func (i *Instance) nameSuffix() string { return i.ID[len(i.ID)-5:] }

var osImages = map[evidence.OS]string{
	evidence.AL2:          "Amazon Linux 2",
	evidence.AL2023:       "Amazon Linux 2023.9.20250929",
	evidence.Bottlerocket: "Bottlerocket OS 1.48.0",
	evidence.Windows:      "Windows Server 2022 Datacenter",
}

func (i *Instance) addNode(objects objectsByName) {
	ready := trueCondition("Ready", "KubeletReady", i.registeredAt())
	ready.Message = "kubelet is posting ready status"
	if !i.Boot.ready() {
		ready.Status = "False"
		ready.Reason = "KubeletNotReady"
		ready.Message = "container runtime network not ready: cni plugin not initialized"
	}
	type nodeStatus struct {
		Conditions []condition       `json:"conditions"`
		Info       map[string]string `json:"nodeInfo"`
	}
	info := map[string]string{"kubeletVersion": i.kubeletVersion(), "osImage": osImages[i.group.OS]}
	meta := objectMeta{
		Name:    i.nodeName(),
		Created: i.registeredAt(),
		Labels:  object("eks.amazonaws.com/nodegroup", i.tags["eks:nodegroup-name"]),
	}
	putObject(objects, meta, object("providerID", i.providerID()), nodeStatus{
		Conditions: []condition{ready},
		Info:       info,
	})
}

// addFailingPod adds the aws-node pod of a node that is not Ready.
func (i *Instance) addFailingPod(objects objectsByName) {
	if i.Boot.ready() {
		return
	}
	meta := objectMeta{
		Name:    "aws-node-" + i.nameSuffix(),
		Created: i.registeredAt(),
		Owners:  []map[string]string{{"kind": "DaemonSet", "name": "aws-node"}},
	}
	type container struct {
		State map[string]map[string]string `json:"state"`
	}
	waiting := object("waiting", map[string]string{"reason": "ImagePullBackOff", "message": "Back-off pulling image"})
	putObject(objects, meta, empty{}, object("initContainerStatuses", []container{{State: waiting}}))
}

// addPullEvent adds the event that says why that pod fails.
func (i *Instance) addPullEvent(objects objectsByName) {
	if i.Boot.ready() {
		return
	}
	type event struct {
		Metadata objectMeta        `json:"metadata"`
		About    map[string]string `json:"involvedObject"`
		Message  string            `json:"message"`
		At       time.Time         `json:"lastTimestamp"`
	}
	pod := "aws-node-" + i.nameSuffix()
	meta := objectMeta{Name: pod + ".1", Created: i.registeredAt()}
	objects[meta.Name] = asJSON(event{
		Metadata: meta,
		About:    map[string]string{"kind": "Pod", "name": pod},
		Message:  i.Boot.PullError,
		At:       meta.Created,
	})
}

// addCSR adds the node's request for a serving certificate, which has been issued.
func (i *Instance) addCSR(objects objectsByName) {
	meta := objectMeta{Name: "csr-" + i.ID, Created: i.registeredAt()}
	spec := map[string]string{"signerName": "kubernetes.io/kubelet-serving", "username": "system:node:" + i.nodeName()}
	putObject(objects, meta, spec, object("certificate", base64Of("issued")))
}

func (i *Instance) providerID() string { return "aws:///" + i.subnet.Zone + "/" + i.ID }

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

// addPoolObjects adds the group's NodePool, its node class or its NodeClaims, whichever the resource is.
func (g *Group) addPoolObjects(plural string, objects objectsByName) {
	meta := g.cluster.oldObject(g.Name)
	ready := []condition{trueCondition("Ready", "Ready", meta.Created)}
	classes := "ec2nodeclasses"
	classGroup := "karpenter.k8s.aws"
	if g.Kind == evidence.AutoMode {
		classes = "nodeclasses"
		classGroup = "eks.amazonaws.com"
	}
	switch plural {
	case "nodepools":
		class := object("nodeClassRef", map[string]string{"group": classGroup, "name": g.Name})
		putObject(objects, meta, object("template", object("spec", class)), object("conditions", ready))
	case classes:
		spec := classSpec{Role: g.Role.Name}
		status := classStatus{
			Conditions:     ready,
			Profile:        g.profile,
			Subnets:        objectsWith("id", g.cluster.Network.nodeSubnets()...),
			SecurityGroups: objectsWith("id", g.SecurityGroup),
		}
		if g.Kind.IsKarpenter() {
			spec.Terms = objectsWith("alias", string(g.OS)+"@v20251007")
			spec.UserData = g.UserData
			status.Images = objectsWith("id", g.image.ID)
		}
		putObject(objects, meta, spec, status)
	case "nodeclaims":
		for _, instance := range g.Instances {
			if instance.State == "running" {
				instance.addClaim(objects)
			}
		}
	}
}

func (i *Instance) addClaim(objects objectsByName) {
	conditions := []condition{trueCondition("Launched", "Launched", i.LaunchedAt)}
	for _, step := range []string{"Registered", "Initialized"} {
		next := trueCondition(step, step, i.LaunchedAt)
		if !i.Boot.registers() {
			next.Status = "Unknown"
			next.Reason = "NodeNotFound"
			next.Message = "Node not registered with cluster"
		}
		conditions = append(conditions, next)
	}
	type claimStatus struct {
		ProviderID string      `json:"providerID"`
		Conditions []condition `json:"conditions"`
	}
	meta := objectMeta{
		Name:    i.group.Name + "-" + i.nameSuffix(),
		Created: i.LaunchedAt,
		Labels:  object("karpenter.sh/nodepool", i.group.Name),
	}
	putObject(objects, meta, empty{}, claimStatus{ProviderID: i.providerID(), Conditions: conditions})
}

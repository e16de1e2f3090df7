package sim

import (
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file answers EKS's calls. A type whose name starts with "wire" is a part of the JSON that AWS sends, and
// object(key, value) is a JSON object with one key.

var eksHandlers = map[string]handler{
	"ListClusters":                listClusters,
	"DescribeCluster":             inCluster(describeCluster),
	"ListNodegroups":              inCluster(listNodegroups),
	"DescribeNodegroup":           inNodegroup(describeNodegroup),
	"ListUpdates":                 inNodegroup(listUpdates),
	"DescribeUpdate":              inNodegroup(describeUpdate),
	"ListAccessEntries":           inCluster(listAccessEntries),
	"DescribeAccessEntry":         inCluster(describeAccessEntry),
	"DescribeAddon":               inCluster(describeAddon),
	"ListPodIdentityAssociations": inCluster(listPodIdentities),
}

var (
	// eksPath captures the cluster, the collection and the name in "/clusters/prod/node-groups/app". A path may end
	// after any of them, or before the first.
	eksPath = regexp.MustCompile(`^/clusters(?:/([^/]+))?(?:/([a-z-]+))?(?:/(.+))?$`)
	// eksOperations holds the two operations of each collection in a path.
	eksOperations = map[string]struct{ list, describe string }{
		"":                          {list: "ListClusters", describe: "DescribeCluster"},
		"node-groups":               {list: "ListNodegroups", describe: "DescribeNodegroup"},
		"updates":                   {list: "ListUpdates", describe: "DescribeUpdate"},
		"access-entries":            {list: "ListAccessEntries", describe: "DescribeAccessEntry"},
		"addons":                    {list: "ListAddons", describe: "DescribeAddon"},
		"pod-identity-associations": {list: "ListPodIdentityAssociations", describe: "DescribePodIdentityAssociation"},
	}
)

// routeEKS returns the operation, and its parameters with "cluster" and "name" from the path.
func routeEKS(target *url.URL) (operation string, form url.Values) {
	parts := eksPath.FindStringSubmatch(target.Path)
	if parts == nil {
		return target.Path, nil
	}
	cluster := parts[1]
	collection := parts[2]
	name := parts[3]
	form = target.Query()
	form.Set("cluster", cluster)
	form.Set("name", name)
	isClusterItself := cluster != "" && collection == ""
	if name != "" || isClusterItself {
		return eksOperations[collection].describe, form
	}
	return eksOperations[collection].list, form
}

func notFound(message string) *awsError {
	return &awsError{status: http.StatusNotFound, code: "ResourceNotFoundException", message: message}
}

// inCluster makes a handler that first finds the cluster in the request's path.
func inCluster(answer func(*request, *Cluster) ([]byte, *awsError)) handler {
	return func(req *request) ([]byte, *awsError) {
		for _, cluster := range req.clustersHere() {
			if cluster.Name == req.form.Get("cluster") {
				return answer(req, cluster)
			}
		}
		return nil, notFound("No cluster found for name: " + req.form.Get("cluster") + ".")
	}
}

// inNodegroup makes a handler that first finds the request's managed node group.
func inNodegroup(answer func(*request, *Group) ([]byte, *awsError)) handler {
	return inCluster(func(req *request, cluster *Cluster) ([]byte, *awsError) {
		name := req.form.Get("nodegroupName")
		if name == "" {
			name = req.form.Get("name")
		}
		for _, group := range cluster.Groups {
			if group.Name == name && group.Kind.IsManaged() && !group.Deleted {
				return answer(req, group)
			}
		}
		return nil, notFound("No node group found for name: " + name + ".")
	})
}

func eksPage[T any](r *request, key string, items []T) ([]byte, *awsError) {
	return jsonPage(r, key, items, r.form.Get("nextToken"), "nextToken", 100)
}

func listClusters(req *request) ([]byte, *awsError) {
	var names []string
	for _, c := range req.clustersHere() {
		names = append(names, c.Name)
	}
	return eksPage(req, "clusters", names)
}

type wireLogSetup struct {
	Types   []string `json:"types"`
	Enabled bool     `json:"enabled"`
}

type wireVPCConfig struct {
	VPC           string   `json:"vpcId"`
	Subnets       []string `json:"subnetIds"`
	SecurityGroup string   `json:"clusterSecurityGroupId"`
	Public        bool     `json:"endpointPublicAccess"`
	Private       bool     `json:"endpointPrivateAccess"`
	PublicCIDRs   []string `json:"publicAccessCidrs"`
}

type wireCompute struct {
	Enabled bool     `json:"enabled"`
	Pools   []string `json:"nodePools"`
	Role    string   `json:"nodeRoleArn"`
}

type wireRemoteNetwork struct {
	CIDRs []string `json:"cidrs"`
}

type wireCluster struct {
	Identity map[string]map[string]string   `json:"identity"`
	Name     string                         `json:"name"`
	ARN      string                         `json:"arn"`
	Status   string                         `json:"status"`
	Version  string                         `json:"version"`
	Endpoint string                         `json:"endpoint"`
	Role     string                         `json:"roleArn"`
	CA       map[string]string              `json:"certificateAuthority"`
	Access   map[string]string              `json:"accessConfig"`
	Services map[string]string              `json:"kubernetesNetworkConfig"`
	Logging  map[string][]wireLogSetup      `json:"logging"`
	VPC      wireVPCConfig                  `json:"resourcesVpcConfig"`
	Compute  wireCompute                    `json:"computeConfig,omitzero"`
	Remote   map[string][]wireRemoteNetwork `json:"remoteNetworkConfig,omitempty"`
}

func describeCluster(req *request, cluster *Cluster) ([]byte, *awsError) {
	described := wireCluster{
		Name:     cluster.Name,
		ARN:      "arn:aws:eks:" + cluster.Region + ":" + cluster.Account + ":cluster/" + cluster.Name,
		Status:   "ACTIVE",
		Version:  cluster.Version,
		Endpoint: cluster.Endpoint,
		Role:     cluster.role.ARN,
		CA:       object("data", cluster.CA),
		Identity: object("oidc", object("issuer", cluster.issuer())),
		Access:   object("authenticationMode", string(cluster.AuthMode)),
		Services: object("serviceIpv4Cidr", cluster.ServiceCIDR),
		Logging: object("clusterLogging", []wireLogSetup{{
			Types:   []string{"audit", "authenticator"},
			Enabled: cluster.Logging,
		}}),
		VPC: wireVPCConfig{
			VPC:           cluster.Network.ID,
			Subnets:       cluster.Network.nodeSubnets(),
			SecurityGroup: cluster.Network.ClusterGroup,
			Public:        true,
			Private:       true,
			PublicCIDRs:   []string{anyIPv4.String()},
		},
	}
	for _, group := range cluster.Groups {
		if group.Kind == evidence.AutoMode {
			described.Compute = wireCompute{Enabled: true, Pools: []string{group.Name}, Role: group.Role.ARN}
		}
	}
	if cluster.HybridNodes != nil {
		described.Remote = object("remoteNodeNetworks", []wireRemoteNetwork{{[]string{"10.80.0.0/16"}}})
	}
	return reply(req, object("cluster", described))
}

func listNodegroups(req *request, cluster *Cluster) ([]byte, *awsError) {
	var names []string
	for _, group := range cluster.Groups {
		if group.Kind.IsManaged() && !group.Deleted {
			names = append(names, group.Name)
		}
	}
	return eksPage(req, "nodegroups", names)
}

type wireIssue struct {
	Code      string   `json:"code"`
	Message   string   `json:"message"`
	Resources []string `json:"resourceIds,omitempty"`
}

type wireNodegroup struct {
	Name      string                         `json:"nodegroupName"`
	Status    string                         `json:"status"`
	Version   string                         `json:"version"`
	AMIType   string                         `json:"amiType"`
	Release   string                         `json:"releaseVersion"`
	CreatedAt int64                          `json:"createdAt"`
	Role      string                         `json:"nodeRole"`
	Subnets   []string                       `json:"subnets"`
	Types     []string                       `json:"instanceTypes"`
	Scaling   map[string]int                 `json:"scalingConfig"`
	Resources map[string][]map[string]string `json:"resources"`
	Template  map[string]string              `json:"launchTemplate"`
	Health    map[string][]wireIssue         `json:"health"`
}

func describeNodegroup(req *request, group *Group) ([]byte, *awsError) {
	cluster := group.cluster
	amiType := "CUSTOM"
	release := group.image.ID
	if group.Kind == evidence.Managed {
		amiType = map[evidence.OS]string{
			evidence.AL2:          "AL2_x86_64",
			evidence.AL2023:       "AL2023_x86_64_STANDARD",
			evidence.Bottlerocket: "BOTTLEROCKET_x86_64",
			evidence.Windows:      "WINDOWS_CORE_2022_x86_64",
		}[group.OS]
		release = cluster.Version + ".9-20251007"
	}
	return reply(req, object("nodegroup", wireNodegroup{
		Name:      group.Name,
		Status:    group.Status,
		Version:   cluster.Version,
		AMIType:   amiType,
		Release:   release,
		CreatedAt: req.ago(groupAge).Unix(),
		Role:      group.Role.ARN,
		Subnets:   cluster.Network.nodeSubnets(),
		Types:     []string{instanceType},
		Scaling:   object("desiredSize", group.Size),
		Resources: object("autoScalingGroups", objectsWith("name", group.scalingGroup)),
		Template: map[string]string{
			"id":      group.Own.Template.ID,
			"name":    group.Own.Template.Name,
			"version": strconv.Itoa(group.Own.Number),
		},
		Health: object("issues", lists.Convert(group.Issues, func(issue evidence.Issue) wireIssue {
			return wireIssue{Code: issue.Code, Message: issue.Message, Resources: issue.Resources}
		})),
	}))
}

func listUpdates(req *request, group *Group) ([]byte, *awsError) {
	var ids []string
	for _, update := range group.Updates {
		ids = append(ids, update.ID)
	}
	return eksPage(req, "updateIds", ids)
}

func describeUpdate(req *request, group *Group) ([]byte, *awsError) {
	type detail struct {
		Code      string   `json:"errorCode"`
		Message   string   `json:"errorMessage"`
		Resources []string `json:"resourceIds,omitempty"`
	}
	type wireUpdate struct {
		ID        string              `json:"id"`
		Status    string              `json:"status"`
		Type      string              `json:"type"`
		CreatedAt int64               `json:"createdAt"`
		Params    []map[string]string `json:"params"`
		Errors    []detail            `json:"errors"`
	}
	for _, update := range group.Updates {
		if update.ID == req.form.Get("name") {
			toDetail := func(issue evidence.Issue) detail {
				return detail{Code: issue.Code, Message: issue.Message, Resources: issue.Resources}
			}
			return reply(req, object("update", wireUpdate{
				ID:        update.ID,
				Status:    update.Status,
				Type:      update.Type,
				CreatedAt: update.At.Unix(),
				Params:    []map[string]string{{"type": "LaunchTemplateVersion", "value": update.TemplateVersion}},
				Errors:    lists.Convert(update.Errors, toDetail),
			}))
		}
	}
	return nil, notFound("No update found.")
}

func listAccessEntries(r *request, c *Cluster) ([]byte, *awsError) {
	return eksPage(r, "accessEntries", lists.SortedKeys(c.Entries))
}

func describeAccessEntry(req *request, cluster *Cluster) ([]byte, *awsError) {
	kind, exists := cluster.Entries[req.form.Get("name")]
	if !exists {
		return nil, notFound("The specified principalArn could not be found.")
	}
	entry := struct {
		Type      string   `json:"type"`
		CreatedAt int64    `json:"createdAt"`
		Username  string   `json:"username"`
		Groups    []string `json:"kubernetesGroups"`
	}{
		Type:      kind,
		CreatedAt: req.ago(longAgo / 2).Unix(),
		Username:  "system:node:{{SessionName}}",
		Groups:    []string{"system:nodes"},
	}
	if kind == "EC2_LINUX" || kind == "EC2_WINDOWS" {
		entry.Username = "system:node:{{EC2PrivateDNSName}}"
	}
	if kind == "EC2_WINDOWS" {
		entry.Groups = append(entry.Groups, "eks:kube-proxy-windows")
	}
	return reply(req, object("accessEntry", entry))
}

func describeAddon(r *request, _ *Cluster) ([]byte, *awsError) {
	return reply(r, object("addon", map[string]string{
		"addonName":    r.form.Get("name"),
		"status":       "ACTIVE",
		"addonVersion": "v1.20.3-eksbuild.1",
	}))
}

func listPodIdentities(req *request, cluster *Cluster) ([]byte, *awsError) {
	var associations []map[string]string
	if cluster.CNIPodIdentity {
		associations = append(associations, map[string]string{"namespace": "kube-system", "serviceAccount": "aws-node"})
	}
	return eksPage(req, "associations", associations)
}

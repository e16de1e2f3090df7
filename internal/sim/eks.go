package sim

import (
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var eksHandlers = map[string]handler{
	"ListClusters": listClusters, "DescribeCluster": inCluster(describeCluster),
	"ListNodegroups": inCluster(listNodegroups), "DescribeNodegroup": inNodegroup(describeNodegroup),
	"ListUpdates": inNodegroup(listUpdates), "DescribeUpdate": inNodegroup(describeUpdate),
	"ListAccessEntries": inCluster(listAccessEntries), "DescribeAccessEntry": inCluster(describeAccessEntry),
	"DescribeAddon": inCluster(describeAddon), "ListPodIdentityAssociations": inCluster(listPodIdentities),
}

var (
	eksPath = regexp.MustCompile(`^/clusters(?:/([^/]+))?(?:/([a-z-]+))?(?:/(.+))?$`)
	// eksOperations holds, by collection, the operations that list it and that describe one of it.
	eksOperations = map[string][2]string{
		"": {"ListClusters", "DescribeCluster"}, "node-groups": {"ListNodegroups", "DescribeNodegroup"},
		"updates": {"ListUpdates", "DescribeUpdate"}, "access-entries": {"ListAccessEntries", "DescribeAccessEntry"},
		"addons": {"ListAddons", "DescribeAddon"}, "pod-identity-associations": {"ListPodIdentityAssociations", "DescribePodIdentityAssociation"},
	}
)

// routeEKS returns the operation, and its parameters with "cluster" and "name" from the path.
func routeEKS(target *url.URL) (operation string, form url.Values) {
	parts := eksPath.FindStringSubmatch(target.Path)
	if parts == nil {
		return target.Path, nil
	}
	form = target.Query()
	form.Set("cluster", parts[1])
	form.Set("name", parts[3])
	if parts[3] != "" || parts[1] != "" && parts[2] == "" {
		return eksOperations[parts[2]][1], form
	}
	return eksOperations[parts[2]][0], form
}

func absent(message string) *failure {
	return &failure{http.StatusNotFound, "ResourceNotFoundException", message}
}

func inCluster(answer func(*request, *Cluster) ([]byte, *failure)) handler {
	return func(r *request) ([]byte, *failure) {
		for _, c := range r.here() {
			if c.Name == r.form.Get("cluster") {
				return answer(r, c)
			}
		}
		return nil, absent("No cluster found for name: " + r.form.Get("cluster") + ".")
	}
}

func inNodegroup(answer func(*request, *Group) ([]byte, *failure)) handler {
	return inCluster(func(r *request, c *Cluster) ([]byte, *failure) {
		name := r.form.Get("nodegroupName")
		if name == "" {
			name = r.form.Get("name")
		}
		for _, g := range c.Groups {
			if g.Name == name && g.Kind.IsManaged() && !g.Deleted {
				return answer(r, g)
			}
		}
		return nil, absent("No node group found for name: " + name + ".")
	})
}

func eksPage[T any](r *request, key string, items []T) ([]byte, *failure) {
	return jsonPage(r, key, items, r.form.Get("nextToken"), "nextToken", 100)
}

func listClusters(r *request) ([]byte, *failure) {
	var names []string
	for _, c := range r.here() {
		names = append(names, c.Name)
	}
	return eksPage(r, "clusters", names)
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

func describeCluster(r *request, c *Cluster) ([]byte, *failure) {
	described := wireCluster{
		Name: c.Name, ARN: "arn:aws:eks:" + c.Region + ":" + c.Account + ":cluster/" + c.Name, Status: "ACTIVE", Version: c.Version,
		Endpoint: c.Endpoint, Role: c.role.ARN, CA: one("data", c.CA), Identity: one("oidc", one("issuer", c.issuer())),
		Access: one("authenticationMode", string(c.AuthMode)), Services: one("serviceIpv4Cidr", c.ServiceCIDR),
		Logging: one("clusterLogging", []wireLogSetup{{[]string{"audit", "authenticator"}, c.Logging}}),
		VPC: wireVPCConfig{
			VPC: c.Network.ID, Subnets: c.Network.nodeSubnets(), SecurityGroup: c.Network.ClusterGroup,
			Public: true, Private: true, PublicCIDRs: []string{anywhere.String()},
		},
	}
	for _, g := range c.Groups {
		if g.Kind == evidence.AutoMode {
			described.Compute = wireCompute{true, []string{g.Name}, g.Role.ARN}
		}
	}
	if c.HybridNodes != nil {
		described.Remote = one("remoteNodeNetworks", []wireRemoteNetwork{{[]string{"10.80.0.0/16"}}})
	}
	return reply(r, one("cluster", described))
}

func listNodegroups(r *request, c *Cluster) ([]byte, *failure) {
	var names []string
	for _, g := range c.Groups {
		if g.Kind.IsManaged() && !g.Deleted {
			names = append(names, g.Name)
		}
	}
	return eksPage(r, "nodegroups", names)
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

func describeNodegroup(r *request, g *Group) ([]byte, *failure) {
	c := g.cluster
	amiType := "CUSTOM"
	release := g.image.ID
	if g.Kind == evidence.Managed {
		amiType = map[evidence.OS]string{
			evidence.AL2: "AL2_x86_64", evidence.AL2023: "AL2023_x86_64_STANDARD",
			evidence.Bottlerocket: "BOTTLEROCKET_x86_64", evidence.Windows: "WINDOWS_CORE_2022_x86_64",
		}[g.OS]
		release = c.Version + ".9-20251007"
	}
	return reply(r, one("nodegroup", wireNodegroup{
		Name: g.Name, Status: g.Status, Version: c.Version, AMIType: amiType, Release: release,
		CreatedAt: r.ago(groupAge).Unix(), Role: g.Role.ARN, Subnets: c.Network.nodeSubnets(), Types: []string{instanceType},
		Scaling: one("desiredSize", g.Size), Resources: one("autoScalingGroups", under("name", g.scalingGroup)),
		Template: map[string]string{"id": g.Own.Template.ID, "name": g.Own.Template.Name, "version": strconv.Itoa(g.Own.Number)},
		Health: one("issues", each(g.Issues, func(issue evidence.Issue) wireIssue {
			return wireIssue{issue.Code, issue.Message, issue.Resources}
		})),
	}))
}

func listUpdates(r *request, g *Group) ([]byte, *failure) {
	var ids []string
	for _, update := range g.Updates {
		ids = append(ids, update.ID)
	}
	return eksPage(r, "updateIds", ids)
}

func describeUpdate(r *request, g *Group) ([]byte, *failure) {
	type detail struct {
		Code      string   `json:"errorCode"`
		Message   string   `json:"errorMessage"`
		Resources []string `json:"resourceIds,omitempty"`
	}
	type update struct {
		ID        string              `json:"id"`
		Status    string              `json:"status"`
		Type      string              `json:"type"`
		CreatedAt int64               `json:"createdAt"`
		Params    []map[string]string `json:"params"`
		Errors    []detail            `json:"errors"`
	}
	for _, u := range g.Updates {
		if u.ID == r.form.Get("name") {
			return reply(r, one("update", update{
				u.ID, u.Status, u.Type, u.At.Unix(), []map[string]string{{"type": "LaunchTemplateVersion", "value": u.TemplateVersion}},
				each(u.Errors, func(issue evidence.Issue) detail { return detail{issue.Code, issue.Message, issue.Resources} }),
			}))
		}
	}
	return nil, absent("No update found.")
}

func listAccessEntries(r *request, c *Cluster) ([]byte, *failure) {
	return eksPage(r, "accessEntries", lists.SortedKeys(c.Entries))
}

func describeAccessEntry(r *request, c *Cluster) ([]byte, *failure) {
	kind, exists := c.Entries[r.form.Get("name")]
	if !exists {
		return nil, absent("The specified principalArn could not be found.")
	}
	entry := struct {
		Type      string   `json:"type"`
		CreatedAt int64    `json:"createdAt"`
		Username  string   `json:"username"`
		Groups    []string `json:"kubernetesGroups"`
	}{kind, r.ago(longAgo / 2).Unix(), "system:node:{{SessionName}}", []string{"system:nodes"}}
	if kind == "EC2_LINUX" || kind == "EC2_WINDOWS" {
		entry.Username = "system:node:{{EC2PrivateDNSName}}"
	}
	if kind == "EC2_WINDOWS" {
		entry.Groups = append(entry.Groups, "eks:kube-proxy-windows")
	}
	return reply(r, one("accessEntry", entry))
}

func describeAddon(r *request, _ *Cluster) ([]byte, *failure) {
	return reply(r, one("addon", map[string]string{"addonName": r.form.Get("name"), "status": "ACTIVE", "addonVersion": "v1.20.3-eksbuild.1"}))
}

func listPodIdentities(r *request, c *Cluster) ([]byte, *failure) {
	var associations []map[string]string
	if c.CNIPodIdentity {
		associations = append(associations, map[string]string{"namespace": "kube-system", "serviceAccount": "aws-node"})
	}
	return eksPage(r, "associations", associations)
}

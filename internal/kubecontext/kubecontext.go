// Package kubecontext tells which EKS cluster a kubeconfig's context is for.
package kubecontext

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"eksjoin-doctor/internal/awsname"
)

// Cluster is an EKS cluster, and how the context signs in to it. Region and Profile may be empty.
type Cluster struct{ Name, Region, Profile string }

var (
	// eksctlName matches the name that eksctl gives a cluster in a kubeconfig: "prod.us-west-2.eksctl.io".
	eksctlName = regexp.MustCompile(`^([\w-]+)\.([\w-]+)\.eksctl\.io$`)
	// eksServer captures the region in "https://ID.gr7.us-west-2.eks.amazonaws.com".
	eksServer = regexp.MustCompile(`\.([a-z]+(?:-[a-z]+)+-\d)\.` + awsname.EndpointDomainPattern)
)

// Load reads the kubeconfig at the path or, if that is empty, the usual ones.
func Load(path string) (*api.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	rules.MigrationRules = nil // A migration would write a file.
	return rules.Load()
}

// Find returns the EKS cluster of a context. An empty kubeconfig means the usual files, and an empty
// contextName the current context.
func Find(kubeconfig, contextName string) (Cluster, bool) {
	config, err := Load(kubeconfig)
	if err != nil {
		return Cluster{}, false
	}
	context := config.Contexts[cmp.Or(contextName, config.CurrentContext)]
	if context == nil {
		return Cluster{}, false
	}
	arn, _ := awsname.ParseClusterARN(context.Cluster)
	found := Cluster{Name: arn.Name, Region: arn.Region}
	if parts := eksctlName.FindStringSubmatch(context.Cluster); parts != nil {
		found = Cluster{Name: parts[1], Region: parts[2]}
	}
	if cluster := config.Clusters[context.Cluster]; cluster != nil {
		if parts := eksServer.FindStringSubmatch(cluster.Server); parts != nil {
			found.Region = parts[1]
		}
	}
	if user := config.AuthInfos[context.AuthInfo]; user != nil && user.Exec != nil {
		found.fillFromSignIn(user.Exec)
	}
	return found, found.Name != ""
}

// fillFromSignIn takes what is still unknown from the command that gets the context's token. That command is
// "aws eks get-token" or "aws-iam-authenticator token".
func (c *Cluster) fillFromSignIn(command *api.ExecConfig) {
	args := command.Args
	if slices.Contains(args, "get-token") || slices.Contains(args, "token") {
		for _, flag := range []string{"--cluster-name", "--cluster-id", "-i"} {
			c.Name = cmp.Or(c.Name, flagValue(args, flag))
		}
	}
	c.Region = cmp.Or(c.Region, flagValue(args, "--region"))
	c.Profile = flagValue(args, "--profile")
	for _, variable := range command.Env {
		if variable.Name == "AWS_PROFILE" {
			c.Profile = cmp.Or(c.Profile, variable.Value)
		}
	}
}

func flagValue(args []string, flag string) string {
	for i, arg := range args {
		if value, joined := strings.CutPrefix(arg, flag+"="); joined {
			return value
		}
		if arg == flag && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}

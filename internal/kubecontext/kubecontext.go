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
	eksctlName = regexp.MustCompile(`^([\w-]+)\.([\w-]+)\.eksctl\.io$`)
	eksServer  = regexp.MustCompile(`\.([a-z]+(?:-[a-z]+)+-\d)\.` + awsname.EndpointDomainPattern)
)

// Load reads the kubeconfig at the path or, if that is empty, the usual ones.
func Load(path string) (*api.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	rules.MigrationRules = nil // a migration would write a file
	return rules.Load()
}

// Find reads the context, or else the current one, of the file, or else the usual ones.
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
		args := user.Exec.Args
		if slices.Contains(args, "get-token") || slices.Contains(args, "token") {
			found.Name = cmp.Or(found.Name, flagValue(args, "--cluster-name"), flagValue(args, "--cluster-id"), flagValue(args, "-i"))
		}
		found.Region = cmp.Or(found.Region, flagValue(args, "--region"))
		found.Profile = flagValue(args, "--profile")
		for _, variable := range user.Exec.Env {
			if variable.Name == "AWS_PROFILE" {
				found.Profile = cmp.Or(found.Profile, variable.Value)
			}
		}
	}
	return found, found.Name != ""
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

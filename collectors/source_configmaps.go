package collectors

import (
	"context"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads two ConfigMaps of kube-system: aws-auth, and the VPC CNI's settings for Windows.

// The ConfigMaps that are read.
const (
	authConfigMap   = "aws-auth"
	cniConfigMap    = "amazon-vpc-cni"
	rootCAConfigMap = "kube-root-ca.crt"
)

type configMap struct{ Data map[string]string }

// readConfigMap returns an empty ConfigMap if there is none with this name.
func readConfigMap(ctx context.Context, kube *kubeAPI, name string) (*configMap, error) {
	found, err := kubeGet[configMap](ctx, kube, configMapResource, name)
	if isKubeNotFound(err) {
		return &configMap{}, nil
	}
	return found, err
}

var _ = register(&source{
	name:      "Windows IPAM",
	kubeRules: []kubeRule{canGet(configMapResource, cniConfigMap)},
	runsAfter: []*source{osSource},
	read:      readWindowsIPAM,
})

func readWindowsIPAM(ctx context.Context, reader *clusterReader) {
	if !hasWindows(reader.groups) {
		return
	}
	found, err := readConfigMap(ctx, reader.kube, cniConfigMap)
	reader.notRead.record("ConfigMap "+cniConfigMap, err)
	if err == nil {
		reader.cluster.Kubernetes.WindowsIPAM = evidence.Known(found.Data["enable-windows-ipam"])
	}
}

var awsAuthSource = register(&source{
	name:      "aws-auth",
	kubeRules: []kubeRule{canGet(configMapResource, authConfigMap)},
	read:      readAWSAuth,
})

// readAWSAuth reads the ConfigMap. A failure is not reported if the cluster uses only access entries.
func readAWSAuth(ctx context.Context, reader *clusterReader) {
	found, err := readConfigMap(ctx, reader.kube, authConfigMap)
	if reader.cluster.AuthMode != evidence.AuthAPI {
		reader.notRead.record("ConfigMap "+authConfigMap, err)
	}
	reader.awsAuth = found
}

var _ = register(&source{
	name:      "aws-auth's rows for nodes",
	runsAfter: []*source{awsAuthSource, profileSource},
	read:      parseAWSAuth,
})

// parseAWSAuth keeps only the rows that could be meant for nodes. It recognizes them by the names of the node
// roles and instance profiles too, because a wrong row may not look like a node's.
func parseAWSAuth(_ context.Context, reader *clusterReader) {
	if reader.awsAuth == nil {
		return
	}
	names := lists.SortedKeys(reader.cluster.Profiles)
	for _, profile := range reader.cluster.Profiles {
		names = append(names, awsname.LastPart(profile.Role))
	}
	for _, g := range reader.groups {
		names = append(names, awsname.LastPart(g.Role))
	}
	parsed := decode.AWSAuth(reader.awsAuth.Data, lists.DistinctNonEmpty(names), reader.cluster.Account)
	reader.cluster.Kubernetes.AWSAuth = evidence.Known(parsed)
}

// nodeRows returns the rows of aws-auth that map a role as a node. It returns none if aws-auth was not read.
func nodeRows(found *configMap) []evidence.AuthRow {
	if found == nil {
		return nil
	}
	// No role names and no account are passed, because MapsNode goes only by the user name and the groups.
	rows := decode.AWSAuth(found.Data, nil, "").Rows
	return lists.Keep(rows, evidence.AuthRow.MapsNode)
}

package collectors

import (
	"context"
	"net/url"
	"slices"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// The ConfigMaps that are read.
const (
	authConfigMap   = "aws-auth"
	cniConfigMap    = "amazon-vpc-cni"
	rootCAConfigMap = "kube-root-ca.crt"
)

type configMap struct{ Data map[string]string }

// configMap returns an empty one where there is none.
func (r *reading) configMap(ctx context.Context, name string) (*configMap, error) {
	found, err := kubeGet[configMap](ctx, r.kube, configMapResource, name)
	if isNotFound(err) {
		return &configMap{}, nil
	}
	return found, err
}

var windowsIPAMSource = &source{
	name:    "Windows IPAM",
	kube:    []kubeRule{{configMapResource, "get", []string{cniConfigMap}}},
	follows: []*source{osSource},
	read:    readWindowsIPAM,
}

func readWindowsIPAM(ctx context.Context, r *reading) {
	if !hasWindows(r) {
		return
	}
	if found, err := r.configMap(ctx, cniConfigMap); r.gaps.record("ConfigMap "+cniConfigMap, err) {
		r.cluster.Kubernetes.WindowsIPAM = evidence.Known(found.Data["enable-windows-ipam"])
	}
}

// cniHasWebIdentity asks aws-node's service account or, where that is closed, its pods.
func cniHasWebIdentity(ctx context.Context, r *reading) evidence.Fact[bool] {
	account, err := kubeGet[struct {
		Metadata struct{ Annotations map[string]string }
	}](ctx, r.kube, serviceAccountResource, "aws-node")
	if err == nil || isNotFound(err) {
		if account != nil {
			r.cniRole = account.Metadata.Annotations["eks.amazonaws.com/role-arn"]
		}
		return evidence.Known(r.cniRole != "")
	}
	type pod struct {
		Spec struct {
			Volumes []struct{ Name string }
		}
	}
	pods, _ := kubeList[pod](ctx, r.kube, podResource, url.Values{"labelSelector": {"k8s-app=aws-node"}})
	if len(pods) == 0 {
		r.gaps.record("service account aws-node", err)
		return evidence.Fact[bool]{}
	}
	return evidence.Known(slices.ContainsFunc(pods, func(p pod) bool {
		return slices.Contains(p.Spec.Volumes, struct{ Name string }{"aws-iam-token"})
	}))
}

var awsAuthSource = &source{
	name: "aws-auth",
	kube: []kubeRule{{configMapResource, "get", []string{authConfigMap}}},
	read: readAWSAuth,
}

// readAWSAuth notes no gap where the cluster ignores the ConfigMap.
func readAWSAuth(ctx context.Context, r *reading) {
	found, err := r.configMap(ctx, authConfigMap)
	if r.cluster.AuthMode != evidence.AuthAPI {
		r.gaps.record("ConfigMap "+authConfigMap, err)
	}
	r.awsAuth = found
}

var awsAuthRowSource = &source{
	name:    "aws-auth's rows for nodes",
	follows: []*source{awsAuthSource, profileSource},
	read:    parseAWSAuth,
}

// parseAWSAuth keeps the rows that could be meant for nodes.
func parseAWSAuth(_ context.Context, r *reading) {
	if r.awsAuth == nil {
		return
	}
	names := lists.SortedKeys(r.cluster.Profiles)
	for _, profile := range r.cluster.Profiles {
		names = append(names, awsname.LastPart(profile.Role))
	}
	names = lists.Distinct(append(names, lists.Convert(r.groups, func(g *group) string { return awsname.LastPart(g.Role) })...))
	r.cluster.Kubernetes.AWSAuth = evidence.Known(decode.AWSAuth(r.awsAuth.Data, names, r.cluster.Account))
}

// nodeRows returns the rows that map a role as a node, and none where aws-auth was not read.
func nodeRows(found *configMap) []evidence.AuthRow {
	if found == nil {
		return nil
	}
	return lists.Keep(decode.AWSAuth(found.Data, nil, "").Rows, evidence.AuthRow.MapsNode)
}

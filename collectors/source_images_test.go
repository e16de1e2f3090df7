package collectors

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/sim"
)

func TestImageNames(t *testing.T) {
	vendor := func(name string) *ec2types.Image {
		return &ec2types.Image{Name: &name, ImageOwnerAlias: aws.String("amazon")}
	}
	own := func(name, source string) *ec2types.Image { return &ec2types.Image{Name: &name, SourceImageId: &source} }
	described := map[string]*ec2types.Image{
		"eks":    vendor("amazon-eks-node-1.29-v20240625"),
		"golden": own("golden", "eks"),
		"plain":  vendor("al2023-ami-2023.6"),
	}
	for image, want := range map[*ec2types.Image]string{
		vendor("amazon-eks-node-al2023-arm64-standard-1.31-v20250103"):               "al2023 1.31 v20250103 {true true}",
		vendor("amazon-eks-gpu-node-1.28-v20231027"):                                 "al2 1.28 v20231027 {true true}",
		vendor("bottlerocket-aws-k8s-1.30-nvidia-x86_64-v1.26.1-20241015"):           "bottlerocket 1.30  {true true}",
		vendor("Windows_Server-2019-English-Full-EKS_Optimized-1.27-2023.08.17"):     "windows 1.27 v20230817 {true true}",
		vendor("ubuntu-eks/k8s_1.30/images/hvm-ssd/ubuntu-jammy-22.04-amd64-server"): "ubuntu 1.30  {true true}",
		vendor("Windows_Server-2022-English-Core-Base-2024.06.13"):                   "windows   {false true}",
		vendor("amzn2-ami-kernel-5.10-hvm-2.0.20240620.0-x86_64-gp2"):                "al2   {false true}",
		vendor("Deep Learning Base"):                                                 "   {false false}",
		own("team-al2023-image", "golden"):                                           "al2 1.29 v20240625 {false false}",
		own("built-by-packer", "plain"):                                              "al2023   {false false}",
		own("nodes-AL2023-7", ""):                                                    "al2023   {false false}",
		own("al2-al2023-migration", ""):                                              "   {false false}",
		own("amazon-eks-node-1.20-v20210101", ""):                                    "   {false false}",
		own("final2", ""): "   {false false}",
	} {
		got := decode.Image(image, described)
		equal(t, *image.Name, fmt.Sprintf("%s %s %s %v", got.OS, got.Version, got.Release, got.EKSOptimized), want)
	}
}

// namedResources has templates that name things, of which some are gone.
func namedResources(w *sim.World) {
	prod := w.Cluster("prod")
	w.KeyPairs = []string{"kept"}
	aliased := prod.Group("aliased", sim.Spec{Kind: evidence.SelfManaged, KeyPair: "kept"}).Next
	w.Parameters["/aws/service/eks/image_id"] = aliased.Image
	aliased.Image = "resolve:ssm:/aws/service/eks/image_id"
	prod.Group("deregistered", sim.Spec{
		Kind:    evidence.SelfManaged,
		KeyPair: "lost",
		KMSKey:  "deleted",
	}).Next.Image = "ami-00000000"
	prod.Group("no-parameter", sim.Spec{Kind: evidence.SelfManaged}).Next.Image = "resolve:ssm:/none"
	prod.Group("no-version", sim.Spec{}).Own.Template.Versions = nil
}

func TestWhatTemplatesNameIsLookedUp(t *testing.T) {
	cluster := collect(t, build(t, namedResources), Target{Cluster: "prod"}).Clusters[0]
	equal(t, "the aliased image's OS", cluster.Groups[0].OS, evidence.AL2023)
	equal(t, "a lost image's OS", cluster.Groups[1].OS, "")
	equal(t, "gone", []bool{
		cluster.Images["ami-00000000"].Gone,
		cluster.Images["resolve:ssm:/none"].Gone,
		cluster.Keys["deleted"].Gone,
	}, []bool{true, true, true})
	equal(t, "key pairs", cluster.KeyPairs, map[string]bool{"kept": true, "lost": false})
	contains(t, "the lost version", cluster.Groups[3].UserTemplate.Gone, "VersionNotFound")
	equal(t, "types", cluster.InstanceTypes, map[string]evidence.InstanceType{
		"m6i.large": {Architectures: []string{"x86_64"}, Zones: evidence.Known([]string{"us-west-2a", "us-west-2b"})},
	})
}

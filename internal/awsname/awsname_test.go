package awsname

import (
	"strings"
	"testing"
)

const clusterID = "0123456789ABCDEF0123456789ABCDEF"

func TestHostsOfEveryRegionOfTheSDK(t *testing.T) {
	_, listed := readSDK(t)
	for _, p := range listed {
		for region := range p.Regions {
			if strings.HasSuffix(region, "-global") {
				continue
			}
			if got := PartitionOf(region).ID; got != p.ID {
				t.Errorf("%s is in %s, want %s", region, got, p.ID)
			}
			ipv4 := p.Outputs.DNSSuffix
			dualStack := p.Outputs.DualStackDNSSuffix
			for host, want := range map[string]string{
				"ec2." + region + "." + ipv4:           "ec2",
				"api.ecr." + region + "." + ipv4:       "ecr",
				"sts-fips." + region + "." + ipv4:      "sts",
				"eks-auth." + region + "." + dualStack: "eks-auth",
				"ec2." + region + "." + dualStack:      "ec2",
			} {
				if got := ServiceOf(host); got != want || IsEndpoint(host) {
					t.Errorf("%s is of the service %q, want %s; an endpoint: %t", host, got, want, IsEndpoint(host))
				}
			}
			for _, host := range []string{
				clusterID + ".gr7." + region + ".eks." + ipv4,
				clusterID + ".gr7." + region + "." + dualStack,
				clusterID + "." + region + "." + dualStack,
				clusterID + ".eks-cluster." + region + "." + dualStack,
			} {
				if got, _ := ParseEndpoint(host); got != (Endpoint{clusterID, region}) || ServiceOf(host) != "" {
					t.Errorf("%s is the endpoint %+v, and of the service %q", host, got, ServiceOf(host))
				}
			}
		}
	}
}

func TestHostsThatOnlyLookLikeAWSs(t *testing.T) {
	for _, host := range []string{
		"", "ec2.us-west-2.amazonaws.com.example.org", "ec2.us-west-2.amazonaws.example", "ec2.corp.api.acme.io",
		clusterID + ".gr7.us-west-2.eks.amazonaws.com.example.org", "registry.corp.example", "public.ecr.aws",
	} {
		if ServiceOf(host) != "" || IsEndpoint(host) || IsECR(host) {
			t.Errorf("%q is taken for a host of AWS", host)
		}
	}
}

func TestServiceHostWithNoRegion(t *testing.T) {
	for host, want := range map[string]string{"sts.amazonaws.com": "sts", "ec2..amazonaws.com": "ec2"} {
		if got := ServiceOf(host); got != want {
			t.Errorf("%s is of the service %q, want %s", host, got, want)
		}
	}
}

func TestUnknownRegionIsCommercial(t *testing.T) {
	if got := PartitionOf("xx-new-1"); got.ID != "aws" || got.ReversedDomain() != "com.amazonaws" {
		t.Errorf("the partition is %+v", got)
	}
}

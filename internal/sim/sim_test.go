package sim

import (
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
)

func TestTheEnvironmentIsIgnored(t *testing.T) {
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_EKS", "HTTP_PROXY", "HTTPS_PROXY"} {
		t.Setenv(name, "http://127.0.0.1:9")
	}
	t.Setenv("AWS_PROFILE", "none")
	t.Setenv("AWS_REGION", "eu-north-1")
	account, err := Start("healthy")
	if err != nil {
		t.Fatal(err)
	}
	defer account.Close()
	out, err := eks.NewFromConfig(account.Config()).DescribeCluster(t.Context(),
		&eks.DescribeClusterInput{Name: aws.String("prod")})
	if err != nil || !strings.HasPrefix(*out.Cluster.Endpoint, "https://127.0.0.1:") {
		t.Fatalf("got %+v, %v", out, err)
	}
}

func TestChangesAreDenied(t *testing.T) {
	account, err := New(func(*World) {})
	if err != nil {
		t.Fatal(err)
	}
	defer account.Close()
	_, err = ec2.NewFromConfig(account.Config()).TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{
		InstanceIds: []string{"i-1"},
	})
	if err == nil || !strings.Contains(err.Error(), "UnauthorizedOperation") || account.Calls()[0].Action != "ec2:TerminateInstances" {
		t.Errorf("got %v after %+v", err, account.Calls())
	}
}

func TestUnknownScenarioListsTheOthers(t *testing.T) {
	_, err := Start("helthy")
	for _, scenario := range Scenarios() {
		if err == nil || !strings.Contains(err.Error(), scenario.Name) {
			t.Errorf("%v lacks %s", err, scenario.Name)
		}
	}
}

package kubecontext

import (
	"os"
	"path/filepath"
	"testing"
)

const kubeconfig = `
current-context: cli
clusters:
  - {name: renamed, cluster: {server: "https://0123.gr7.us-gov-west-1.eks.amazonaws.com"}}
  - {name: dual-stack, cluster: {server: "https://0123.yl4.eks-cluster.cn-northwest-1.api.amazonwebservices.com.cn"}}
contexts:
  - {name: china, context: {cluster: dual-stack, user: sso}}
  - {name: cli, context: {cluster: "arn:aws-cn:eks:cn-north-1:111122223333:cluster/prod"}}
  - {name: eksctl, context: {cluster: dev.eu-west-1.eksctl.io}}
  - {name: renamed, context: {cluster: renamed, user: sso}}
  - {name: local, context: {cluster: kind-local}}
users:
  - name: sso
    user:
      exec: {command: aws, args: [eks, get-token, --cluster-name=gov], env: [{name: AWS_PROFILE, value: ops}]}
`

func TestFind(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	for context, want := range map[string]Cluster{
		"":        {"prod", "cn-north-1", ""},
		"eksctl":  {"dev", "eu-west-1", ""},
		"renamed": {"gov", "us-gov-west-1", "ops"},
		"local":   {},
		"absent":  {},
		"china":   {"gov", "cn-northwest-1", "ops"},
	} {
		if got, found := Find(path, context); got != want || found != (want.Name != "") {
			t.Errorf("context %q: %+v, want %+v", context, got, want)
		}
	}
}

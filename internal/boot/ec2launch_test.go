package boot

import (
	"testing"

	"eksjoin-doctor/internal/evidence"
)

func TestEachEC2LaunchReadsItsOwnForms(t *testing.T) {
	const (
		capitals = "<PowerShell>\nC:/Start-EKSBootstrap.ps1 shop\n</PowerShell>"
		tasks    = `{"version": "1.1", "tasks": [{"task": "executeScript", "inputs": [{"type": "powershell", "content": "C:/Start-EKSBootstrap.ps1 shop"}]}]}`
	)
	for _, c := range []struct {
		year, text string
		runs       bool
	}{{"2019", capitals, true}, {"2022", capitals, false}, {"2019", tasks, false}, {"2022", tasks, true}} {
		// Another group's AMI must not matter.
		cluster := &evidence.Cluster{
			Images: map[string]evidence.Image{"ami-2": {Name: "Windows_Server-2019-English-Full"}},
		}
		plan := Replay(Input{
			OS:       evidence.Windows,
			Kind:     evidence.SelfManaged,
			Cluster:  cluster,
			AMIName:  "Windows_Server-" + c.year + "-English-Core",
			UserData: evidence.Document{Text: c.text},
		})
		if (len(plan.Bootstraps) == 1) != c.runs || (len(plan.Problems) == 0) != c.runs {
			t.Errorf("%s: %d calls and the problems %v for:\n%s", c.year, len(plan.Bootstraps), plan.Problems, c.text)
		}
	}
}

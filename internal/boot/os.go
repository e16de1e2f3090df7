package boot

import (
	"fmt"
	"regexp"

	"eksjoin-doctor/internal/evidence"
)

var (
	windowsTag    = regexp.MustCompile(`(?im)^\s*<(powershell|script)>|^\s*-\s+task:\s*\w`)
	settingsLine  = regexp.MustCompile(`(?m)^[ \t]*(\[\[?["']?settings\b|settings\.[\w"'.-]+ *=)`)
	nodeConfigUse = regexp.MustCompile(`(?m)^[^#\n]*(application/node\.eks\.aws|node\.eks\.aws/v1|"?kind"?: *"?NodeConfig)`)
	bootstrapUse  = regexp.MustCompile(`(?m)^[^#\n]*(/etc/eks/bootstrap\.sh)`)
	windowsUse    = regexp.MustCompile(`(?im)^[^#\n]*(Start-EKSBootstrap\.ps1)`)
	linuxOpening  = regexp.MustCompile(`(?i)^\s*(#!|#cloud-|mime-version:|content-type:|## template:)`)
)

// writtenFor tells the OS from the form of the user data, where that shows it.
func writtenFor(text string) evidence.OS {
	linux := linuxOpening.MatchString(text)
	switch {
	case !linux && (holds(text, "<", windowsTag) || holds(text, "task:", windowsTag) || holds(text, "-EKS", windowsUse)):
		return evidence.Windows
	case !linux && holds(text, "settings", settingsLine):
		return evidence.Bottlerocket
	case holds(text, "node.eks.aws", nodeConfigUse) && !holds(text, "bootstrap.sh", bootstrapUse):
		return evidence.AL2023
	}
	return ""
}

var osNames = map[evidence.OS]string{
	evidence.AL2: "Amazon Linux 2", evidence.AL2023: "Amazon Linux 2023", evidence.Bottlerocket: "Bottlerocket",
	evidence.Ubuntu: "Ubuntu", evidence.Windows: "Windows",
}

var osWants = map[evidence.OS]string{
	evidence.AL2:          "a shell script that calls /etc/eks/bootstrap.sh",
	evidence.Ubuntu:       "a shell script that calls /etc/eks/bootstrap.sh",
	evidence.AL2023:       "a NodeConfig",
	evidence.Bottlerocket: "TOML under [settings.kubernetes]",
	evidence.Windows:      "a <powershell> block that calls Start-EKSBootstrap.ps1",
}

// forAnotherFamily reports an EC2NodeClass whose amiFamily is not that of its image.
func (r *replayer) forAnotherFamily() bool {
	family := r.Input.ClassFamily
	image := r.Input.OS
	if !r.byKarpenter() || family == "" || image == "" || osWants[family] == osWants[image] {
		return false
	}
	problem := Problem{
		Cause: WrongOS, Quotes: []Quote{{Source: "the EC2NodeClass", Text: "amiFamily: " + string(family)}},
		Summary: fmt.Sprintf("The EC2NodeClass's amiFamily makes Karpenter write user data for %s, "+
			"but its AMI runs %s, which cannot read it.", osNames[family], osNames[image]),
		Fix: "Set amiFamily to the family of the AMI, or select an AMI of that family in amiSelectorTerms.",
	}
	if family == evidence.AL2023 && image == evidence.Ubuntu {
		problem.Weight = Suspect // nodeadm can be installed on it
	}
	r.report(problem)
	return problem.Weight == Blocks
}

// forAnotherOS reports user data whose very form is another OS's.
func (r *replayer) forAnotherOS(written evidence.OS) bool {
	text := r.text.String()
	form := "written for " + osNames[written]
	switch {
	case r.OS == written || r.OS == "":
		return false
	case written == evidence.Windows || written == evidence.Bottlerocket:
	case r.OS != evidence.Windows && r.OS != evidence.Bottlerocket:
		return false
	case r.OS == evidence.Windows && holds(text, "<", windowsTag):
		return false
	case written == "" && (linuxOpening.MatchString(text) || holds(text, "bootstrap.sh", bootstrapUse)):
		form = "written for Amazon Linux or Ubuntu"
	case written == "":
		return false
	}
	r.report(Problem{
		Cause: WrongOS, Marks: At(r.firstLine(r.text), form),
		Summary: fmt.Sprintf("The user data is %s, and the node runs %s, which cannot read it.", form, osNames[r.OS]),
		Fix:     fmt.Sprintf("Give the node %s, or launch the AMI that the user data is for. In Terraform, set ami_type to match the AMI.", osWants[r.OS]),
	})
	return true
}

var bootstrapWord = regexp.MustCompile(`(?i)/etc/eks/|node\.eks\.aws|\bnodeadm\b|EKSBootstrap|settings\.kubernetes|kubelet-extra-args`)

// Mentioned says whether user data speaks of any OS's bootstrap, as even a broken one does.
func Mentioned(userData string) bool { return bootstrapWord.MatchString(userData) }

package boot

import (
	"cmp"
	"fmt"
	"path"
	"regexp"

	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// This file tells which OS user data is written for, and describes user data that is for another OS than the node's.

// These patterns match the lines that show an OS. The ones that start with [^#\n]* skip comments. The last argument
// is a word that a line must contain before the pattern is tried on it.
var (
	windowsTagUse = newLinePattern(`(?im)^\s*<(powershell|script)>`, "<")
	// - task: executeScript
	windowsTaskUse = newLinePattern(`(?im)^\s*-\s+task:\s*\w`, "task:")
	// [settings.kubernetes] or settings.motd = "text"
	settingsUse    = newLinePattern(`(?m)^[ \t]*(\[\[?["']?settings\b|settings\.[\w"'.-]+ *=)`, "settings")
	bootstrapShUse = newLinePattern(`(?m)^[^#\n]*(/etc/eks/bootstrap\.sh)`, "bootstrap.sh")
	bootstrapPSUse = newLinePattern(`(?im)^[^#\n]*(Start-EKSBootstrap\.ps1)`, "EKS")
	nodeConfigUse  = newLinePattern(
		`(?m)^[^#\n]*(application/node\.eks\.aws|node\.eks\.aws/v1|"?kind"?: *"?NodeConfig)`, "node.eks.aws")
)

// cloudInitOpening matches the start of user data that cloud-init reads.
var cloudInitOpening = regexp.MustCompile(`(?i)^\s*(#!|#cloud-|mime-version:|content-type:|## template:)`)

// osOfUserData returns the OS that the form of the user data shows, or "". A shell script shows none.
func osOfUserData(text string) evidence.OS {
	forCloudInit := cloudInitOpening.MatchString(text)
	switch {
	case !forCloudInit && (windowsTagUse.isIn(text) || windowsTaskUse.isIn(text) || bootstrapPSUse.isIn(text)):
		return evidence.Windows
	case !forCloudInit && settingsUse.isIn(text):
		return evidence.Bottlerocket
	case nodeConfigUse.isIn(text) && !bootstrapShUse.isIn(text):
		return evidence.AL2023
	}
	return ""
}

var osNames = map[evidence.OS]string{
	evidence.AL2:          "Amazon Linux 2",
	evidence.AL2023:       "Amazon Linux 2023",
	evidence.Bottlerocket: "Bottlerocket",
	evidence.Ubuntu:       "Ubuntu",
	evidence.Windows:      "Windows",
}

// expectedUserData describes the user data that each OS needs.
var expectedUserData = map[evidence.OS]string{
	evidence.AL2:          "a shell script that calls /etc/eks/bootstrap.sh",
	evidence.Ubuntu:       "a shell script that calls /etc/eks/bootstrap.sh",
	evidence.AL2023:       "a NodeConfig",
	evidence.Bottlerocket: "TOML under [settings.kubernetes]",
	evidence.Windows:      "a <powershell> block that calls Start-EKSBootstrap.ps1",
}

func hasBootstrapSh(os evidence.OS) bool { return os == evidence.AL2 || os == evidence.Ubuntu }

// amiFamilyProblem describes an EC2NodeClass whose amiFamily does not match its AMI.
func amiFamilyProblem(plan *Plan) *Problem {
	family := plan.Input.ClassFamily
	amiOS := plan.Input.OS
	sameBootstrap := family == amiOS || (hasBootstrapSh(family) && hasBootstrapSh(amiOS))
	if !plan.karpenterAddsBootstrap() || family == "" || amiOS == "" || sameBootstrap {
		return nil
	}
	problem := &Problem{
		Cause:  WrongOS,
		Weight: Blocks,
		Summary: fmt.Sprintf("The EC2NodeClass's amiFamily makes Karpenter write user data for %s, "+
			"but its AMI runs %s, which cannot read it.",
			osNames[family], osNames[amiOS]),
		Fix:    "Set amiFamily to the family of the AMI, or select an AMI of that family in amiSelectorTerms.",
		Quotes: []Quote{{Source: "the EC2NodeClass", Text: "amiFamily: " + string(family)}},
	}
	if family == evidence.AL2023 && amiOS == evidence.Ubuntu {
		problem.Weight = Suspect // nodeadm can be installed on Ubuntu
	}
	return problem
}

// wrongOSProblem describes user data whose whole form is for another OS than the node's. writtenFor is the result of
// osOfUserData. A mix-up among Amazon Linux 2, Amazon Linux 2023 and Ubuntu shows only later, in the scripts.
func wrongOSProblem(source trace.Text, nodeOS, writtenFor evidence.OS) *Problem {
	if nodeOS == writtenFor || nodeOS == "" {
		return nil
	}
	text := source.String()
	// Windows and Bottlerocket have formats that no other OS reads. Other user data is wrong here only if the node is
	// one of those two, and the text is clearly for Linux.
	hasOwnFormat := func(os evidence.OS) bool { return os == evidence.Windows || os == evidence.Bottlerocket }
	if !hasOwnFormat(writtenFor) {
		hasWindowsTags := nodeOS == evidence.Windows && windowsTagUse.isIn(text)
		isForLinux := writtenFor != "" || cloudInitOpening.MatchString(text) || bootstrapShUse.isIn(text)
		if !hasOwnFormat(nodeOS) || hasWindowsTags || !isForLinux {
			return nil
		}
	}
	form := "written for " + cmp.Or(osNames[writtenFor], "Amazon Linux or Ubuntu")
	return &Problem{
		Cause:   WrongOS,
		Weight:  Blocks,
		Summary: fmt.Sprintf("The user data is %s, but the node runs %s, which cannot read it.", form, osNames[nodeOS]),
		Fix: fmt.Sprintf("Replace the user data with %s, or launch the AMI that the user data is written for. "+
			"In Terraform, set ami_type to match the AMI.", expectedUserData[nodeOS]),
		Marks: MarkAt(firstLine(source), form),
	}
}

// linuxOnWindowsProblem describes a Linux script inside the user data of a Windows node.
func linuxOnWindowsProblem(at trace.Span) Problem {
	return Problem{
		Cause:   WrongOS,
		Weight:  scriptLost,
		Summary: "The <powershell> block has a script for Linux, which Windows cannot run.",
		Fix:     `Call & "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" -EKSClusterName NAME instead.`,
		Marks:   MarkAt(at, "for Linux"),
	}
}

// whyCommandIsMissing says why a program certainly fails on an OS, or returns "". It completes "Line 4 ...".
func whyCommandIsMissing(os evidence.OS, program string) string {
	name := path.Base(program)
	isMissing := program == shell.BootstrapPath && os == evidence.AL2023
	switch name {
	case "amazon-linux-extras":
		isMissing = os != evidence.AL2 && os != ""
	case "apt", "apt-get":
		isMissing = os == evidence.AL2 || os == evidence.AL2023
	case "yum", "dnf":
		isMissing = os == evidence.Ubuntu
	}
	if !isMissing {
		return ""
	}
	return fmt.Sprintf("runs %s, which %s does not have", name, osNames[os])
}

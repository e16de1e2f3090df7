package source

// This file holds [Group], which the readers of Terraform, eksctl and CloudFormation fill in, and turns it into
// evidence. A value that the source does not show is written as evidence.Mask. A gap is a note for the report of
// something that could not be checked.

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/paste"
)

// Group is a node group as source describes it. It may also be a launch template that no node group is seen to use.
type Group struct {
	// Group gets its launch template in toEvidence. Its Kind and OS are empty if the source does not decide them.
	evidence.Group
	Cluster  Cluster
	Template evidence.Template
	// UserData is what an instance gets. It has no meaning if the group is Unread or was refused.
	UserData Text
	// Unread is true if the source does not show the user data.
	Unread bool
	// IsAssumed is true if the source sets no OS, so that OS is the default of the tool's current release.
	IsAssumed bool
	// ExtraBase64 counts the layers of base64 around the user data, beyond the one that EC2 removes.
	ExtraBase64 int
	// Gzip is true if the user data is compressed.
	Gzip bool
	// Blamed is the line that a finding cites if the user wrote none of the user data. It defaults to the group's line.
	Blamed evidence.Place

	image    evidence.Image
	refusals []refusal
}

// Cluster is what source says of a group's cluster. An empty field is not known.
type Cluster struct{ Name, Version, ServiceCIDR string }

// refusal is an error that the tool will give for this source, with the line that causes it.
type refusal struct {
	evidence.Rejection
	at Text
}

// Known returns the text, or "" if any part of it is unknown.
func Known(text string) string {
	if strings.Contains(text, evidence.Mask) {
		return ""
	}
	return text
}

// Refuse records an error that the tool will give. The first line of at is the one to cite.
func (g *Group) Refuse(rule boot.Cause, at Text, summary, fix string) {
	line, _, _ := strings.Cut(at.String(), "\n")
	at = at.Slice(0, len(line))
	rejection := evidence.Rejection{Rule: string(rule), Summary: summary, Fix: fix}
	g.refusals = append(g.refusals, refusal{Rejection: rejection, at: at})
}

// Refused reports whether the tool gives an error in place of user data.
func (g *Group) Refused() bool { return len(g.refusals) > 0 }

// AddLabel records a label that is passed to the EKS API, and where it is written.
func (g *Group) AddLabel(key, value string, at evidence.Place) {
	if g.Labels == nil {
		g.Labels = map[string]string{}
		g.LabelPlaces = map[string]evidence.Place{}
	}
	g.Labels[key] = value
	g.LabelPlaces[key] = at
}

// Skip records that the source does not show the user data, with a gap that says why.
func (g *Group) Skip(reason, hint string) {
	g.Unread = true
	g.addGap(reason, hint)
}

func (g *Group) addGap(reason, hint string) {
	gap := evidence.Gap{Source: UserDataOf + g.Address, Reason: reason, Hint: hint, Essential: true}
	g.Gaps = append(g.Gaps, gap)
}

// SetEncoded sets the user data. layers counts how often the source encodes the text in base64, and EC2 wants
// exactly once. fix tells the user how to add that layer in this tool.
func (g *Group) SetEncoded(text Text, layers int, fix string) {
	plain := text.String()
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(plain))
	switch {
	case layers > 0 || plain == "":
		g.UserData = text
		g.ExtraBase64 = max(0, layers-1)
	case err == nil:
		g.UserData = text.Instead(string(decoded)) // The user has written base64 by hand.
	case strings.TrimSpace(plain) == evidence.Mask:
		g.UserData = text // The value is unknown, so it may well be base64.
	default:
		g.UserData = text
		g.Refuse(boot.Encoding, text.Trim(" \t\r\n", ""),
			"The user data is not base64, so EC2 will refuse the launch template.", fix)
	}
}

// imageVersion captures the Kubernetes version in the name of an AMI, such as "amazon-eks-node-1.33-v20250610".
var imageVersion = regexp.MustCompile(`[_-](1\.\d\d)(?:[/-]|$)`)

// SetImage sets the OS and the AMI from the name of a vendor's AMI or of its SSM parameter. It ignores any other
// name.
func (g *Group) SetImage(name string) {
	// An SSM parameter may have something before it, such as "resolve:ssm:".
	parameter := strings.Index(name, "/aws/service/")
	name = name[max(0, parameter):]
	if awsname.OS(name) == "" || !awsname.IsVendorsImage(name) {
		return
	}
	g.image = decode.VendorImage(name)
	if version := imageVersion.FindStringSubmatch(name); version != nil {
		g.image.Version = version[1]
	}
	// A pattern, or a name of which a part is not known, may stand for any image of its family.
	if isExact := parameter >= 0 && Known(name) != ""; !isExact {
		g.image.EKSOptimized = evidence.Fact[bool]{}
		if !lex.Contains(name, "arm64", "x86_64") {
			g.image.Architecture = ""
		}
	}
	g.OS = g.image.OS
	g.Template.Image = name
	g.BottlerocketVersion = g.OS.BottlerocketVersionIn(name)
}

// IsOfEKS reports whether the AMI or the user data shows that the instances are EKS nodes, and not some other
// servers.
func (g *Group) IsOfEKS() bool {
	return lex.Contains(g.image.Name, "eks", "EKS", "k8s") || boot.MentionsBootstrap(g.UserData.String())
}

// toEvidence returns the group with its launch template, and with its user data masked.
func (g Group) toEvidence(evidenceReader *intake.Reader) evidence.Group {
	if !g.Refused() && strings.TrimSpace(g.UserData.String()) == evidence.Mask {
		g.Skip("the source files do not show its value",
			`Run analyze with the plan too, or run "eksjoin-doctor audit" after the node group is created.`)
	}
	if !g.Unread {
		document, err := g.Document(evidenceReader)
		if err != nil {
			g.Skip(intake.ProblemOf(err), "")
		} else {
			g.Template.UserData = evidence.Known(document)
		}
		if err == nil && document.Partial {
			g.addGap("the source files do not show some of its lines, so only a part was checked",
				"Run analyze with the values that it refers to, for example in a .tfvars file or as defaults.")
		}
	}
	g.UserTemplate = &g.Template
	return g.Group
}

// Document returns the masked user data, with the places in the source that it comes from.
func (g Group) Document(evidenceReader *intake.Reader) (evidence.Document, error) {
	text := g.UserData
	var refusals []evidence.Rejection
	if g.Refused() {
		// There is no user data. The document holds the line of each refusal in its place, for findings to cite.
		text = nil
		for i, refusal := range g.refusals {
			refusal.Line = i
			refusals = append(refusals, refusal.Rejection)
			text = slices.Concat(text, refusal.at, Added("\n"))
		}
	}
	// If the group's kind is unknown, something may still be added to these bytes.
	isExact := g.Kind != ""
	document, err := evidenceReader.UserData(g.Place.Source, []byte(text.String()), isExact)
	if err != nil {
		return document, err
	}
	text.Describe(&document, cmp.Or(g.Blamed, g.Place))
	document.Origin.Rejections = refusals
	document.Partial = text.mayMissLines() && !g.Refused()
	document.Bytes.ExtraBase64 += g.ExtraBase64
	if g.Gzip {
		document.Bytes.Gzip = true
		document.Bytes.Size = packedSize(text.String())
	}
	return document, nil
}

// Quoted is Document for source that is only one piece of evidence about a node. It may differ from what the node
// got, so it is marked as partial.
func (g Group) Quoted(evidenceReader *intake.Reader) (evidence.Document, error) {
	// A node exists, so the tool did not refuse. Without a kind, the bytes do not count as exact.
	g.refusals = nil
	g.Kind = ""
	// Whatever the poster hid, as with "<redacted>", becomes unknown.
	g.UserData = g.UserData.Replace(anyLine, func(line Text) Text {
		if masked, _ := paste.Unknowns(line.String()); masked != line.String() {
			return line.Instead(masked)
		}
		return line
	})
	document, err := g.Document(evidenceReader)
	document.Quoted = true
	document.Partial = document.Text != ""
	return document, err
}

// anyLine matches one line that is not empty.
var anyLine = regexp.MustCompile(`.+`)

// mayMissLines reports whether an unknown value starts a line. Such a value may stand for any number of lines.
func (t Text) mayMissLines() bool {
	continued := false
	for line := range strings.Lines(t.String()) {
		line = strings.TrimSpace(line)
		if !continued && strings.HasPrefix(line, evidence.Mask) {
			return true
		}
		continued = strings.HasSuffix(line, `\`) || strings.HasSuffix(line, " `")
	}
	return false
}

// packedSize returns the size of a text after gzip.
func packedSize(text string) int {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text)) // Writing to a buffer cannot fail.
	_ = writer.Close()
	return packed.Len()
}

package source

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

// Group is a node group as source describes it, or a launch template that no group is seen to use.
type Group struct {
	// Group has no template yet. Its Kind and OS are empty where the source leaves them open.
	evidence.Group
	Cluster  Cluster
	Template evidence.Template
	// UserData is what the node gets, unless the group has a gap or a refusal in its place.
	UserData Text
	// Unread says that the source does not show the user data.
	Unread bool
	// IsAssumed says that the OS is the default of today's release of the tool.
	IsAssumed bool
	// ExtraBase64 counts the layers around it beyond the one that EC2 takes off, and Gzip says that it is packed.
	ExtraBase64 int
	Gzip        bool
	// Blamed is the line to cite where the user wrote none of the user data. Without it, that is the group's.
	Blamed   evidence.Place
	image    evidence.Image
	refusals []refusal
}

// Cluster is what source says of a group's cluster. An empty field is not known.
type Cluster struct{ Name, Version, ServiceCIDR string }

type refusal struct {
	evidence.Rejection
	at Text
}

// Known is a text, or empty if a part of it is not known.
func Known(text string) string {
	if strings.Contains(text, evidence.Mask) {
		return ""
	}
	return text
}

// Refuse notes an error that the tool gives. at is one line to blame.
func (g *Group) Refuse(rule boot.Cause, at Text, summary, fix string) {
	line, _, _ := strings.Cut(at.String(), "\n")
	at = at.Slice(0, len(line))
	g.refusals = append(g.refusals, refusal{evidence.Rejection{Rule: string(rule), Summary: summary, Fix: fix}, at})
}

// Refused says whether the tool gives an error in place of user data.
func (g *Group) Refused() bool { return len(g.refusals) > 0 }

// AddLabel notes one that is given to the EKS API.
func (g *Group) AddLabel(key, value string, at evidence.Place) {
	if g.Labels == nil {
		g.Labels = map[string]string{}
		g.LabelPlaces = map[string]evidence.Place{}
	}
	g.Labels[key] = value
	g.LabelPlaces[key] = at
}

// Skip notes that the source does not show the user data.
func (g *Group) Skip(reason, hint string) {
	g.Unread = true
	g.gap(reason, hint)
}

func (g *Group) gap(reason, hint string) {
	gap := evidence.Gap{Source: userDataOf + g.Address, Reason: reason, Hint: hint, Essential: true}
	g.Gaps = append(g.Gaps, gap)
}

// SetEncoded takes user data that has these layers of base64 around it, where EC2 wants one. fix says how to add that.
func (g *Group) SetEncoded(text Text, layers int, fix string) {
	plain := text.String()
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(plain))
	switch {
	case layers > 0 || plain == "":
		g.UserData = text
		g.ExtraBase64 = max(0, layers-1)
	case err == nil:
		g.UserData = text.Instead(string(decoded))
	case strings.TrimSpace(plain) == evidence.Mask:
		g.UserData = text
	default:
		g.UserData = text
		g.Refuse(boot.Encoding, text.Trim(" \t\r\n", ""),
			"The user data is not base64, so EC2 refuses the launch template.", fix)
	}
}

var imageVersion = regexp.MustCompile(`[_-](1\.\d\d)(?:[/-]|$)`)

// SetImage takes what the name of a vendor's AMI, or of its SSM parameter, shows.
func (g *Group) SetImage(name string) {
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
	if isX86 := !strings.Contains(name, "arm64"); parameter < 0 || Known(name) == "" {
		g.image.EKSOptimized = evidence.Fact[bool]{}
		if isX86 && !strings.Contains(name, "x86_64") {
			g.image.Architecture = ""
		}
	}
	g.OS = g.image.OS
	g.Template.Image = name
	g.BottlerocketVersion = g.OS.BottlerocketVersionIn(name)
}

// IsOfEKS says whether a group that does not name its cluster runs nodes, and not some other servers.
func (g *Group) IsOfEKS() bool {
	return lex.Contains(g.image.Name, "eks", "EKS", "k8s") || boot.Mentioned(g.UserData.String())
}

// withTemplate is the group with its template. The user data is masked here.
func (g Group) withTemplate(evidenceReader *intake.Reader) evidence.Group {
	if !g.Refused() && strings.TrimSpace(g.UserData.String()) == evidence.Mask {
		g.Skip("its value is not in the source", "Give the plan too, or run audit after the nodes are made.")
	}
	if !g.Unread {
		document, err := g.Document(evidenceReader)
		if err != nil {
			g.Skip(err.Error(), "")
		} else if g.Template.UserData = evidence.Known(document); document.Partial {
			g.gap("some of its lines are not in the source, so only the rest was checked", "Give the values that it refers to.")
		}
	}
	g.Own = &g.Template
	return g.Group
}

// Document is the user data, with the way back to its source.
func (g Group) Document(evidenceReader *intake.Reader) (evidence.Document, error) {
	text := g.UserData
	var refusals []evidence.Rejection
	if g.Refused() {
		text = nil
		for i, r := range g.refusals {
			r.Line = i
			refusals = append(refusals, r.Rejection)
			text = slices.Concat(text, r.at, Added("\n"))
		}
	}
	// Where the kind is open, something may yet be added to these bytes.
	document, err := evidenceReader.UserData(g.Place.Source, []byte(text.String()), g.Kind != "")
	if err != nil {
		return document, err
	}
	text.Describe(&document, cmp.Or(g.Blamed, g.Place))
	document.Origin.Rejections = refusals
	document.Partial = text.lacksLines() && !g.Refused()
	document.Bytes.ExtraBase64 += g.ExtraBase64
	if g.Gzip {
		document.Bytes.Gzip = true
		document.Bytes.Size = packedSize(text.String())
	}
	return document, nil
}

// Quoted is the user data as one thing that is said about a node, which may not be what the node got.
func (g Group) Quoted(evidenceReader *intake.Reader) (evidence.Document, error) {
	g.refusals = nil
	g.Kind = ""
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

var anyLine = regexp.MustCompile(`.+`)

// lacksLines says whether an unknown value opens a line, and so may be any number of whole lines.
func (t Text) lacksLines() bool {
	continued := false
	for line := range strings.Lines(t.String()) {
		if line = strings.TrimSpace(line); !continued && strings.HasPrefix(line, evidence.Mask) {
			return true
		}
		continued = strings.HasSuffix(line, `\`) || strings.HasSuffix(line, " `")
	}
	return false
}

func packedSize(text string) int {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text)) // a buffer takes every write
	_ = writer.Close()
	return packed.Len()
}

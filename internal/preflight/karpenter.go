package preflight

// This file reads Karpenter's manifests. Each NodePool becomes a node group, and its EC2NodeClass becomes that group's
// launch template.

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	documents "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
)

// File is a file of manifests.
type File struct{ Name, Text string }

var (
	// karpenterAPI matches "apiVersion: karpenter.sh/v1".
	karpenterAPI = regexp.MustCompile(`(?m)(?:^[ -]{0,4}apiVersion|"apiVersion"): *["']?karpenter\.(?:k8s\.aws|sh)/`)
	// karpenterKind matches "kind: EC2NodeClass".
	karpenterKind = regexp.MustCompile(`(?m)(?:^[ -]{0,4}kind|"kind"): *["']?(?:EC2NodeClass|NodePool)\b`)
	// manifestStart matches a text that starts with a key such as "apiVersion:". A script or a Terraform plan that
	// only contains a manifest does not.
	manifestStart = regexp.MustCompile(
		`^(?:\s|#[^!\n].*|#\r?\n|---)*(?:\{\s*")?(?:apiVersion|kind|metadata|spec|items)"?:`)
)

// IsManifest reports whether the text is YAML or JSON with an EC2NodeClass or a NodePool.
func IsManifest(text string) bool {
	if !strings.Contains(text, "karpenter.") {
		return false
	}
	return manifestStart.MatchString(text) && karpenterAPI.MatchString(text) && karpenterKind.MatchString(text)
}

// Class is an EC2NodeClass in a file.
type Class struct {
	decode.NodeClass
	File string
	// Partial is true if lines of its user data are hidden or missing.
	Partial bool
	// Unread is true if the file does not show its user data.
	Unread bool
}

// Manifests holds Karpenter's objects from any number of files.
type Manifests struct {
	Classes []Class
	Pools   []decode.NodePool
}

// Karpenter returns the groups of files that hold nothing but manifests.
func Karpenter(files []File, evidenceReader *intake.Reader) ([]evidence.Cluster, error) {
	var manifests Manifests
	for _, file := range files {
		if err := manifests.Read(file); err != nil {
			return nil, err
		}
	}
	if len(manifests.Classes) == 0 {
		return nil, intake.CannotUse(files[0].Name, "it has no EC2NodeClass",
			"Run analyze with the EC2NodeClass too, because that has the user data.")
	}
	cluster, err := manifests.Cluster(evidenceReader)
	if err != nil {
		return nil, err
	}
	return []evidence.Cluster{cluster}, nil
}

// Cluster returns a cluster with a node group for each NodePool, and for each EC2NodeClass that no pool uses.
func (m *Manifests) Cluster(evidenceReader *intake.Reader) (evidence.Cluster, error) {
	poolsOf := map[string][]evidence.Group{}
	for _, pool := range m.Pools {
		class := pool.Spec.Template.Spec.NodeClassRef.Name
		poolsOf[class] = append(poolsOf[class], pool.Group())
	}
	cluster := evidence.Cluster{Images: map[string]evidence.Image{}}
	given := map[string]bool{}
	for _, class := range m.Classes {
		name := class.Metadata.Name
		given[name] = true
		template, err := class.template(evidenceReader)
		if err != nil {
			return cluster, err
		}
		if image, found := class.NamedImage(); found {
			template.Image = image.Name
			cluster.Images[image.Name] = image
		}
		groups := poolsOf[name]
		if len(groups) == 0 {
			groups = []evidence.Group{{Name: name, Kind: evidence.Karpenter}}
		}
		for _, group := range groups {
			class.Apply(&group, "EC2NodeClass/"+name)
			group.Address = class.File + ": EC2NodeClass/" + name
			group.UserTemplate = &template
			cluster.Groups = append(cluster.Groups, group)
		}
	}
	for _, pool := range m.Pools {
		class := pool.Spec.Template.Spec.NodeClassRef.Name
		if given[class] {
			continue
		}
		cluster.Gaps = append(cluster.Gaps, evidence.Gap{
			Source: "NodePool/" + pool.Metadata.Name,
			Reason: fmt.Sprintf("its EC2NodeClass %q is not in the given files", class),
			Hint:   "Run analyze with that EC2NodeClass too.",
		})
		if len(pool.Status.Conditions) > 0 {
			cluster.Groups = append(cluster.Groups, pool.Group())
		}
	}
	return cluster, nil
}

// template returns the class as a launch template, with its user data masked.
func (c *Class) template(evidenceReader *intake.Reader) (evidence.Template, error) {
	template := c.Template(c.Metadata.Name)
	if c.Unread {
		return template, nil
	}
	source := fmt.Sprintf("userData of EC2NodeClass/%s in %s", c.Metadata.Name, c.File)
	const exact = true // Karpenter gets the same bytes, whatever the encoding of the file is.
	document, err := evidenceReader.UserData(source, []byte(c.Spec.UserData), exact)
	document.Partial = document.Partial || c.Partial
	template.UserData = evidence.Known(document)
	return template, err
}

// FixOrRender is the advice for a file of YAML that cannot be parsed.
const FixOrRender = "Fix the file. If it is a template, render it first."

// yamlLine matches the place in an error of the YAML parser: "line 12".
var yamlLine = regexp.MustCompile(`line (\d+)`)

// Read adds the objects of a file that is valid YAML or JSON.
func (m *Manifests) Read(file File) error {
	reader := documents.NewYAMLReader(bufio.NewReader(strings.NewReader(file.Text)))
	for number := 1; ; number++ {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && karpenterKind.Match(document) {
			err = m.add(file.Name, document)
		}
		if err != nil {
			// The parser's own message may quote a secret.
			detail := "one of its fields has the wrong type"
			if line := yamlLine.FindString(err.Error()); line != "" {
				detail = "of an error near its " + line
			}
			problem := fmt.Sprintf("its document %d is not a valid manifest, because %s", number, detail)
			return intake.CannotUse(file.Name, problem, FixOrRender)
		}
	}
}

// add takes an EC2NodeClass, a NodePool, or a List of them.
func (m *Manifests) add(file string, document []byte) error {
	var object struct {
		Kind  string
		Items []json.RawMessage
	}
	err := yaml.Unmarshal(document, &object)
	switch object.Kind {
	case "EC2NodeClass":
		class := Class{File: file}
		err = yaml.Unmarshal(document, &class.NodeClass)
		m.Classes = append(m.Classes, class)
	case "NodePool":
		var pool decode.NodePool
		err = yaml.Unmarshal(document, &pool)
		m.Pools = append(m.Pools, pool)
	}
	for _, item := range object.Items {
		err = cmp.Or(err, m.add(file, item))
	}
	return err
}

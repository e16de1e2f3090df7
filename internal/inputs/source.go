package inputs

import (
	"cmp"
	"fmt"
	"slices"

	"eksjoin-doctor/internal/cloudformation"
	"eksjoin-doctor/internal/eksctl"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/source"
	"eksjoin-doctor/internal/tfsource"
)

// sources is what Terraform's, eksctl's and CloudFormation's files show.
type sources struct {
	// file is the last of them.
	file string
	// roots holds Terraform's root modules, which a plan may describe too, and others the groups of the rest.
	roots  []tfsource.Result
	others []source.Group
	// templates holds the files that Terraform's source reads, which are no user data of their own.
	templates map[string]bool
	values    []tfsource.Values
}

func (r *reader) addTerraform(name string, read tfsource.Result) {
	s := &r.sources
	s.file = name
	s.roots = append(s.roots, read)
	for _, template := range read.Templates {
		s.templates[template] = true
	}
}

// sourceFile is a piece with its own lines. Only a file on disk can be patched.
func (r *reader) sourceFile(p piece) (file *source.File, text string) {
	if p.file == nil || p.command != "" {
		file = source.NewFile(p.source, p.text)
		file.LinesAbove = p.linesAbove
		file.Recoded = true
		return file, p.text
	}
	file = source.NewFile(p.source, p.exact)
	file.Recoded = !r.onDisk[p.source] || source.IsRecoded(p.file.head, []byte(p.exact))
	return file, p.exact
}

func isTerraformSource(p piece) bool { return tfsource.Is(p.text) }

// isTerraformFile comes before the test for a ticket, as a comment may read as prose.
func isTerraformFile(p piece) bool {
	return p.file != nil && p.command == "" && tfsource.Is(p.text) && tfsource.Check(p.exact) == nil
}

func (r *reader) terraformSource(p piece) error {
	file, text := r.sourceFile(p)
	isQuoted := !isTerraformFile(p)
	read, err := tfsource.ReadText(file, text, isQuoted)
	if err != nil {
		return fmt.Errorf("the Terraform source in %s is refused, because %w: give the part that makes the node group",
			p.source, err)
	}
	if !isQuoted {
		r.addTerraform(p.source, read)
		return nil
	}
	if err := tfsource.Check(p.exact); err != nil && p.file != nil {
		r.gaps = append(r.gaps, evidence.Gap{Source: p.source, Reason: err.Error() + ", so only the rest was read"})
	}
	if r.nodeFile = p.source; len(read.Groups) == 0 {
		r.gaps = append(r.gaps, evidence.Gap{
			Source: fmt.Sprintf("Terraform's source in %s, from line %d", p.source, p.linesAbove+1),
			Reason: "it shows no user data, and nothing else in it is checked",
			Hint:   "Give the output of terraform show -json PLANFILE.",
		})
	}
	return r.quoteSource(read.Groups)
}

// yamlSourceKind is a tool's YAML or JSON that describes node groups.
func (r *reader) yamlSourceKind(
	name string, test func(string) bool, read func(*source.File) ([]source.Group, error),
) kind {
	return kind{
		name: name,
		test: func(p piece) bool {
			if !test(p.text) {
				return false
			}
			file, _ := r.sourceFile(p)
			_, err := source.ParseYAML(file)
			// Of a ticket, only a part that can be read is taken.
			return err == nil || (p.file != nil && !p.split().IsTicket)
		},
		read: func(p piece) error {
			file, _ := r.sourceFile(p)
			groups, err := read(file)
			switch {
			case err != nil:
				return fmt.Errorf("%s is %s that cannot be read, because %w: fix it, or render it first if it is a template",
					p.source, name, err)
			case p.file == nil:
				return r.quoteSource(slices.DeleteFunc(groups, func(g source.Group) bool { return g.IsAssumed || g.Refused() }))
			}
			r.sources.file = p.source
			r.sources.others = append(r.sources.others, groups...)
			return nil
		},
	}
}

func isYAMLSource(text string) bool { return eksctl.Is(text) || cloudformation.Is(text) }

// quoteSource takes source as one more thing that is said about a node.
func (r *reader) quoteSource(groups []source.Group) error {
	for _, group := range groups {
		if group.Unread || (!group.UserData.HasOwnPart() && group.Blamed.Line == 0) {
			continue
		}
		document, err := group.Quoted(r.evidenceReader)
		if err != nil {
			return err
		}
		r.nodeFile = cmp.Or(r.nodeFile, document.Source)
		r.quoted = append(r.quoted, quotation{
			template: evidence.Template{UserData: evidence.Known(document)}, rank: fromSource,
			group: evidence.Group{Name: group.Name, Kind: group.Kind, OS: group.OS},
		})
	}
	return nil
}

// groups returns all of them. Where several root modules have some, an address starts with its folder.
func (s *sources) groups() (groups []source.Group) {
	roots := lists.Keep(s.roots, func(root tfsource.Result) bool { return len(root.Groups) > 0 })
	for _, root := range roots {
		for _, group := range root.Groups {
			if len(roots) > 1 {
				group.Address = root.Root + ": " + group.Address
			}
			groups = append(groups, group)
		}
	}
	return append(groups, s.others...)
}

func (s *sources) gaps() (gaps []evidence.Gap) {
	for _, root := range s.roots {
		gaps = append(gaps, root.Gaps...)
	}
	return gaps
}

// rootOf finds the root module that declares the most groups of a plan's cluster. Of two alike, neither is taken.
func (s *sources) rootOf(cluster *evidence.Cluster) (found tfsource.Result) {
	most := 0
	for _, root := range s.roots {
		declared := lists.Keep(cluster.Groups, func(group evidence.Group) bool {
			_, isDeclared := evidence.Enclosing(root.Places, group.Address)
			return isDeclared
		})
		if len(declared) > most {
			found = root
			most = len(declared)
		} else if len(declared) == most {
			found = tfsource.Result{}
		}
	}
	return found
}

// addSources gives a plan the places of its source, and adds the groups that no plan describes.
func (r *reader) addSources(snapshot *evidence.Snapshot) {
	s := &r.sources
	for c := range r.planned {
		cluster := &snapshot.Clusters[c]
		root := s.rootOf(cluster)
		cluster.Places = root.Places
		byAddress := map[string]source.Group{}
		for _, group := range root.Groups {
			byAddress[group.Address] = group
		}
		for g := range cluster.Groups {
			if written, found := evidence.Enclosing(byAddress, cluster.Groups[g].Address); found {
				written.Inform(&cluster.Groups[g], r.evidenceReader)
			}
		}
	}
	if len(r.planned) > 0 {
		s.roots = nil // the plan shows what they leave open
	}
	snapshot.Gaps = append(snapshot.Gaps, s.gaps()...)
	snapshot.Clusters = append(snapshot.Clusters, source.Clusters(s.groups(), r.evidenceReader)...)
	if s.file != "" && len(snapshot.Clusters) == 0 {
		snapshot.Gaps = append(snapshot.Gaps, evidence.Gap{
			Source: s.file, Reason: "it shows no node group, and nothing else in it is checked",
		})
	}
}

package inputs

// This file reads "source": the files of Terraform, eksctl and CloudFormation that declare node groups. Given alone or
// with a Terraform plan, they describe nodes that do not exist yet. Given with a node's logs, or quoted in a ticket,
// only their user data is used, as evidence about that node.

import (
	"fmt"
	"slices"

	"eksjoin-doctor/internal/cloudformation"
	"eksjoin-doctor/internal/eksctl"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/preflight"
	"eksjoin-doctor/internal/source"
	"eksjoin-doctor/internal/tfsource"
)

// sources holds what was read from the source files of Terraform, eksctl and CloudFormation.
type sources struct {
	// file is the last source file that was read, for messages. It is empty if there was none.
	file string
	// roots holds Terraform's root modules.
	roots []tfsource.Result
	// yamlGroups holds the node groups of eksctl and CloudFormation.
	yamlGroups []source.Group
	// templateFiles holds the files that Terraform's source reads, as with templatefile. They are not read again
	// as user data of their own.
	templateFiles map[string]bool
	tfvars        []tfsource.Values
	// userDataGaps holds the notes of user data that the plans do not show. The source may show it.
	userDataGaps source.UserDataGaps
}

// addRoot adds a root module of Terraform that was read from the named file or folder.
func (s *sources) addRoot(name string, root tfsource.Result) {
	s.file = name
	s.roots = append(s.roots, root)
	for _, template := range root.Templates {
		s.templateFiles[template] = true
	}
}

// sourceFile returns a piece as a file of source, and its text. The file is marked Recoded, so that no patch is
// offered, unless the text is exactly what is on disk.
func (r *reader) sourceFile(p piece) (file *source.File, text string) {
	// This is a block of a ticket, or a file that starts with a pasted command.
	if p.file == nil || p.command != "" {
		file = source.NewFile(p.source, p.text)
		file.LinesAbove = p.linesAbove
		file.Recoded = true
		return file, p.text
	}
	file = source.NewFile(p.source, p.verbatim)
	file.Recoded = !r.onDisk[p.source] || source.IsRecoded(p.file.head, []byte(p.verbatim))
	return file, p.verbatim
}

func isTerraformSource(p piece) bool { return tfsource.Is(p.text) }

// isTerraformFile reports whether a whole file is valid Terraform source. It is asked before isTicket, because a
// comment may look like prose.
func isTerraformFile(p piece) bool {
	return p.file != nil && p.command == "" && tfsource.Is(p.text) && tfsource.Check(p.verbatim) == nil
}

// readTerraformSource reads a file of Terraform source. A part of a ticket, or a file with a syntax error, is read
// as far as it can be, and counts only as evidence about a node.
func (r *reader) readTerraformSource(p piece) error {
	file, text := r.sourceFile(p)
	isQuoted := !isTerraformFile(p)
	module, err := tfsource.ReadText(file, text, isQuoted)
	if err != nil {
		return intake.CannotUse(p.source, err.Error(), "Run analyze with only the part that creates the node group.")
	}
	if !isQuoted {
		r.sources.addRoot(p.source, module)
		return nil
	}
	if err := tfsource.Check(p.verbatim); err != nil && p.file != nil {
		r.gaps = append(r.gaps, evidence.Gap{Source: p.source, Reason: err.Error() + ", so only a part was checked"})
	}
	r.node.file = p.source
	if len(module.Groups) == 0 {
		r.gaps = append(r.gaps, evidence.Gap{
			Source: fmt.Sprintf("Terraform's source in %s, from line %d", p.source, p.linesAbove+1),
			Reason: "it shows no user data, which is all that can be checked in a piece of source",
			Hint:   `To check the rest, run analyze with the output of "terraform show -json PLANFILE".`,
		})
	}
	return r.node.quoteSource(module.Groups, r.evidenceReader)
}

// yamlSourceKind makes the kind for a tool that describes node groups in YAML or JSON.
func (r *reader) yamlSourceKind(
	name string, test func(string) bool, read func(*source.File) ([]source.Group, error),
) kind {
	return kind{
		name: name,
		matches: func(p piece) bool {
			if !test(p.text) {
				return false
			}
			file, _ := r.sourceFile(p)
			_, err := source.ParseYAML(file)
			// A broken file matches, so that the user is told about it. A broken part of a ticket does not.
			return err == nil || (p.file != nil && !p.split().IsTicket)
		},
		read: func(p piece) error {
			file, _ := r.sourceFile(p)
			groups, err := read(file)
			switch {
			case err != nil:
				return intake.CannotUse(p.source, "it looks like "+name+", but "+err.Error(), preflight.FixOrRender)
			case p.file == nil:
				// The OS of such a group is only a guess, or the tool refuses to create it.
				cannotBeTheNode := func(group source.Group) bool { return group.IsAssumed || group.Refused() }
				return r.node.quoteSource(slices.DeleteFunc(groups, cannotBeTheNode), r.evidenceReader)
			}
			r.sources.file = p.source
			r.sources.yamlGroups = append(r.sources.yamlGroups, groups...)
			return nil
		},
	}
}

func isYAMLSource(text string) bool { return eksctl.Is(text) || cloudformation.Is(text) }

// groups returns the node groups of all sources. If several root modules have groups, each address starts with its
// module's folder.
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
	return append(groups, s.yamlGroups...)
}

// gaps returns the notes of what could not be read or checked in Terraform's source.
func (s *sources) gaps() (gaps []evidence.Gap) {
	for _, root := range s.roots {
		gaps = append(gaps, root.Gaps...)
	}
	return gaps
}

// rootOf returns the root module that declares the most node groups of a plan's cluster.
// If two declare equally many, it returns an empty result.
func (s *sources) rootOf(cluster *evidence.Cluster) (found tfsource.Result) {
	most := 0
	for _, root := range s.roots {
		declared := lists.Keep(cluster.Groups, func(group evidence.Group) bool {
			// Places has the address of each resource and module call in the source.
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

// addTo adds the sources to a snapshot whose first plannedCount clusters come from plans. Those clusters get the
// lines of Terraform's source. Each node group that no plan describes is added.
func (s *sources) addTo(snapshot *evidence.Snapshot, plannedCount int, evidenceReader *intake.Reader) {
	for c := range plannedCount {
		cluster := &snapshot.Clusters[c]
		root := s.rootOf(cluster)
		cluster.Places = root.Places
		byAddress := map[string]source.Group{}
		for _, group := range root.Groups {
			byAddress[group.Address] = group
		}
		for g := range cluster.Groups {
			if declared, found := evidence.Enclosing(byAddress, cluster.Groups[g].Address); found {
				declared.Inform(&cluster.Groups[g], s.userDataGaps, evidenceReader)
			}
		}
	}
	if plannedCount > 0 {
		s.roots = nil // A plan knows more about these groups than their source does.
	}
	snapshot.Gaps = append(snapshot.Gaps, s.gaps()...)
	snapshot.Clusters = append(snapshot.Clusters, source.Clusters(s.groups(), evidenceReader)...)
	if s.file != "" && len(snapshot.Clusters) == 0 {
		snapshot.Gaps = append(snapshot.Gaps, evidence.Gap{
			Source: s.file,
			Reason: "it has no node group, so nothing was checked",
			Hint:   "Run analyze with the folder or the files that create the node groups.",
		})
	}
}

// Package tfsource reads node groups from Terraform's source: a folder, some of its files, or a piece of a ticket
// that is cut short. It runs nothing and downloads nothing.
//
// It evaluates only what node groups need, and only when they need it. A value that only an apply can know is
// cty.DynamicVal, or [evidence.Mask] inside a string. resources.go finds the node groups, module.go looks up
// references, and evaluate.go evaluates expressions.
package tfsource

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

// These limits keep a hostile or huge source from using up the stack, the memory or the time.
const (
	maxFile     = 1 << 20
	maxAllFiles = 32 << 20
	// The parser recurses for each bracket and operator, and evaluation recurses for each reference.
	maxNesting   = 64
	maxOperators = 20_000
	maxDepth     = 200
	// maxWork is the budget of one root module: the bytes that all its expressions may produce.
	maxWork = 64 << 20
	// Each value, expression and module also costs a fixed amount of the budget.
	valueCost      = 64
	expressionCost = 1 << 10
	moduleCost     = 16 << 10
)

var (
	errTooLarge = errors.New("it is larger than 1 MB, has more than 64 levels of brackets, " +
		"or has more than 20,000 operators")
	errExpands = errors.New("its expressions expand to more than 64 MB")
)

// blockStart matches the first line of a block of Terraform, such as `resource "aws_eks_node_group" "a" {`.
var blockStart = regexp.MustCompile(`(?m)^\s*(?:(?:resource|module|data|provider|variable) +"[\w-]+".*\{|locals *\{|` +
	`(?:eks|self)_managed_node_group\w* *= *\{)\s*$`)

// Is reports whether a text holds Terraform's source. A text with "│" is one of Terraform's errors, which quote source.
func Is(text string) bool { return blockStart.MatchString(text) && !strings.Contains(text, "│") }

// IsModuleFile reports whether Terraform or OpenTofu reads a file of this name as source.
func IsModuleFile(name string) bool { return path.Ext(name) == ".tf" || path.Ext(name) == ".tofu" }

// IsValuesFile reports whether a file of this name gives values to variables.
func IsValuesFile(name string) bool { return path.Ext(name) == ".tfvars" }

// Result is what one root module shows.
type Result struct {
	// Root names the folder of the root module.
	Root   string
	Groups []source.Group
	// Gaps says, for the report, what could not be checked.
	Gaps []evidence.Gap
	// Places holds the line of each resource and module call, by its address.
	Places map[string]evidence.Place
	// Templates holds the names of the other files that it reads.
	Templates []string
}

// session is the state of reading one folder, or one text.
type session struct {
	// Result collects what the current root module shows.
	Result
	// folder is nil for a text. name is the folder's path as the user gave it.
	folder fs.FS
	name   string
	// isQuoted is true if the text is from a ticket, and isCut if a part of it was left out.
	isQuoted, isCut bool

	// files is keyed by display path, configs by folder, and templates by the file's name. All three are caches.
	files     map[string]*source.File
	configs   map[string]*moduleSource
	templates map[string]hclsyntax.Expression
	// prepared holds the references of each expression that has been instrumented.
	prepared  map[hclsyntax.Expression][]reference
	functions map[string]function.Function
	bytesRead int
	// unusableFiles says, for each file that a function asked for in vain, why it could not be used.
	unusableFiles map[string]error

	// root is the folder of the current root module, where relative paths start.
	root string
	// budget is what is left of maxWork. Once it is below zero, every value is unknown.
	budget int
	// depth counts the evaluations that are in progress inside one another.
	depth int
	// traceCount numbers the traces, which are the marks that say where a string comes from.
	traceCount int
}

func newSession(folder fs.FS, name string) *session {
	s := &session{
		Result:        Result{Places: map[string]evidence.Place{}},
		folder:        folder,
		name:          name,
		files:         map[string]*source.File{},
		configs:       map[string]*moduleSource{},
		templates:     map[string]hclsyntax.Expression{},
		prepared:      map[hclsyntax.Expression][]reference{},
		unusableFiles: map[string]error{},
	}
	s.functions = s.newFunctions()
	return s
}

// ReadText reads one text as a root module. If isQuoted is true, or the text is cut short, it finds only the node
// groups whose user data is written out in it.
func ReadText(file *source.File, text string, isQuoted bool) (Result, error) {
	s := newSession(nil, "")
	repaired, err := repairFragment(text)
	if err != nil {
		return s.Result, err
	}
	s.files[file.Name] = file
	body, problem := parse(file.Name, repaired)
	s.isCut = repaired != text+"\n" || problem != nil
	s.isQuoted = isQuoted || s.isCut
	moduleFiles := newModuleSource()
	moduleFiles.add(body)
	s.readRoot(".", moduleFiles, nil)
	if s.budget < 0 {
		return s.Result, errExpands
	}
	return s.Result, nil
}

// Check returns an error if Terraform could not parse the text.
func Check(text string) error {
	_, err := parseWithinLimits("", text)
	return err
}

// ReadFiles reads some files of one folder as a root module. name is the folder's path as the user gave it.
func ReadFiles(folder fs.FS, name string, files []string, values []Values) Result {
	s := newSession(folder, name)
	s.readRoot(".", s.parseFiles(files), values)
	return s.Result
}

// ReadFolder reads each of the module folders as a root module, unless another of them calls it.
func ReadFolder(folder fs.FS, name string, modules []string, values []Values) (roots []Result) {
	s := newSession(folder, name)
	isCalled := map[string]bool{}
	for _, dir := range modules {
		for _, call := range s.sourceIn(dir).ofType("module") {
			if callee, isLocal := localSource(dir, constantOf(call, "source")); isLocal && callee != dir {
				isCalled[callee] = true
			}
		}
	}
	for _, dir := range modules {
		if !isCalled[dir] {
			s.readRoot(dir, s.sourceIn(dir), values)
			roots = append(roots, s.Result)
			s.Result = Result{Places: map[string]evidence.Place{}}
		}
	}
	return roots
}

// Values is the text of a file that gives values to variables.
type Values struct{ Name, Text string }

// readRoot reads a root module into the session's Result. givenValues win over the .tfvars files in its folder.
func (s *session) readRoot(dir string, moduleFiles *moduleSource, givenValues []Values) {
	s.root = dir
	s.Root = s.displayPath(dir)
	s.budget = maxWork
	m := s.newModule(dir, moduleFiles, "")
	m.isRoot = true
	for _, values := range append(s.automaticValues(dir), givenValues...) {
		s.files[values.Name] = source.NewFile(values.Name, values.Text)
		body, err := parseWithinLimits(values.Name, values.Text)
		if err != nil {
			s.skip(values.Name, err)
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(body.Attributes)) {
			m.inputs[name] = func() cty.Value { return s.evaluate(body.Attributes[name].Expr, nil) }
		}
	}
	before := len(s.Groups)
	m.addGroups()
	// These gaps are not essential, so they do not make the verdict inconclusive. If user data comes from such a file,
	// its node group has a gap of its own.
	for _, name := range slices.Sorted(maps.Keys(s.unusableFiles)) {
		s.Gaps = append(s.Gaps, evidence.Gap{Source: name, Reason: s.unusableFiles[name].Error()})
	}
	clear(s.unusableFiles)
	// Past the limit, every value is unknown. The groups are dropped, so that the user sees the real reason.
	if s.budget < 0 {
		s.Groups = s.Groups[:before]
		s.skip(s.displayPath(dir), errExpands)
	}
}

// automaticValues returns the .tfvars files that Terraform reads by itself, in the order in which it reads them.
func (s *session) automaticValues(dir string) (found []Values) {
	names := s.listFiles(dir, func(name string) bool { return strings.HasSuffix(name, ".auto.tfvars") })
	names = append(s.listFiles(dir, func(name string) bool { return name == "terraform.tfvars" }), names...)
	for _, name := range names {
		if file, text, err := s.open(name); err != nil {
			s.skip(s.displayPath(name), err)
		} else {
			found = append(found, Values{file.Name, text})
		}
	}
	return found
}

// skip adds a gap for a file that could not be read.
func (s *session) skip(name string, why error) {
	s.Gaps = append(s.Gaps, evidence.Gap{Source: name, Reason: why.Error(), Hint: givePlan, Essential: true})
}

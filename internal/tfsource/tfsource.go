// Package tfsource reads node groups from Terraform's source: a folder, some of its files, or a piece
// of a ticket that is cut short. It runs nothing and fetches nothing.
package tfsource

import (
	"errors"
	"io"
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
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/printable"
	"eksjoin-doctor/internal/source"
)

// The limits. The parser calls itself for each bracket and operator, and evaluation for each reference.
const (
	maxFile      = 1 << 20
	maxAllFiles  = 32 << 20
	maxNesting   = 64
	maxOperators = 20_000
	maxDepth     = 200
	// maxWork bounds the bytes that the expressions of one root module give in all. Each value counts as a few more.
	maxWork        = 64 << 20
	valueCost      = 64
	expressionCost = 1 << 10
	moduleCost     = 16 << 10
)

var (
	errTooLarge = errors.New("it is over 1 MB, nests over 64 levels deep, or has over 20,000 operators")
	errExpands  = errors.New("its expressions expand to over 64 MB")
)

var opening = regexp.MustCompile(`(?m)^\s*(?:(?:resource|module|data|provider|variable) +"[\w-]+".*\{|locals *\{|` +
	`(?:eks|self)_managed_node_group\w* *= *\{)\s*$`)

// Is says whether a text holds Terraform's source.
func Is(text string) bool { return opening.MatchString(text) && !strings.Contains(text, "│") }

// IsModuleFile says whether Terraform or OpenTofu reads a file of this name as source.
func IsModuleFile(name string) bool { return path.Ext(name) == ".tf" || path.Ext(name) == ".tofu" }

// IsValuesFile says whether a file of this name gives values to variables.
func IsValuesFile(name string) bool { return path.Ext(name) == ".tfvars" }

// Result is what one root module shows.
type Result struct {
	// Root names the folder of the root module.
	Root   string
	Groups []source.Group
	Gaps   []evidence.Gap
	// Places holds the line of each resource and module call, by its address.
	Places map[string]evidence.Place
	// Templates holds the names of the other files that it reads.
	Templates []string
}

// reading is one folder, or one text.
type reading struct {
	Result
	// folder is nil for a text. name is what the user calls it.
	folder fs.FS
	name   string
	// isQuoted says that the text is from a ticket, and isCut that some of it was left out.
	isQuoted, isCut bool

	files     map[string]*source.File
	configs   map[string]*config
	templates map[string]hclsyntax.Expression
	prepared  map[hclsyntax.Expression][]reference
	functions map[string]function.Function
	bytesRead int
	// unopened holds why each file that a function asked for could not be used.
	unopened map[string]error

	// root is the folder of the root module that is being read, where relative paths start.
	root          string
	budget, depth int
	traces        int
}

func newReading(folder fs.FS, name string) *reading {
	r := &reading{
		Result: Result{Places: map[string]evidence.Place{}}, folder: folder, name: name,
		unopened: map[string]error{},
		files:    map[string]*source.File{}, configs: map[string]*config{},
		templates: map[string]hclsyntax.Expression{}, prepared: map[hclsyntax.Expression][]reference{},
	}
	r.functions = r.newFunctions()
	return r
}

// ReadText reads a text alone. In one that is quoted, it looks only for user data that is written out.
func ReadText(file *source.File, text string, isQuoted bool) (Result, error) {
	r := newReading(nil, "")
	mended, err := mend(text)
	if err != nil {
		return r.Result, err
	}
	r.files[file.Name] = file
	body, problem := parse(file.Name, mended)
	r.isCut = mended != text+"\n" || problem != nil
	r.isQuoted = isQuoted || r.isCut
	c := newConfig()
	c.add(body)
	r.readRoot(".", c, nil)
	if r.budget < 0 {
		return r.Result, errExpands
	}
	return r.Result, nil
}

// Check says why a text is no source that Terraform can parse.
func Check(text string) error {
	_, err := parseWithin("", text)
	return err
}

// ReadFiles reads some files of one folder as a root module. Values may be in any folder.
func ReadFiles(folder fs.FS, name string, files []string, values []Values) Result {
	r := newReading(folder, name)
	r.readRoot(".", r.configOf(files), values)
	return r.Result
}

// ReadFolder reads each of these folders as a root module, unless another calls it.
func ReadFolder(folder fs.FS, name string, modules []string, values []Values) (roots []Result) {
	r := newReading(folder, name)
	isCalled := map[string]bool{}
	for _, dir := range modules {
		for _, call := range r.config(dir).ofType("module") {
			if callee, isLocal := localSource(dir, constantOf(call, "source")); isLocal && callee != dir {
				isCalled[callee] = true
			}
		}
	}
	for _, dir := range modules {
		if !isCalled[dir] {
			r.readRoot(dir, r.config(dir), values)
			roots = append(roots, r.Result)
			r.Result = Result{Places: map[string]evidence.Place{}}
		}
	}
	return roots
}

// Values is the text of a file that gives values to variables.
type Values struct{ Name, Text string }

func (r *reading) readRoot(dir string, c *config, named []Values) {
	r.root = dir
	r.Root = r.shown(dir)
	r.budget = maxWork
	m := r.newModule(dir, c, "")
	m.isRoot = true
	for _, values := range append(r.automaticValues(dir), named...) {
		r.files[values.Name] = source.NewFile(values.Name, values.Text)
		body, err := parseWithin(values.Name, values.Text)
		if err != nil {
			r.skip(values.Name, err)
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(body.Attributes)) {
			m.inputs[name] = func() cty.Value { return r.evaluate(body.Attributes[name].Expr, nil) }
		}
	}
	before := len(r.Groups)
	m.addGroups()
	// Such a file matters only if user data comes from it, and the group has a gap of its own then.
	for _, name := range slices.Sorted(maps.Keys(r.unopened)) {
		r.Gaps = append(r.Gaps, evidence.Gap{Source: name, Reason: r.unopened[name].Error()})
	}
	clear(r.unopened)
	// Past the limit, values are unknown for no reason that the user could see.
	if r.budget < 0 {
		r.Groups = r.Groups[:before]
		r.skip(r.shown(dir), errExpands)
	}
}

// automaticValues returns the files that Terraform reads by itself, in its order.
func (r *reading) automaticValues(dir string) (found []Values) {
	names := r.list(dir, func(name string) bool { return strings.HasSuffix(name, ".auto.tfvars") })
	names = append(r.list(dir, func(name string) bool { return name == "terraform.tfvars" }), names...)
	for _, name := range names {
		if file, text, err := r.open(name); err != nil {
			r.skip(r.shown(name), err)
		} else {
			found = append(found, Values{file.Name, text})
		}
	}
	return found
}

func (r *reading) list(dir string, matches func(name string) bool) (names []string) {
	if r.folder == nil {
		return nil
	}
	entries, _ := fs.ReadDir(r.folder, dir) // one that cannot be read holds no module
	for _, entry := range entries {
		if !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && matches(entry.Name()) {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}

// shown is a path in the folder as the user would type it.
func (r *reading) shown(name string) string { return printable.Line(path.Join(r.name, name)) }

var errOutside = errors.New("it is not a regular file within the given folder")

// open reads a file of the folder. The folder refuses a path or a link that leads out of it.
func (r *reading) open(name string) (*source.File, string, error) {
	if r.folder == nil {
		return nil, "", errOutside
	}
	if info, err := fs.Stat(r.folder, name); err != nil || !info.Mode().IsRegular() {
		return nil, "", errOutside
	}
	in, err := r.folder.Open(name)
	if err != nil {
		return nil, "", errors.New("it cannot be opened")
	}
	defer func() { _ = in.Close() }() // it was only read
	raw, err := io.ReadAll(io.LimitReader(in, maxFile+1))
	if r.bytesRead += len(raw); len(raw) > maxFile || r.bytesRead > maxAllFiles {
		return nil, "", errors.New("it is over 1 MB, or the source is over 32 MB in all")
	}
	if err != nil {
		return nil, "", errors.New("it cannot be read")
	}
	decoded, err := intake.DecodeBytes(raw)
	file := source.NewFile(r.shown(name), string(decoded))
	file.Recoded = source.IsRecoded(raw, decoded)
	r.files[file.Name] = file
	return file, string(decoded), err
}

func (r *reading) skip(name string, why error) {
	r.Gaps = append(r.Gaps, evidence.Gap{Source: name, Reason: why.Error(), Essential: true})
}

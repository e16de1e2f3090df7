package tfsource

// This file parses the .tf files of a folder into the blocks of one module. Nothing is evaluated yet.

import (
	"errors"
	"maps"
	"path"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/lex"
)

// moduleSource holds the parsed files of one module.
type moduleSource struct {
	// blocks is keyed by address, such as var.name, data.aws_ami.name or module.name. blocksInOrder has the same
	// blocks in the order of the files.
	blocks        map[string]*hclsyntax.Block
	blocksInOrder []*hclsyntax.Block
	locals        map[string]hclsyntax.Expression
	// topLevel holds the arguments that stand outside any block, as in a fragment of a module's call.
	topLevel *hclsyntax.Body
}

func newModuleSource() *moduleSource {
	return &moduleSource{blocks: map[string]*hclsyntax.Block{}, locals: map[string]hclsyntax.Expression{}}
}

// addressOf returns the name by which a module refers to one of its blocks, such as aws_iam_role.node or var.name.
func addressOf(block *hclsyntax.Block) string {
	name := strings.Join(block.Labels, ".")
	switch block.Type {
	case "resource":
		return name
	case "variable":
		return "var." + name
	}
	return block.Type + "." + name
}

// typeOf is a block's address without its name.
func typeOf(block *hclsyntax.Block) string {
	address := addressOf(block)
	return address[:max(0, strings.LastIndexByte(address, '.'))]
}

// add adds the blocks of a file. A block that comes a second time, as in an override file, replaces the arguments
// that it sets.
func (c *moduleSource) add(body *hclsyntax.Body) {
	c.topLevel = body
	for _, block := range body.Blocks {
		switch earlier := c.blocks[addressOf(block)]; {
		case block.Body == nil:
			continue
		case block.Type == "locals":
			for name, attribute := range block.Body.Attributes {
				c.locals[name] = attribute.Expr
			}
		case earlier != nil:
			merged := hclsyntax.Attributes{}
			maps.Copy(merged, earlier.Body.Attributes)
			maps.Copy(merged, block.Body.Attributes)
			earlier.Body.Attributes = merged
			earlier.Body.Blocks = append(block.Body.Blocks, earlier.Body.Blocks...)
		case len(block.Labels) > 0:
			c.blocks[addressOf(block)] = block
			c.blocksInOrder = append(c.blocksInOrder, block)
		}
	}
}

func (c *moduleSource) ofType(name string) (blocks []*hclsyntax.Block) {
	for _, block := range c.blocksInOrder {
		if typeOf(block) == name {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

// sourceIn returns the source of the module in a folder. It parses each folder only once.
func (s *session) sourceIn(dir string) *moduleSource {
	if s.configs[dir] == nil {
		s.configs[dir] = s.parseFiles(s.listFiles(dir, IsModuleFile))
		isJSON := func(name string) bool { return lex.HasSuffix(name, ".tf.json", ".tfvars.json") }
		for _, name := range s.listFiles(dir, isJSON) {
			s.skip(s.displayPath(name), errors.New("analyze does not read Terraform's JSON syntax"))
		}
	}
	return s.configs[dir]
}

// parseFiles parses files as one module. A file with an error is skipped, with a note for the report.
func (s *session) parseFiles(names []string) *moduleSource {
	moduleFiles := newModuleSource()
	var overrides []*hclsyntax.Body
	for _, name := range names {
		file, text, err := s.open(name)
		var body *hclsyntax.Body
		if err == nil {
			body, err = parseWithinLimits(file.Name, text)
		}
		switch stem := strings.TrimSuffix(path.Base(name), path.Ext(name)); {
		case err != nil:
			s.skip(s.displayPath(name), err)
		case stem == "override" || strings.HasSuffix(stem, "_override"):
			overrides = append(overrides, body)
		default:
			moduleFiles.add(body)
		}
	}
	for _, body := range overrides {
		moduleFiles.add(body)
	}
	return moduleFiles
}

// constantOf returns an argument that Terraform allows only as a plain string, such as a module's source, or "".
func constantOf(block *hclsyntax.Block, name string) string {
	attribute := block.Body.Attributes[name]
	if attribute == nil {
		return ""
	}
	if template, ok := attribute.Expr.(*hclsyntax.TemplateExpr); ok && template.IsStringLiteral() {
		if value, _ := template.Value(nil); value.Type() == cty.String {
			return value.AsString()
		}
	}
	return ""
}

// localSource returns the folder that a module's source points to, and reports whether the source is a local path.
func localSource(dir, from string) (string, bool) {
	return path.Join(dir, from), lex.HasPrefix(from, "./", "../")
}

package tfsource

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/paste"
)

// config is the source of one module.
type config struct {
	// blocks is by address, as var.name, data.aws_ami.name or module.name. order is that of the files.
	blocks map[string]*hclsyntax.Block
	order  []*hclsyntax.Block
	locals map[string]hclsyntax.Expression
	// loose holds the arguments that stand outside any block, as in a fragment of a module's call.
	loose *hclsyntax.Body
}

func newConfig() *config {
	return &config{blocks: map[string]*hclsyntax.Block{}, locals: map[string]hclsyntax.Expression{}}
}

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

// add takes a file's blocks. One that comes again, as in an override file, replaces the arguments that it has.
func (c *config) add(body *hclsyntax.Body) {
	c.loose = body
	for _, block := range body.Blocks {
		switch earlier := c.blocks[addressOf(block)]; {
		case block.Body == nil:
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
			c.order = append(c.order, block)
		}
	}
}

func (c *config) ofType(name string) (blocks []*hclsyntax.Block) {
	for _, block := range c.order {
		if typeOf(block) == name {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

// config reads the module in a folder, once.
func (r *reading) config(dir string) *config {
	if r.configs[dir] == nil {
		r.configs[dir] = r.configOf(r.list(dir, IsModuleFile))
		for _, name := range r.list(dir, func(name string) bool { return lex.HasSuffix(name, ".tf.json", ".tfvars.json") }) {
			r.skip(r.shown(name), errors.New("the JSON syntax is not read, so give the plan"))
		}
	}
	return r.configs[dir]
}

func (r *reading) configOf(names []string) *config {
	c := newConfig()
	var overrides []*hclsyntax.Body
	for _, name := range names {
		file, text, err := r.open(name)
		var body *hclsyntax.Body
		if err == nil {
			body, err = parseWithin(file.Name, text)
		}
		switch stem := strings.TrimSuffix(path.Base(name), path.Ext(name)); {
		case err != nil:
			r.skip(r.shown(name), err)
		case stem == "override" || strings.HasSuffix(stem, "_override"):
			overrides = append(overrides, body)
		default:
			c.add(body)
		}
	}
	for _, body := range overrides {
		c.add(body)
	}
	return c
}

// constantOf is an argument that Terraform takes only as a plain string, such as a module's source.
func constantOf(block *hclsyntax.Block, name string) string {
	attribute := block.Body.Attributes[name]
	if attribute == nil {
		return ""
	}
	if template, is := attribute.Expr.(*hclsyntax.TemplateExpr); is && template.IsStringLiteral() {
		if value, _ := template.Value(nil); value.Type() == cty.String {
			return value.AsString()
		}
	}
	return ""
}

// localSource is the folder that a module's source names, if that is a path.
func localSource(dir, from string) (string, bool) {
	return path.Join(dir, from), lex.HasPrefix(from, "./", "../")
}

func parseWithin(name, text string) (*hclsyntax.Body, error) {
	if _, err := scan(text); err != nil {
		return nil, err
	}
	return parse(name, text)
}

// parse returns as much as it could read, even with an error.
func parse(name, text string) (*hclsyntax.Body, error) {
	file, problems := hclsyntax.ParseConfig([]byte(text), name, hcl.InitialPos)
	body, _ := file.Body.(*hclsyntax.Body) // this parser makes no other
	return body, syntaxError(problems)
}

// syntaxError leaves out the parser's own message, which may quote a secret.
func syntaxError(problems hcl.Diagnostics) error {
	for _, problem := range problems {
		if problem.Severity == hcl.DiagError && problem.Subject != nil {
			return fmt.Errorf("its line %d is not valid Terraform", problem.Subject.Start.Line)
		}
	}
	return nil
}

// outline is what a text's tokens show.
type outline struct {
	// open holds what would close each bracket and heredoc that the text leaves open.
	open      []string
	inHeredoc map[int]bool
}

var closers = map[hclsyntax.TokenType]string{
	hclsyntax.TokenOBrace: "}", hclsyntax.TokenOBrack: "]", hclsyntax.TokenOParen: ")",
	hclsyntax.TokenTemplateInterp: "}", hclsyntax.TokenTemplateControl: "}",
}

// scan holds a text to the limits.
func scan(text string) (outline, error) {
	if len(text) > maxFile {
		return outline{}, errTooLarge
	}
	tokens, _ := hclsyntax.LexConfig([]byte(text+"\n"), "", hcl.InitialPos) // the parser reports the same
	return outlineOf(tokens)
}

func outlineOf(tokens hclsyntax.Tokens) (outline, error) {
	o := outline{inHeredoc: map[int]bool{}}
	operators := 0
	for _, token := range tokens {
		if closer := closers[token.Type]; closer != "" {
			o.open = append(o.open, closer)
		}
		switch token.Type {
		case hclsyntax.TokenOHeredoc:
			o.open = append(o.open, strings.Trim(string(token.Bytes), "<-\r\n"))
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenCHeredoc,
			hclsyntax.TokenTemplateSeqEnd:
			o.open = o.open[:max(0, len(o.open)-1)]
		case hclsyntax.TokenStringLit:
			o.inHeredoc[token.Range.Start.Line] = true
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash,
			hclsyntax.TokenPercent, hclsyntax.TokenQuestion, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenEqualOp,
			hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan,
			hclsyntax.TokenGreaterThanEq, hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl:
			operators++
		}
		if len(o.open) > maxNesting || operators > maxOperators {
			return o, errTooLarge
		}
	}
	return o, nil
}

// mend blanks the lines that stand for others, and closes what the text leaves open.
func mend(text string) (string, error) {
	o, err := scan(text)
	if err != nil {
		return "", err
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if paste.IsElision(line) && !o.inHeredoc[i+1] {
			lines[i] = ""
		}
	}
	for i := range o.open {
		lines = append(lines, o.open[len(o.open)-1-i])
	}
	return strings.Join(lines, "\n") + "\n", nil
}

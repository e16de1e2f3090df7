// Package tfsource reads the user data of node groups from Terraform's source, although that is cut
// short. It evaluates nothing but constants and locals.
package tfsource

import (
	"errors"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/paste"
)

// Group is a node group, or a launch template that no group is seen to use.
type Group struct {
	Name string
	// Kind and OS are empty where the source leaves them open.
	Kind     evidence.Kind
	OS       evidence.OS
	UserData Text
}

// The parser calls itself for each bracket and operator.
const (
	maxSize    = 128 << 10
	maxNesting = 64
)

// ErrTooLarge is the error of [Read] past its limits.
var ErrTooLarge = errors.New("it is over 128 KB, or nests over 64 levels deep")

var opening = regexp.MustCompile(`(?m)^\s*(?:(?:resource|module|data|provider|variable) +"[\w-]+".*\{|locals *\{|` +
	`(?:eks|self)_managed_node_group\w* *= *\{)\s*$`)

// Is says whether a text holds Terraform's source.
func Is(text string) bool { return opening.MatchString(text) && !strings.Contains(text, "│") }

// source is a parsed text.
type source struct {
	locals map[string]hclsyntax.Expression
	// isWhole says that nothing was left out, so that an argument that is not there is not set.
	isWhole bool
	// budget counts down the expressions that are read, as locals may refer to each other without end.
	budget int
}

// Read finds the groups whose user data the source shows.
func Read(text string) ([]Group, error) {
	if len(text) > maxSize {
		return nil, ErrTooLarge
	}
	mended, err := mend(text)
	if err != nil {
		return nil, err
	}
	file, problems := hclsyntax.ParseConfig([]byte(mended), "", hcl.InitialPos)
	body, _ := file.Body.(*hclsyntax.Body) // this parser makes no other
	s := &source{
		locals: map[string]hclsyntax.Expression{}, isWhole: mended == text+"\n" && !problems.HasErrors(), budget: maxSize,
	}
	for _, block := range body.Blocks {
		if block.Type == "locals" {
			for name, attribute := range block.Body.Attributes {
				s.locals[name] = attribute.Expr
			}
		}
	}
	return append(s.templateGroups(body), s.moduleGroups(body)...), nil
}

// mend blanks the lines that stand for others, and closes what the text leaves open.
func mend(text string) (string, error) {
	tokens, _ := hclsyntax.LexConfig([]byte(text+"\n"), "", hcl.InitialPos) // the parser reports the same
	closers := map[hclsyntax.TokenType]string{hclsyntax.TokenOBrace: "}", hclsyntax.TokenOBrack: "]", hclsyntax.TokenOParen: ")"}
	var open []string
	inHeredoc := map[int]bool{}
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen:
			open = append(open, closers[token.Type])
		case hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			open = append(open, "}")
		case hclsyntax.TokenOHeredoc:
			open = append(open, strings.Trim(string(token.Bytes), "<-\r\n"))
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenCHeredoc,
			hclsyntax.TokenTemplateSeqEnd:
			open = open[:max(0, len(open)-1)]
		case hclsyntax.TokenStringLit:
			inHeredoc[token.Range.Start.Line] = true
		}
		if len(open) > maxNesting {
			return "", ErrTooLarge
		}
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if paste.IsElision(line) && !inHeredoc[i+1] {
			lines[i] = ""
		}
	}
	for i := range open {
		lines = append(lines, open[len(open)-1-i])
	}
	return strings.Join(lines, "\n") + "\n", nil
}

// arguments are those of a block or an object.
type arguments map[string]hclsyntax.Expression

func argumentsOf(body *hclsyntax.Body) arguments {
	all := arguments{}
	for name, attribute := range body.Attributes {
		all[name] = attribute.Expr
	}
	return all
}

// object reads an object's entries. It is nil for what is not written out as one.
func (s *source) object(expression hclsyntax.Expression) arguments {
	written, ok := s.resolved(expression).(*hclsyntax.ObjectConsExpr)
	if !ok {
		return nil
	}
	all := arguments{}
	for _, item := range written.Items {
		key := hcl.ExprAsKeyword(item.KeyExpr)
		if quoted, isKey := item.KeyExpr.(*hclsyntax.ObjectConsKeyExpr); isKey && key == "" {
			key = s.constant(quoted.Wrapped)
		}
		all[key] = item.ValueExpr
	}
	return all
}

// templateGroups reads launch templates and launch configurations.
func (s *source) templateGroups(body *hclsyntax.Body) []Group {
	var groups []Group
	var templates []arguments
	managed := 0
	for _, block := range body.Blocks {
		if block.Type != "resource" || len(block.Labels) != 2 {
			continue
		}
		switch given := argumentsOf(block.Body); block.Labels[0] {
		case "aws_eks_node_group":
			managed++
		case "aws_launch_template", "aws_launch_configuration":
			templates = append(templates, given)
			written := given["user_data"]
			if written == nil {
				written = given["user_data_base64"]
			}
			if text := s.text(written); unwrap.StartsUserData(text.String()) {
				groups = append(groups, Group{Name: block.Labels[1], UserData: text})
			}
		}
	}
	if len(groups) == 1 && len(templates) == 1 && managed == 1 {
		if templates[0]["image_id"] != nil {
			groups[0].Kind = evidence.ManagedCustomAMI
		} else if s.isWhole {
			groups[0].Kind = evidence.Managed
		}
	}
	return groups
}

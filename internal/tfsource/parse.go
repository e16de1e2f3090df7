package tfsource

// This file parses Terraform's syntax within limits, and repairs a piece of it that is cut short.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"eksjoin-doctor/internal/paste"
)

func parseWithinLimits(name, text string) (*hclsyntax.Body, error) {
	if _, err := scanText(text); err != nil {
		return nil, err
	}
	return parse(name, text)
}

// parse returns as much as it could read, even with an error.
func parse(name, text string) (*hclsyntax.Body, error) {
	file, problems := hclsyntax.ParseConfig([]byte(text), name, hcl.InitialPos)
	body, _ := file.Body.(*hclsyntax.Body) // This parser returns no other type.
	return body, syntaxError(problems)
}

// syntaxError returns an error with the line of the first problem, or nil. It leaves out the parser's own message,
// which may quote a secret.
func syntaxError(problems hcl.Diagnostics) error {
	for _, problem := range problems {
		if problem.Severity == hcl.DiagError && problem.Subject != nil {
			return fmt.Errorf("it has a syntax error in line %d", problem.Subject.Start.Line)
		}
	}
	return nil
}

// tokenScan is what the tokens of a text show before it is parsed.
type tokenScan struct {
	// open holds what would close each bracket and heredoc that the text leaves open.
	open []string
	// inHeredoc holds the numbers of the lines that are inside a heredoc.
	inHeredoc map[int]bool
}

// closers maps each opening bracket to the text that closes it.
var closers = map[hclsyntax.TokenType]string{
	hclsyntax.TokenOBrace:          "}",
	hclsyntax.TokenOBrack:          "]",
	hclsyntax.TokenOParen:          ")",
	hclsyntax.TokenTemplateInterp:  "}",
	hclsyntax.TokenTemplateControl: "}",
}

// scanText scans a text, and fails if it is too large or too deeply nested to parse safely.
func scanText(text string) (tokenScan, error) {
	if len(text) > maxFile {
		return tokenScan{}, errTooLarge
	}
	tokens, _ := hclsyntax.LexConfig([]byte(text+"\n"), "", hcl.InitialPos) // The parser reports any error.
	return scanTokens(tokens)
}

// scanTokens follows the brackets and heredocs of a text, and fails if it is too deeply nested or has too many
// operators.
func scanTokens(tokens hclsyntax.Tokens) (tokenScan, error) {
	scanned := tokenScan{inHeredoc: map[int]bool{}}
	operators := 0
	for _, token := range tokens {
		if closer := closers[token.Type]; closer != "" {
			scanned.open = append(scanned.open, closer)
		}
		switch token.Type {
		case hclsyntax.TokenOHeredoc:
			scanned.open = append(scanned.open, strings.Trim(string(token.Bytes), "<-\r\n"))
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen, hclsyntax.TokenCHeredoc,
			hclsyntax.TokenTemplateSeqEnd:
			scanned.open = scanned.open[:max(0, len(scanned.open)-1)]
		case hclsyntax.TokenStringLit: // The text between quotes is another kind of token.
			scanned.inHeredoc[token.Range.Start.Line] = true
		case hclsyntax.TokenBang, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenQuestion,
			hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash,
			hclsyntax.TokenPercent, hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual,
			hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
			hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq,
			hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl:
			operators++
		}
		if len(scanned.open) > maxNesting || operators > maxOperators {
			return scanned, errTooLarge
		}
	}
	return scanned, nil
}

// repairFragment makes a piece of source from a ticket parse: it blanks each line such as "...", and closes the
// brackets and heredocs that are left open.
func repairFragment(text string) (string, error) {
	scanned, err := scanText(text)
	if err != nil {
		return "", err
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if paste.IsElision(line) && !scanned.inHeredoc[i+1] {
			lines[i] = ""
		}
	}
	for _, closer := range slices.Backward(scanned.open) {
		lines = append(lines, closer)
	}
	return strings.Join(lines, "\n") + "\n", nil
}

package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// TestAPI pins what other programs may rely on: the flags, the rule IDs, and the types of the JSON report.
// A line may be added to the file, and never changed or removed.
func TestAPI(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(repository, "analyzers", "report_types.go"), nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	ast.FileExports(file)
	var lines []string
	for _, declaration := range file.Decls {
		for _, line := range describeDeclaration(declaration.(*ast.GenDecl)) {
			lines = append(lines, "go analyzers: "+line)
		}
	}
	for _, cmd := range newRootCommand().Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			lines = append(lines,
				strings.TrimSuffix(fmt.Sprintf("flag %s --%s %s -%s", cmd.Name(), flag.Name, flag.Value.Type(), flag.Shorthand), " -"))
		})
	}
	for _, id := range ruleIDs() {
		lines = append(lines, "rule "+id)
	}
	slices.Sort(lines)
	checkGolden(t, filepath.Join("testdata", "api.txt"), strings.Join(lines, "\n")+"\n")
}

func describeDeclaration(declaration *ast.GenDecl) (lines []string) {
	for _, spec := range declaration.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			lines = append(lines, spec.Names[0].Name+" = "+types.ExprString(spec.Values[0]))
		case *ast.TypeSpec:
			lines = append(lines, describeType(spec)...)
		}
	}
	return lines
}

func describeType(spec *ast.TypeSpec) (lines []string) {
	structure, ok := spec.Type.(*ast.StructType)
	if !ok {
		return []string{spec.Name.Name + " " + types.ExprString(spec.Type)}
	}
	for _, field := range structure.Fields.List {
		kind := types.ExprString(field.Type)
		if field.Tag != nil {
			kind += " " + field.Tag.Value
		}
		if field.Names == nil {
			lines = append(lines, spec.Name.Name+" embeds "+kind)
		}
		for _, name := range field.Names {
			lines = append(lines, spec.Name.Name+"."+name.Name+" "+kind)
		}
	}
	return lines
}

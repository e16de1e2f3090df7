package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec" //nolint:depguard // a maintainer's tool, which is not linked into the product
	"path/filepath"
	"strconv"
	"strings"
)

// This file downloads the source of a Kubernetes release, parses it, and helps to search its syntax trees.

// release is Kubernetes 1.minor.patch.
type release struct{ minor, patch int }

func (r release) String() string { return fmt.Sprintf("v1.%d.%d", r.minor, r.patch) }

// modules holds the folder of each of a release's modules, by the last part of its path.
type modules map[string]string

func (r release) download() (modules, error) {
	library := fmt.Sprintf("v0.%d.%d", r.minor, r.patch)
	versions := map[string]string{
		"kubernetes":     r.String(),
		"kubelet":        library,
		"component-base": library,
		"apiserver":      library,
		"client-go":      library,
	}
	folders := modules{}
	for name, version := range versions {
		command := exec.Command("go", "mod", "download", "-json", "k8s.io/"+name+"@"+version)
		command.Dir = os.TempDir() // inside our module, go would add it to go.sum
		output, err := command.Output()
		if err != nil {
			return nil, fmt.Errorf("%s: %w\n%s", command, err, output)
		}
		var module struct{ Dir string }
		if err := json.Unmarshal(output, &module); err != nil {
			return nil, err
		}
		folders[name] = module.Dir
	}
	return folders, nil
}

// source is some parsed files.
type source []*ast.File

// parse reads the files that match patterns such as "kubelet/config/*.go". A pattern may match nothing,
// because packages come and go.
func (m modules) parse(patterns ...string) (source, error) {
	var files source
	for _, pattern := range patterns {
		module, rest, _ := strings.Cut(pattern, "/")
		paths, err := filepath.Glob(filepath.Join(m[module], rest))
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

// find lists the nodes of one type, in order.
func find[T ast.Node](files source) (found []T) {
	for _, file := range files {
		for node := range ast.Preorder(file) {
			if typed, ok := node.(T); ok {
				found = append(found, typed)
			}
		}
	}
	return found
}

// constants holds the constants of some source that are text or true, by name.
type constants map[string]string

func constantsOf(files source) constants {
	values := constants{}
	for _, spec := range find[*ast.ValueSpec](files) {
		if len(spec.Values) != 1 {
			continue
		}
		value := spec.Values[0]
		if conversion, ok := value.(*ast.CallExpr); ok && len(conversion.Args) == 1 {
			value = conversion.Args[0]
		}
		if text := literal(value); text != "" {
			values[spec.Names[0].Name] = text
		} else if lastName(value) == "true" {
			values[spec.Names[0].Name] = "true"
		}
	}
	return values
}

// text is the value of a literal or a known constant, or "".
func (c constants) text(expr ast.Expr) string {
	if text := literal(expr); text != "" {
		return text
	}
	return c[lastName(expr)]
}

func literal(expr ast.Expr) string {
	basic, ok := expr.(*ast.BasicLit)
	if !ok || basic.Kind != token.STRING {
		return ""
	}
	text, _ := strconv.Unquote(basic.Value) // the parser has checked it
	return text
}

// lastName is the Name of Name or pkg.Name, or "".
func lastName(expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.Ident:
		return expr.Name
	case *ast.SelectorExpr:
		return expr.Sel.Name
	}
	return ""
}

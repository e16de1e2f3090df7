package main

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"regexp"
	"strings"
)

// This file reads kubelet's flags from the Go calls that declare them, such as
//
//	fs.Int32Var(&c.MaxPods, "max-pods", c.MaxPods, "...")

// flag is a flag of kubelet.
type flag struct {
	// takes is the name of a valueType constant in package kubelet.
	takes string
	// field is the path of the configuration field that it overrides, or "".
	field string
}

// methodTypes holds the type of a flag by the method that declares it.
var methodTypes = map[string]string{
	"BoolVar": "boolean", "Int32Var": "integer", "Int64Var": "integer", "IntVar": "integer", "DurationVar": "duration",
	"StringVar": "text", "StringSliceVar": "text", "Var": "text", "VarP": "text",
}

// parserTypes holds the type of a flag that is declared with Var, by the parser in its first argument.
var parserTypes = map[string]string{
	"NewMapStringString(": "pairs", "NewMapStringStringNoSplit(": "pairs", "NewMapStringBool(": "pairs",
	"NewLangleSeparatedMapStringString(": "thresholds", "IPVar{": "address", "c.Verbosity": "integer",
}

// borrowedTypes holds the types of the flags that kubelet takes over from cAdvisor. Those not listed take text.
var borrowedTypes = map[string]string{
	"enable-load-reader": "boolean", "log-cadvisor-usage": "boolean", "storage-driver-secure": "boolean",
	"application-metrics-count-limit": "integer", "housekeeping-interval": "duration",
	"global-housekeeping-interval": "duration", "storage-driver-buffer-duration": "duration",
}

// wordStart matches the place in a camel-case name where a new word starts.
var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

func readFlags(m modules, fields map[string]field) (map[string]flag, error) {
	files, err := m.parse(
		"kubernetes/cmd/kubelet/app/options/*.go", "kubernetes/pkg/kubelet/config/flags.go",
		"kubernetes/pkg/kubelet/kubeletconfig/flags.go", "component-base/logs/api/v1/options.go",
	)
	if err != nil {
		return nil, err
	}
	// In kubelet's source, c is the configuration, so c.MaxPods is the field maxPods.
	paths := map[string]string{}
	for path, each := range fields {
		paths["c."+each.goPath] = path
	}
	names := constantsOf(files)
	flags := map[string]flag{"help": {takes: "boolean"}, "version": {takes: "boolean"}}
	for _, call := range find[*ast.CallExpr](files) {
		function := types.ExprString(call.Fun)
		method, onFlagSet := strings.CutPrefix(function, "fs.")
		switch {
		case function == "register" || function == "registerDeprecated" || function == "pflagRegister":
			// These functions take over a flag of another package. Their third argument is its name.
			if name := borrowedName(call.Args[2]); name != "" {
				flags[name] = flag{takes: cmp.Or(borrowedTypes[name], "text")}
			}
		case onFlagSet && strings.Contains(method, "Var") && names.text(call.Args[1]) != "":
			if methodTypes[method] == "" {
				return nil, fmt.Errorf("add %s to methodTypes", method)
			}
			flags[names.text(call.Args[1])] = declaredFlag(method, call.Args[0], paths)
		}
	}
	// Every release has this flag. If it is missing, the patterns above no longer find the source.
	if flags["max-pods"].field != "maxPods" {
		return nil, errors.New("kubelet's flags have moved")
	}
	return flags, nil
}

// borrowedName reads "a_b", or a constant pkg.AB, as a-b.
func borrowedName(expr ast.Expr) string {
	if constant, ok := expr.(*ast.SelectorExpr); ok {
		return strings.ToLower(wordStart.ReplaceAllString(constant.Sel.Name, "$1-$2"))
	}
	return strings.ReplaceAll(literal(expr), "_", "-")
}

// declaredFlag describes a flag by the method that declares it, and the variable that it sets. paths holds the path
// of each configuration field, by the Go expression for it.
func declaredFlag(method string, target ast.Expr, paths map[string]string) flag {
	declared := flag{takes: methodTypes[method]}
	for parser, takes := range parserTypes {
		if strings.Contains(types.ExprString(target), parser) {
			declared.takes = takes
		}
	}
	for node := range ast.Preorder(target) {
		if selector, ok := node.(*ast.SelectorExpr); ok && declared.field == "" {
			declared.field = paths[types.ExprString(selector)]
		}
	}
	return declared
}

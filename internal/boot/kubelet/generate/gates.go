package main

import (
	"cmp"
	"errors"
	"go/ast"
)

// This file reads the feature gates from the Go maps that declare them, whose entries are like
//
//	NodeSwap: {Default: false, PreRelease: featuregate.Beta},

// gateState is what a release does with a feature gate.
type gateState struct{ exists, on, locked bool }

// letter returns the letter for the state in a gateHistory of package kubelet.
func (s gateState) letter() byte {
	switch {
	case !s.exists:
		return '-'
	case s.locked && s.on:
		return 'T'
	case s.locked:
		return 'F'
	case s.on:
		return 't'
	}
	return 'f'
}

// readGates reads the packages that add to kubelet's gates. Kubernetes' own goes last, because it repeats the others.
func readGates(m modules) (map[string]gateState, error) {
	files, err := m.parse(
		"client-go/features/*.go", "component-base/logs/api/v1/kube_features.go", "component-base/*/features/*.go",
		"apiserver/pkg/features/*.go", "apiserver/pkg/server/*/features/*.go", "kubernetes/pkg/features/*.go",
	)
	if err != nil {
		return nil, err
	}
	names := constantsOf(files)
	gates := map[string]gateState{}
	for _, entry := range find[*ast.KeyValueExpr](files) {
		if state := stateOf(entry.Value, names); state.exists && lastName(entry.Key) != "" {
			// The constants of a module that is not read are named as their gates are.
			gates[cmp.Or(names.text(entry.Key), lastName(entry.Key))] = state
		}
	}
	if len(gates) == 0 {
		return nil, errors.New("the feature gates have moved")
	}
	return gates, nil
}

// stateOf reads a FeatureSpec, or the last of a list of them by version.
func stateOf(expr ast.Expr, names constants) (state gateState) {
	spec, ok := expr.(*ast.CompositeLit)
	if !ok {
		return state
	}
	for _, element := range spec.Elts {
		member, ok := element.(*ast.KeyValueExpr)
		if !ok {
			state = stateOf(element, names)
			continue
		}
		isTrue := lastName(member.Value) == "true" || names.text(member.Value) == "true"
		switch lastName(member.Key) {
		case "PreRelease":
			state.exists = true
		case "Default":
			state.on = isTrue
		case "LockToDefault":
			state.locked = isTrue
		}
	}
	return state
}

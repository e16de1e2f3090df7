package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"reflect"
	"strings"
)

// This file reads the fields of kubelet's configuration file from the Go struct that declares them.

// field is a field of KubeletConfiguration.
type field struct {
	// holds is the name of a fieldType constant in package kubelet.
	holds string
	// goPath is its path in the Go struct, such as Authentication.Webhook.Enabled.
	goPath string
}

// fieldTypes holds the fieldType for each Go type. The fields of a struct from another package are not read.
var fieldTypes = map[string]string{
	"string": "textField", "bool": "boolField", "int32": "int32Field", "int64": "int64Field", "uint32": "int64Field",
	"float64": "numberField", "metav1.Duration": "durationField",
	"[]string": "textList", "map[string]string": "textTable", "map[string]bool": "boolTable",
	"map[string][]string": "anyTable", "logsapi.LoggingConfiguration": "anyTable",
	"tracingapi.TracingConfiguration": "anyTable",
}

// fieldReader collects fields by their dotted paths in the file.
type fieldReader struct {
	// declared holds the types that the source declares, by name.
	declared map[string]ast.Expr
	fields   map[string]field
}

func readFields(m modules) (map[string]field, error) {
	files, err := m.parse("kubelet/config/v1beta1/types.go")
	if err != nil {
		return nil, err
	}
	reader := fieldReader{declared: map[string]ast.Expr{}, fields: map[string]field{}}
	for _, spec := range find[*ast.TypeSpec](files) {
		reader.declared[spec.Name.Name] = spec.Type
	}
	root, ok := reader.declared["KubeletConfiguration"].(*ast.StructType)
	if !ok {
		return nil, errors.New("KubeletConfiguration has moved")
	}
	return reader.fields, reader.readStruct(root, "", "")
}

func (r fieldReader) readStruct(parent *ast.StructType, path, goPath string) error {
	for _, member := range parent.Fields.List {
		if member.Names == nil { // the embedded TypeMeta
			r.fields[path+"apiVersion"] = field{holds: "textField"}
			r.fields[path+"kind"] = field{holds: "textField"}
			continue
		}
		name, _, _ := strings.Cut(reflect.StructTag(literal(member.Tag)).Get("json"), ",")
		if err := r.readField(member.Type, path+name, goPath+member.Names[0].Name); err != nil {
			return err
		}
	}
	return nil
}

func (r fieldReader) readField(goType ast.Expr, path, goPath string) error {
	if holds, listed := fieldTypes[types.ExprString(goType)]; listed {
		r.fields[path] = field{holds, goPath}
		return nil
	}
	switch goType := goType.(type) {
	case *ast.StarExpr:
		return r.readField(goType.X, path, goPath)
	case *ast.ArrayType:
		r.fields[path] = field{"anyList", goPath}
		return nil
	case *ast.StructType:
		r.fields[path] = field{"section", goPath}
		return r.readStruct(goType, path+".", goPath+".")
	case *ast.Ident:
		if declared := r.declared[goType.Name]; declared != nil {
			return r.readField(declared, path, goPath)
		}
	}
	return fmt.Errorf("add the type of %s, %s, to fieldTypes", path, types.ExprString(goType))
}

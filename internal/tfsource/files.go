package tfsource

// This file reads files from the folder, and has Terraform's functions that do so.

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/printable"
	"eksjoin-doctor/internal/source"
)

func (s *session) listFiles(dir string, matches func(name string) bool) (names []string) {
	if s.folder == nil {
		return nil
	}
	entries, _ := fs.ReadDir(s.folder, dir) // A folder that cannot be read counts as empty.
	for _, entry := range entries {
		if !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && matches(entry.Name()) {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}

// displayPath is a path in the folder as the user would type it.
func (s *session) displayPath(name string) string { return printable.Line(path.Join(s.name, name)) }

var errOutside = errors.New("it is missing, is outside the given folder, or is not a regular file")

// open reads a file of the folder. The caller's fs.FS must refuse a path or a link that leads out of the folder.
func (s *session) open(name string) (*source.File, string, error) {
	if s.folder == nil {
		return nil, "", errOutside
	}
	if info, err := fs.Stat(s.folder, name); err != nil || !info.Mode().IsRegular() {
		return nil, "", errOutside
	}
	in, err := s.folder.Open(name)
	if err != nil {
		return nil, "", errors.New("it cannot be opened")
	}
	defer func() { _ = in.Close() }() // Nothing was written, so an error does not matter.
	raw, err := io.ReadAll(io.LimitReader(in, maxFile+1))
	s.bytesRead += len(raw)
	if len(raw) > maxFile || s.bytesRead > maxAllFiles {
		return nil, "", errors.New("it is larger than 1 MB, or all source files together are larger than 32 MB")
	}
	if err != nil {
		return nil, "", errors.New("it cannot be read")
	}
	decoded, err := intake.DecodeBytes(raw)
	file := source.NewFile(s.displayPath(name), string(decoded))
	file.Recoded = source.IsRecoded(raw, decoded)
	s.files[file.Name] = file
	return file, string(decoded), err
}

// fileNamed reads the file whose path a value holds, and returns it with its text. It reports false if the path is
// unknown, or if the file cannot be used, which it then notes for the report.
func (s *session) fileNamed(name cty.Value) (*source.File, string, bool) {
	if holdsUnknown(name) || s.folder == nil {
		return nil, "", false
	}
	within := path.Join(s.root, stringOf(name))
	if path.IsAbs(stringOf(name)) {
		s.unusableFiles[printable.Line(stringOf(name))] = errOutside
		return nil, "", false
	}
	if file := s.files[s.displayPath(within)]; file != nil {
		return file, file.Text(), true
	}
	file, text, err := s.open(within)
	if err != nil {
		s.unusableFiles[s.displayPath(within)] = err
		return nil, "", false
	}
	s.Templates = append(s.Templates, file.Name)
	return file, text, true
}

// file is Terraform's file().
func (s *session) file(arguments []cty.Value) cty.Value {
	file, text, found := s.fileNamed(arguments[0])
	if !found {
		return cty.DynamicVal
	}
	s.budget -= valueCost * strings.Count(text, "\n")
	// The string carries the place of each of its lines, so that a finding can cite the file.
	const firstLine, firstColumn, noMargin = 1, 0, 0
	return s.withTrace(trace{text: file.Block(text, firstLine, firstColumn, evidence.Raw, noMargin)})
}

func (s *session) templateFile(arguments []cty.Value) cty.Value {
	file, _, found := s.fileNamed(arguments[0])
	if !found {
		return cty.DynamicVal
	}
	return s.render(file, arguments[1])
}

// render fills in a template file with the variables in an object.
func (s *session) render(file *source.File, variables cty.Value) cty.Value {
	if s.templates[file.Name] == nil {
		text := []byte(file.Text())
		tokens, _ := hclsyntax.LexTemplate(text, file.Name, hcl.InitialPos) // The parser reports any error.
		if _, err := scanTokens(tokens); err != nil {
			s.unusableFiles[file.Name] = err
			return cty.DynamicVal
		}
		parsed, problems := hclsyntax.ParseTemplate(text, file.Name, hcl.InitialPos)
		if err := syntaxError(problems); err != nil {
			s.unusableFiles[file.Name] = err
			return cty.DynamicVal
		}
		s.templates[file.Name] = parsed
	}
	return s.evaluate(s.templates[file.Name], func(ref reference) cty.Value {
		value, problems := hcl.GetAttr(variables, ref[0], nil)
		if problems.HasErrors() {
			return cty.DynamicVal
		}
		return followPath(value, ref[1:])
	})
}

// followPath follows the rest of a reference. If an attribute is missing, it returns cty.NilVal, so that try()
// sees an error.
func followPath(value cty.Value, rest reference) cty.Value {
	for _, name := range rest {
		attribute, problems := hcl.GetAttr(value, name, nil)
		if problems.HasErrors() {
			return cty.NilVal
		}
		value = attribute
	}
	return value
}

func (s *session) fileBase64(arguments []cty.Value) cty.Value {
	return s.encode(s.file(arguments), plainBase64)
}

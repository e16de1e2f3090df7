package inputs

// This file finds the files of Terraform, eksctl and CloudFormation on disk, where several must be read together.

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/printable"
	"eksjoin-doctor/internal/source"
	"eksjoin-doctor/internal/status"
	"eksjoin-doctor/internal/tfsource"
)

// shownPath returns a path as findings and patches show it. It is relative where possible, because git apply
// refuses an absolute path.
func shownPath(name string) string {
	if here, err := os.Getwd(); err == nil && filepath.IsAbs(name) {
		if relative, err := filepath.Rel(here, name); err == nil && filepath.IsLocal(relative) {
			name = relative
		}
	}
	return printable.Line(filepath.ToSlash(filepath.Clean(name)))
}

// smallText returns the text of a regular file of at most source.MaxFile bytes. It returns "" for any other file.
func smallText(files fs.FS, name string) string {
	if info, err := fs.Stat(files, name); err != nil || !info.Mode().IsRegular() || info.Size() > source.MaxFile {
		return ""
	}
	file, err := files.Open(name)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }() // Nothing was written, so an error does not matter.
	text, _ := io.ReadAll(io.LimitReader(intake.Decode(file), source.MaxFile))
	return string(text)
}

// readTerraformFiles reads the Terraform files among the paths, and returns the other paths. The files of one
// folder are read together, as one module. A file with a syntax error is returned with the others.
func (r *reader) readTerraformFiles(paths []string) (rest []string) {
	var folders []string
	byFolder := map[string][]string{}
	for _, name := range paths {
		folder := filepath.Dir(name)
		base := filepath.Base(name)
		var text string
		if tfsource.IsModuleFile(base) || tfsource.IsValuesFile(base) {
			text = smallText(os.DirFS(folder), base)
		}
		switch info, err := os.Lstat(name); {
		case text == "" || err != nil || tfsource.Check(text) != nil:
			rest = append(rest, name)
		case tfsource.IsValuesFile(base):
			r.sources.tfvars = append(r.sources.tfvars, tfsource.Values{Name: shownPath(name), Text: text})
			r.sources.file = cmp.Or(r.sources.file, shownPath(name))
		case !info.Mode().IsRegular():
			rest = append(rest, name) // This is a link. It is followed, but its folder is not read.
		default:
			if byFolder[folder] == nil {
				folders = append(folders, folder)
			}
			byFolder[folder] = append(byFolder[folder], base)
		}
	}
	for _, folder := range folders {
		root, err := os.OpenRoot(folder)
		if err != nil {
			r.skip(shownPath(folder), cannotRead(shownPath(folder), err))
			continue
		}
		name := shownPath(filepath.Join(folder, byFolder[folder][0]))
		r.kindNames[name] = terraformKind
		module := tfsource.ReadFiles(root.FS(), shownPath(folder), byFolder[folder], r.sources.tfvars)
		r.sources.addRoot(name, module)
		_ = root.Close() // Nothing was written, so an error does not matter.
	}
	// A script that the source reads, as with templatefile, is not also user data of its own.
	return slices.DeleteFunc(rest, func(name string) bool { return r.sources.templateFiles[shownPath(name)] })
}

// sourceTree is what a folder holds that may describe node groups.
type sourceTree struct {
	// modules lists the folders that have Terraform files.
	modules []string
	// files lists the files of eksctl and CloudFormation, and Karpenter's manifests.
	files []string
	// hasSource is true if there is a file of Terraform, eksctl or CloudFormation.
	hasSource bool
	// hasLog is true if there is a node's log. The folder is then about a node, and is no repository.
	hasLog bool
}

var errTooManyFiles = errors.New("too many files")

// findSource walks a folder, and notes its source files and whether it has a node's log.
func findSource(files fs.FS) (tree sourceTree, err error) {
	count := 0
	isModule := map[string]bool{}
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isHidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		count++
		switch {
		case count > maxMembers:
			return errTooManyFiles
		case entry.IsDir() && (isHidden || entry.Name() == "node_modules"):
			return fs.SkipDir
		case entry.IsDir(), isHidden:
			return nil
		case tfsource.IsModuleFile(name):
			if dir := path.Dir(name); !isModule[dir] {
				isModule[dir] = true
				tree.modules = append(tree.modules, dir)
			}
			tree.hasSource = true
		case collectedLog.MatchString(strings.ToLower(name)), path.Dir(name) == "." && path.Ext(name) == ".log":
			tree.hasLog = true
		case lex.HasSuffix(name, ".yaml", ".yml", ".json", ".template"):
			text := smallText(files, name)
			tree.hasSource = tree.hasSource || isYAMLSource(text)
			if isYAMLSource(text) || isPlainManifest(status.Text{Body: text}) {
				tree.files = append(tree.files, name)
			}
		}
		return nil
	})
	return tree, err
}

// readSourceFolder reads a folder as a repository of source. found is false if it has no source, or has a node's
// log. A script in a repository counts as user data only if the source refers to it.
func (r *reader) readSourceFolder(folder string) (found bool, err error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return true, cannotRead(folder, err)
	}
	defer func() { _ = root.Close() }() // Nothing was written, so an error does not matter.
	name := shownPath(folder)
	tree, err := findSource(root.FS())
	switch {
	case !tree.hasSource || tree.hasLog:
		return false, nil
	case errors.Is(err, errTooManyFiles):
		problem := fmt.Sprintf("it holds more than %d files", maxMembers)
		return true, intake.CannotUse(name, problem, "Run analyze with only the folder that creates the node groups.")
	case err != nil:
		return true, cannotRead(name, err)
	}
	r.sources.file = name
	for _, read := range tfsource.ReadFolder(root.FS(), name, tree.modules, r.sources.tfvars) {
		r.sources.addRoot(name, read)
	}
	for _, each := range tree.files {
		shown := printable.Line(path.Join(name, each))
		if r.sources.templateFiles[shown] {
			continue
		}
		file, err := root.Open(each)
		if err == nil {
			r.onDisk[shown] = true
			err = r.readStream(shown, file, 0)
			_ = file.Close() // Nothing was written, so an error does not matter.
		}
		if err != nil {
			r.skip(shown, err)
		}
	}
	return true, nil
}

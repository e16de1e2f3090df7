package inputs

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

// shownPath is a path as findings and patches give it. git takes no absolute one.
func shownPath(name string) string {
	if here, err := os.Getwd(); err == nil && filepath.IsAbs(name) {
		if relative, err := filepath.Rel(here, name); err == nil && filepath.IsLocal(relative) {
			name = relative
		}
	}
	return printable.Line(filepath.ToSlash(filepath.Clean(name)))
}

// smallText reads a regular file that is no larger than source may be. It is empty for any other.
func smallText(files fs.FS, name string) string {
	if info, err := fs.Stat(files, name); err != nil || !info.Mode().IsRegular() || info.Size() > source.MaxFile {
		return ""
	}
	file, err := files.Open(name)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }() // it was only read
	text, _ := io.ReadAll(io.LimitReader(intake.Decode(file), source.MaxFile))
	return string(text)
}

// terraformFiles reads the files of Terraform's among the paths, those of one folder together, and returns the rest.
// One that is cut short is left to be read as a ticket's would be.
func (r *reader) terraformFiles(paths []string) (rest []string) {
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
			r.sources.values = append(r.sources.values, tfsource.Values{Name: shownPath(name), Text: text})
			r.sources.file = cmp.Or(r.sources.file, shownPath(name))
		case !info.Mode().IsRegular():
			rest = append(rest, name) // a link that the user names is followed, and its folder is not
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
			r.skip(shownPath(folder), unreadable(folder, err).Error())
			continue
		}
		name := shownPath(filepath.Join(folder, byFolder[folder][0]))
		r.kindNames[name] = terraformKind
		r.addTerraform(name, tfsource.ReadFiles(root.FS(), shownPath(folder), byFolder[folder], r.sources.values))
		_ = root.Close() // it was only read
	}
	return slices.DeleteFunc(rest, func(name string) bool { return r.sources.templates[shownPath(name)] })
}

// sourceTree is what a folder holds that describes node groups.
type sourceTree struct {
	// modules holds the folders with Terraform's files.
	modules, files []string
	hasSource      bool
	hasLog         bool
}

var errTooManyFiles = errors.New("too many files")

func findSource(files fs.FS) (tree sourceTree, err error) {
	count := 0
	isModule := map[string]bool{}
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isHidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		switch count++; {
		case count > maxMembers:
			return errTooManyFiles
		case entry.IsDir() && (isHidden || entry.Name() == "node_modules"):
			return fs.SkipDir
		case entry.IsDir(), isHidden:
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

// sourceFolder reads a folder that holds source, and no node's log. Its other files are those of a
// repository, and its scripts are user data only where the source says so.
func (r *reader) sourceFolder(folder string) (found bool, err error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return true, unreadable(folder, err)
	}
	defer func() { _ = root.Close() }() // it was only read
	name := shownPath(folder)
	tree, err := findSource(root.FS())
	switch {
	case !tree.hasSource || tree.hasLog:
		return false, nil
	case errors.Is(err, errTooManyFiles):
		return true, fmt.Errorf("%s holds over %d files: give the folder that makes the node groups", name, maxMembers)
	case err != nil:
		return true, unreadable(name, err)
	}
	r.sources.file = name
	for _, read := range tfsource.ReadFolder(root.FS(), name, tree.modules, r.sources.values) {
		r.addTerraform(name, read)
	}
	for _, each := range tree.files {
		shown := printable.Line(path.Join(name, each))
		if r.sources.templates[shown] {
			continue
		}
		file, err := root.Open(each)
		if err == nil {
			r.onDisk[shown] = true
			err = r.stream(shown, file, 0)
			_ = file.Close() // it was only read
		}
		if err != nil {
			r.skip(shown, err.Error())
		}
	}
	return true, nil
}

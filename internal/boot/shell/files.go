package shell

import (
	"path"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file models what a shell's commands do to files. Nothing is written to a real disk.

// fileSystem is the files that the user data has written, as one shell sees them. Any other file is unknown.
type fileSystem struct {
	disk *trace.Disk
	// dir is the working directory.
	dir string
}

// merge makes fs stand for the files on the other branch of a condition too. What differs becomes unknown.
func (fs *fileSystem) merge(other fileSystem) {
	fs.disk = fs.disk.Either(other.disk)
	if fs.dir != other.dir {
		fs.dir = trace.UnknownMarker
	}
}

func (fs *fileSystem) absolute(name string) string {
	if !strings.HasPrefix(name, "/") {
		name = strings.TrimSuffix(fs.dir, "/") + "/" + name
	}
	return path.Clean(name)
}

// read returns a file's content. That is unknown if the user data did not write the file.
func (fs *fileSystem) read(name trace.Text) trace.Text {
	if name.String() == "/dev/null" {
		return trace.Text{}
	}
	if file, isWritten := fs.disk.Get(fs.absolute(name.String())); isWritten && name.Known() {
		return file.Content
	}
	return name.AsUnknown()
}

// writeMode says what a write does with a file's old content.
type writeMode int

const (
	overwrite writeMode = iota
	appendTo
)

// write writes a file, and counts the work of that in the record.
func (fs *fileSystem) write(record *trace.Record, name, content trace.Text, mode writeMode) {
	target := fs.absolute(name.String())
	if strings.HasPrefix(target, "/dev/") {
		return
	}
	file, isWritten := fs.disk.Get(target)
	switch {
	case mode == appendTo && isWritten:
		content = record.Concat(file.Content, content)
	case mode == appendTo:
		content = record.Concat(trace.Plain(trace.UnknownMarker+"\n"), content) // the AMI may have the file
	case !isWritten:
		// A new file is not executable. But these folders hold programs of the AMI, which stay executable.
		file.NotExecutable = !lex.HasPrefix(target, "/etc/eks/", "/usr/bin/")
	}
	file.Content = content
	fs.disk = fs.disk.With(target, file)
}

// copy copies a file to a new name, or into a folder whose name ends in a slash.
func (fs *fileSystem) copy(from, to trace.Text) {
	target := to.String()
	if strings.HasSuffix(target, "/") {
		target += path.Base(from.String())
	}
	fs.disk = fs.disk.With(fs.absolute(target), trace.File{Content: fs.read(from)})
}

func (fs *fileSystem) makeAllExecutable() {
	for name, file := range fs.disk.Files() {
		if file.NotExecutable {
			fs.disk = fs.disk.With(name, trace.File{Content: file.Content})
		}
	}
}

// forget makes a file's content unknown, if the user data wrote it or if the bootstrap depends on it.
func (fs *fileSystem) forget(name trace.Text) {
	target := fs.absolute(name.String())
	file, isWritten := fs.disk.Get(target)
	if isWritten || target == BootstrapPath || lex.HasPrefix(target, "/etc/kubernetes/", "/var/lib/kubelet/") {
		file.Content = name.AsUnknown()
		fs.disk = fs.disk.With(target, file)
	}
}

// searchPath is the folders in which the shell looks for a program.
var searchPath = []string{"/usr/local/sbin/", "/usr/local/bin/", "/usr/sbin/", "/usr/bin/"}

// findProgram finds a program that the user data wrote, by its path or its name.
func (fs *fileSystem) findProgram(name string) (file trace.File, isWritten bool) {
	if strings.Contains(name, "/") {
		return fs.disk.Get(fs.absolute(name))
	}
	// A name such as curl is taken to mean the AMI's own program.
	if isUtility(name) {
		return trace.File{}, false
	}
	for _, folder := range searchPath {
		if file, isWritten := fs.disk.Get(folder + name); isWritten {
			return file, true
		}
	}
	return trace.File{}, false
}

package trace

import "slices"

// File is a file that the user data writes.
type File struct {
	Content Text
	// NotExecutable says that the file certainly lacks its execute bit.
	NotExecutable bool
}

// Disk is the files written so far, newest first. It is immutable, so the paths through a script
// share what they wrote before they parted. Nil is the empty disk.
type Disk struct {
	name    string
	file    File
	earlier *Disk
	writes  int
}

// NewDisk holds these files.
func NewDisk(files map[string]File) (d *Disk) {
	for name, file := range files {
		d = d.With(name, file)
	}
	return d
}

// Writes counts the writes, and so bounds the cost of a look-up.
func (d *Disk) Writes() int {
	if d == nil {
		return 0
	}
	return d.writes
}

// With is the disk after a write.
func (d *Disk) With(name string, file File) *Disk { return &Disk{name, file, d, d.Writes() + 1} }

// Get finds a file.
func (d *Disk) Get(name string) (File, bool) {
	for ; d != nil; d = d.earlier {
		if d.name == name {
			return d.file, true
		}
	}
	return File{}, false
}

// Files lists every file.
func (d *Disk) Files() map[string]File {
	files := make(map[string]File, min(d.Writes(), MaxRounds))
	for ; d != nil; d = d.earlier {
		if _, newer := files[d.name]; !newer {
			files[d.name] = d.file
		}
	}
	return files
}

// Named lists the files whose names pass a test, in order.
func Named(files map[string]File, test func(name string) bool) (names []string) {
	for name := range files {
		if test(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Either is a disk that is d or other. A file that only one of them has counts as written.
func (d *Disk) Either(other *Disk) *Disk {
	merged := d
	done := map[string]bool{}
	for a, b := d, other; a != b; {
		later := &a
		if b.Writes() > a.Writes() {
			later = &b
		}
		name := (*later).name
		*later = (*later).earlier
		theirs, written := other.Get(name)
		if done[name] || !written {
			continue
		}
		done[name] = true
		if mine, both := d.Get(name); both {
			theirs = File{Either(mine.Content, theirs.Content), mine.NotExecutable && theirs.NotExecutable}
		}
		merged = merged.With(name, theirs)
	}
	return merged
}

// Blur is the disk with every file unknown that differs from before, and says whether one was known
// until now. It keeps only each file's last write, so that a long loop does not slow what follows it.
func (d *Disk) Blur(before *Disk) (blurred *Disk, changed bool) {
	if d == before {
		return d, false
	}
	files := d.Files()
	earlier := before.Files()
	for name, file := range files {
		old := earlier[name].Content.String()
		if file.Content.String() != old {
			changed = changed || old != Unknown
			file.Content = file.Content.Unknown()
			files[name] = file
		}
	}
	return NewDisk(files), changed
}

package trace

import "slices"

// This file models the files that user data writes. Nothing is written to a real disk.

// File is a file that the user data writes.
type File struct {
	Content Text
	// NotExecutable says that the file certainly does not have its execute bit.
	NotExecutable bool
}

// FileNames lists the names of the files that pass a test, in order.
func FileNames(files map[string]File, test func(name string) bool) (names []string) {
	for name := range files {
		if test(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Disk is the files that have been written so far, as a linked list of writes with the newest first. It never
// changes, so the paths through a script share what they wrote before they split. A nil Disk is empty.
type Disk struct {
	name    string
	file    File
	earlier *Disk
	// writes is the length of the list.
	writes int
}

// NewDisk returns a disk that holds these files.
func NewDisk(files map[string]File) (d *Disk) {
	for name, file := range files {
		d = d.With(name, file)
	}
	return d
}

// Writes counts the writes. Finding a file takes time in proportion to it.
func (d *Disk) Writes() int {
	if d == nil {
		return 0
	}
	return d.writes
}

// With returns the disk after one more write.
func (d *Disk) With(name string, file File) *Disk {
	return &Disk{name: name, file: file, earlier: d, writes: d.Writes() + 1}
}

// Get finds a file.
func (d *Disk) Get(name string) (File, bool) {
	for write := d; write != nil; write = write.earlier {
		if write.name == name {
			return write.file, true
		}
	}
	return File{}, false
}

// Files returns every file, by its name.
func (d *Disk) Files() map[string]File {
	files := map[string]File{}
	for write := d; write != nil; write = write.earlier {
		if _, hasNewer := files[write.name]; !hasNewer {
			files[write.name] = write.file
		}
	}
	return files
}

// Either merges the disks of two branches of a condition. Where a file differs between them, the part that differs
// becomes unknown. A file that only one of them has counts as written.
func (d *Disk) Either(other *Disk) *Disk {
	merged := d
	isMerged := map[string]bool{}
	for _, name := range namesWrittenSinceSplit(d, other) {
		file, otherHas := other.Get(name)
		if isMerged[name] || !otherHas {
			continue
		}
		isMerged[name] = true
		if mine, bothHave := d.Get(name); bothHave {
			file.Content = Either(mine.Content, file.Content)
			file.NotExecutable = mine.NotExecutable && file.NotExecutable
		}
		merged = merged.With(name, file)
	}
	return merged
}

// namesWrittenSinceSplit lists the name of each write that two disks do not share.
func namesWrittenSinceSplit(a, b *Disk) (names []string) {
	for a != b {
		if b.Writes() > a.Writes() {
			names = append(names, b.name)
			b = b.earlier
		} else {
			names = append(names, a.name)
			a = a.earlier
		}
	}
	return names
}

// ForgetChanges returns the disk with each file made unknown that differs from an earlier disk. It also says whether
// any of those was known before. It keeps only the last write of each file, so that a long loop does not slow down
// what follows it.
func (d *Disk) ForgetChanges(before *Disk) (result *Disk, forgotAny bool) {
	if d == before {
		return d, false
	}
	files := d.Files()
	oldFiles := before.Files()
	for name, file := range files {
		oldContent := oldFiles[name].Content.String()
		if file.Content.String() != oldContent {
			forgotAny = forgotAny || oldContent != UnknownMarker
			file.Content = file.Content.AsUnknown()
			files[name] = file
		}
	}
	return NewDisk(files), forgotAny
}

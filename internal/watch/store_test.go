package watch

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"eksjoin-doctor/internal/bundle"
	"eksjoin-doctor/internal/evidence"
)

var (
	someCause = Cause{Rule: "disk-full", Fingerprint: "0123456789abcdef"}
	someTime  = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func someBundle(t *testing.T) []byte {
	t.Helper()
	data, err := bundle.Bytes(&evidence.Snapshot{}, "test", nil)
	check(t, err)
	return data
}

func open(t *testing.T, dir string, limit int) (s *Store, said *[]string) {
	t.Helper()
	said = new([]string)
	s, err := OpenStore(dir, int64(limit), "prod", func(message string) { *said = append(*said, message) })
	check(t, err)
	return s, said
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestOnlyTheWatchersOldestBundlesAreRemoved(t *testing.T) {
	dir := t.TempDir()
	data := someBundle(t)
	foreign := map[string][]byte{
		"ticket.zip": data, "notes.txt": make([]byte, 1<<20),
		"watch-20200101T000000Z-disk-full-0123456789abcdef.zip": []byte("someone's own"),
	}
	for name, content := range foreign {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	s, _ := open(t, dir, 2*len(data))
	var kept []bool
	var paths []string
	for i := range 4 {
		path, err := s.add(someTime.Add(time.Duration(i)*time.Second), someCause, data)
		check(t, err)
		paths = append(paths, path)
	}
	for _, path := range paths {
		kept = append(kept, exists(path))
	}
	if !slices.Equal(kept, []bool{false, false, true, true}) || s.usedBytes != int64(2*len(data)) {
		t.Errorf("kept %v, which take %d bytes", kept, s.usedBytes)
	}
	for name := range foreign {
		if !exists(filepath.Join(dir, name)) {
			t.Errorf("%s was removed", name)
		}
	}
	for _, path := range []string{paths[3], filepath.Join(dir, stateFileName)} {
		if info, err := os.Stat(path); err != nil || (info.Mode().Perm() != 0o600 && runtime.GOOS != "windows") {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	if _, err := s.add(someTime, someCause, make([]byte, 3*len(data))); err == nil || !exists(paths[2]) {
		t.Errorf("a bundle over the limit gives %v", err)
	}
}

func TestADamagedStateLosesNoBundle(t *testing.T) {
	for _, text := range []string{
		"", "{", "null", "[]", `{"formatVersion": 1}`, `{"formatVersion": 1, "scripted": {}, "alerts": [null]}`,
	} {
		dir := t.TempDir()
		s, _ := open(t, dir, 1<<20)
		path, err := s.add(someTime, someCause, someBundle(t))
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, stateFileName), []byte(text), 0o600))
		s, said := open(t, dir, 1<<20)
		if !exists(path) || s.usedBytes == 0 || len(*said) != 1 || !strings.Contains((*said)[0], "damaged") {
			t.Errorf("with %q: the bundles take %d bytes, and it said %q", text, s.usedBytes, *said)
		}
		if _, said = open(t, dir, 1<<20); len(*said) > 0 {
			t.Errorf("with %q: the next start said %q", text, *said)
		}
	}
}

func TestANewerStateIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, stateFileName), []byte(`{"formatVersion": 2, "alerts": {}}`), 0o600))
	if _, err := OpenStore(dir, 1<<20, "prod", nil); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}

func TestAFullDiskCostsNoBundleAndBoundedMemory(t *testing.T) {
	data := someBundle(t)
	s, said := open(t, t.TempDir(), 1<<30)
	old, err := s.add(someTime, someCause, data)
	check(t, err)
	s.write = func(string, []byte) error { return syscall.ENOSPC }
	for _, next := range [][]byte{data, make([]byte, maxPendingBytes)} {
		if path, err := s.add(someTime.Add(time.Hour), someCause, next); path != "" || !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("got %q, %v", path, err)
		}
	}
	say := func(message string) { *said = append(*said, message) }
	if err := s.flush(say); !errors.Is(err, syscall.ENOSPC) || len(s.pending) != 1 {
		t.Errorf("got %v, with %d held", err, len(s.pending))
	}
	s.write = bundle.WriteFile
	check(t, s.flush(say))
	if !exists(old) || s.usedBytes != int64(2*len(data)) || len(s.pending) > 0 || len(*said) != 1 {
		t.Errorf("the bundles take %d bytes, %d are held, and it said %q", s.usedBytes, len(s.pending), *said)
	}
}

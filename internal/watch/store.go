package watch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"eksjoin-doctor/internal/bundle"
)

// This file keeps the watcher's folder: its bundles, within a size limit, and its state file.

const (
	stateFileName = "watch-state.json"
	// stateVersion rises only when an older watcher would misread the file.
	stateVersion = 1
	// maxPendingBytes limits the size of the bundles that wait in memory because they could not be written.
	maxPendingBytes  = 64 << 20
	timeInNameLayout = "20060102T150405Z"
)

// bundleName matches the names that the watcher gives: "watch-TIME-RULE-FINGERPRINT.zip". They sort by age.
var bundleName = regexp.MustCompile(`^watch-\d{8}T\d{6}Z-[a-z0-9-]+-[0-9a-f]{16}\.zip$`)

// state is what the watcher remembers across a restart. It does not list the bundles, so losing it loses none
// of them.
type state struct {
	FormatVersion int `json:"formatVersion"`
	// Cluster is a digest of the account, the region and the name.
	Cluster string   `json:"cluster"`
	Alerts  []*alert `json:"alerts"`
	// Scripted holds when the node script was sent to each instance.
	Scripted map[string]time.Time `json:"scripted"`
}

// Store is the folder of bundles, and the state beside them.
type Store struct {
	dir string
	// maxBytes limits the size of the watcher's own bundles, and usedBytes is their size now.
	maxBytes  int64
	usedBytes int64
	state     state
	// savedState is what the state file holds now.
	savedState []byte
	// pending holds the bundles that could not be written yet.
	pending []pendingBundle
	// write is replaced by tests, which cannot fill a disk.
	write func(path string, data []byte) error
}

type pendingBundle struct {
	name string
	data []byte
}

// OpenStore makes the folder if there is none. The limit is on the bytes of the watcher's own bundles.
func OpenStore(dir string, limit int64, cluster string, say func(string)) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the bundle folder cannot be created: %w", err)
	}
	store := &Store{dir: dir, maxBytes: limit, write: bundle.WriteFile}
	if err := store.load(digest(cluster), say); err != nil {
		return nil, err
	}
	// A full disk may get better, but a folder that is not writable is a mistake that the user must fix now.
	if err := store.flush(say); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil, fmt.Errorf("the bundle folder %s cannot be written: %w", dir, err)
	}
	return store, store.makeRoom(keepNone)
}

func (s *Store) load(cluster string, say func(string)) error {
	s.state = state{FormatVersion: stateVersion, Cluster: cluster, Scripted: map[string]time.Time{}}
	path := filepath.Join(s.dir, stateFileName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("the watcher's state cannot be read: %w", err)
	}
	var saved state
	err = json.Unmarshal(text, &saved)
	isPartial := func(a *alert) bool { return a == nil || a.Instances == nil }
	isDamaged := err != nil || saved.FormatVersion < 1 || saved.Scripted == nil ||
		slices.ContainsFunc(saved.Alerts, isPartial)
	switch {
	case saved.FormatVersion > stateVersion:
		return fmt.Errorf("%s is from a newer eksjoin-doctor: upgrade this one, or pass another --bundle-dir", path)
	case isDamaged:
		say(path + " is damaged, so a new one is started. " +
			"The bundles are kept, and faults that still exist are reported again.")
	case saved.Cluster != cluster:
		return fmt.Errorf("%s holds the alerts of another cluster: give each cluster its own --bundle-dir", s.dir)
	default:
		s.state = saved
	}
	return nil
}

// add saves a bundle and returns its path. If the bundle cannot be written now, it stays in memory until
// flush can write it.
func (s *Store) add(at time.Time, cause Cause, data []byte) (path string, err error) {
	if int64(len(data)) > s.maxBytes {
		return "", fmt.Errorf("it has %d bytes, which is more than --max-size", len(data))
	}
	name := fmt.Sprintf("watch-%s-%s-%s.zip", at.UTC().Format(timeInNameLayout), cause.Rule, cause.Fingerprint)
	added := pendingBundle{name: name, data: data}
	err = s.save(added)
	if err == nil {
		return filepath.Join(s.dir, added.name), nil
	}
	size := len(data)
	for _, waiting := range s.pending {
		size += len(waiting.data)
	}
	if size > maxPendingBytes {
		return "", fmt.Errorf("%w, and too many bundles are already waiting in memory", err)
	}
	s.pending = append(s.pending, added)
	return "", fmt.Errorf("%w, so it is kept in memory until it can be written", err)
}

func (s *Store) save(pending pendingBundle) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	// Old bundles are removed only after the new one is written, so that a failing disk does not cost us both.
	if err := s.write(filepath.Join(s.dir, pending.name), pending.data); err != nil {
		return err
	}
	return s.makeRoom(keepTheNewOne)
}

// How many of the newest bundles makeRoom keeps, even if they are over the limit.
const (
	keepNone      = 0
	keepTheNewOne = 1
)

// makeRoom removes the oldest of the watcher's own bundles until the rest fit the limit. It always keeps the
// newest keepNewest. A file that the user has renamed or changed is not the watcher's own.
func (s *Store) makeRoom(keepNewest int) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	var bundles []fs.FileInfo
	s.usedBytes = 0
	for _, entry := range entries {
		if !bundleName.MatchString(entry.Name()) || !bundle.IsUntouched(filepath.Join(s.dir, entry.Name())) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			bundles = append(bundles, info)
			s.usedBytes += info.Size()
		}
	}
	slices.SortStableFunc(bundles, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for s.usedBytes > s.maxBytes && len(bundles) > keepNewest {
		oldest := bundles[0]
		bundles = bundles[1:]
		err := os.Remove(filepath.Join(s.dir, oldest.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.usedBytes -= oldest.Size()
	}
	return nil
}

// flush writes the pending bundles, and the state if it has changed.
func (s *Store) flush(say func(string)) error {
	var failure error
	var stillPending []pendingBundle
	for _, waiting := range s.pending {
		if err := s.save(waiting); err != nil {
			failure = cmp.Or(failure, err)
			stillPending = append(stillPending, waiting)
			continue
		}
		say("Saved " + filepath.Join(s.dir, waiting.name) + ", which had been kept in memory.")
	}
	s.pending = stillPending
	return cmp.Or(failure, s.saveState())
}

func (s *Store) saveState() error {
	text, err := json.Marshal(s.state)
	if err != nil || bytes.Equal(text, s.savedState) {
		return err
	}
	if err := s.write(filepath.Join(s.dir, stateFileName), text); err != nil {
		return err
	}
	s.savedState = text
	return nil
}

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

const (
	stateName = "watch-state.json"
	// stateVersion rises only when an older watcher would misread the file.
	stateVersion = 1
	// maxHeld bounds the bytes of bundles that wait in memory for room on the disk.
	maxHeld    = 64 << 20
	nameLayout = "20060102T150405Z"
)

// bundleName matches the names that the watcher gives. They sort by age.
var bundleName = regexp.MustCompile(`^watch-\d{8}T\d{6}Z-[a-z0-9-]+-[0-9a-f]{16}\.zip$`)

// state is what outlives a restart. The bundles are not in it, so losing it loses none.
type state struct {
	FormatVersion int `json:"formatVersion"`
	// Cluster is a digest of the account, the region and the name.
	Cluster string   `json:"cluster"`
	Alerts  []*alert `json:"alerts"`
	// Scripted holds when the node script was sent to each instance.
	Scripted map[string]time.Time `json:"scripted"`
}

// alert is a fault that has not recovered.
type alert struct {
	GroupKey string `json:"groupKey"`
	// Group is masked.
	Group       string `json:"group"`
	Rule        string `json:"rule"`
	Fingerprint string `json:"fingerprint"`
	// Instances holds those that fail now.
	Instances map[string]bool `json:"instances"`
	Outlines  []string        `json:"outlines,omitempty"`
	OfLaunch  bool            `json:"ofLaunch,omitempty"`
	// Silent marks a suppressed fault, which is followed so that it is not diagnosed again and again.
	Silent bool `json:"silent,omitempty"`
	// LastFailure is the time after which an instance must launch to show that the fault is over, and
	// Witness one that has shown it.
	LastFailure time.Time `json:"lastFailure"`
	Witness     string    `json:"witness,omitempty"`
	QuietSince  time.Time `json:"quietSince,omitzero"`
}

func (a *alert) cause() Cause { return Cause{Rule: a.Rule, Fingerprint: a.Fingerprint} }

// Store is the folder of bundles, and the state beside them.
type Store struct {
	dir         string
	limit, used int64
	state       state
	// saved is the state file's content.
	saved []byte
	held  []heldBundle
	// write is replaced by tests, which cannot fill a disk.
	write func(path string, data []byte) error
}

type heldBundle struct {
	name string
	data []byte
}

// OpenStore makes the folder if there is none. The limit is on the bytes of the watcher's own bundles.
func OpenStore(dir string, limit int64, cluster string, say func(string)) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the bundle folder cannot be made: %w", err)
	}
	s := &Store{dir: dir, limit: limit, write: bundle.WriteFile}
	if err := s.load(digest(cluster), say); err != nil {
		return nil, err
	}
	// A full disk is survived, but a folder that will never take a file is a mistake to fix now.
	if err := s.flush(say); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil, fmt.Errorf("the bundle folder %s cannot be written: %w", dir, err)
	}
	return s, s.makeRoom(0)
}

func (s *Store) load(cluster string, say func(string)) error {
	s.state = state{FormatVersion: stateVersion, Cluster: cluster, Scripted: map[string]time.Time{}}
	path := filepath.Join(s.dir, stateName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("the watcher's state cannot be read: %w", err)
	}
	var read state
	err = json.Unmarshal(text, &read)
	isPartial := func(a *alert) bool { return a == nil || a.Instances == nil }
	switch {
	case read.FormatVersion > stateVersion:
		return fmt.Errorf("%s is from a newer eksjoin-doctor: upgrade this one, or pass another --bundle-dir", path)
	case err != nil, read.FormatVersion < 1, read.Scripted == nil, slices.ContainsFunc(read.Alerts, isPartial):
		say(path + " is damaged, and is made anew. The bundles are kept, and standing faults are reported again.")
	case read.Cluster != cluster:
		return fmt.Errorf("%s holds the alerts of another cluster: give each cluster its own --bundle-dir", s.dir)
	default:
		s.state = read
	}
	return nil
}

// add saves a bundle and returns its path. Where the disk does not take it now, it is held for flush.
func (s *Store) add(at time.Time, cause Cause, data []byte) (path string, err error) {
	if int64(len(data)) > s.limit {
		return "", fmt.Errorf("it has %d bytes, which is more than --max-size", len(data))
	}
	added := heldBundle{fmt.Sprintf("watch-%s-%s-%s.zip", at.UTC().Format(nameLayout), cause.Rule, cause.Fingerprint),
		data}
	if err = s.save(added); err == nil {
		return filepath.Join(s.dir, added.name), nil
	}
	size := len(data)
	for _, held := range s.held {
		size += len(held.data)
	}
	if size > maxHeld {
		return "", fmt.Errorf("%w, and too many bundles wait in memory", err)
	}
	s.held = append(s.held, added)
	return "", fmt.Errorf("%w, so it waits in memory", err)
}

func (s *Store) save(b heldBundle) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	// Room is made once the new bundle is safe, so that a failing disk costs no old one.
	if err := s.write(filepath.Join(s.dir, b.name), b.data); err != nil {
		return err
	}
	return s.makeRoom(1)
}

// makeRoom removes the oldest of the watcher's own bundles until they fit the limit, but never the newest few.
func (s *Store) makeRoom(spared int) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	var own []fs.FileInfo
	s.used = 0
	for _, entry := range entries {
		if !bundleName.MatchString(entry.Name()) || !bundle.IsUntouched(filepath.Join(s.dir, entry.Name())) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			own = append(own, info)
			s.used += info.Size()
		}
	}
	slices.SortStableFunc(own, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for ; s.used > s.limit && len(own) > spared; own = own[1:] {
		if err := os.Remove(filepath.Join(s.dir, own[0].Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.used -= own[0].Size()
	}
	return nil
}

// flush saves the bundles that are held, and the state if it has changed.
func (s *Store) flush(say func(string)) error {
	var failure error
	s.held = slices.DeleteFunc(s.held, func(b heldBundle) bool {
		err := s.save(b)
		if err == nil {
			say("Saved " + filepath.Join(s.dir, b.name) + ", which waited in memory.")
		}
		failure = cmp.Or(failure, err)
		return err == nil
	})
	text, err := json.Marshal(s.state)
	if err == nil && !bytes.Equal(text, s.saved) {
		if err = s.write(filepath.Join(s.dir, stateName), text); err == nil {
			s.saved = text
		}
	}
	return cmp.Or(failure, err)
}

package bundle_test

import (
	"archive/zip"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"eksjoin-doctor/internal/bundle"
	"eksjoin-doctor/internal/evidence"
)

// fill gives every field a value of its own.
func fill(v reflect.Value, n *int) {
	*n++
	switch field := v.Addr().Interface().(type) {
	case *time.Time:
		*field = time.Date(2025, 6, 3, 0, 0, *n, 0, time.UTC)
		return
	case *netip.Addr:
		*field = netip.AddrFrom4([4]byte{10, 0, 0, byte(*n)})
		return
	case *netip.Prefix:
		*field = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(*n), 0, 0}), 16)
		return
	case *map[string]evidence.VPC:
		*field = map[string]evidence.VPC{"vpc": {ID: fmt.Sprint("vpc-", *n)}} // a VPC holds VPCs, without end
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(fmt.Sprint("text-", *n))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int32, reflect.Int64:
		v.SetInt(int64(*n))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), n)
	case reflect.Map:
		key := reflect.New(v.Type().Key()).Elem()
		element := reflect.New(v.Type().Elem()).Elem()
		fill(key, n)
		fill(element, n)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, element)
	case reflect.Struct:
		for i := range v.NumField() {
			// Lines of source are never saved.
			if v.Type().Field(i).Tag.Get("json") != "-" {
				fill(v.Field(i), n)
			}
		}
	default:
		panic("no value for a " + v.Type().String())
	}
}

func fullSnapshot() *evidence.Snapshot {
	var snapshot evidence.Snapshot
	fill(reflect.ValueOf(&snapshot).Elem(), new(int))
	return &snapshot
}

func write(t testing.TB, snapshot *evidence.Snapshot) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ticket.zip")
	if err := bundle.Write(t.Context(), path, snapshot, "1.0.0", map[string][]byte{"report.md": []byte("# Report\n")}); err != nil {
		t.Fatal(err)
	}
	return path
}

func unpack(t testing.TB, path string) fstest.MapFS {
	t.Helper()
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = archive.Close() }()
	files := fstest.MapFS{}
	for _, member := range archive.File {
		data, err := fs.ReadFile(archive, member.Name)
		if err != nil {
			t.Fatal(err)
		}
		files[member.Name] = &fstest.MapFile{Data: data}
	}
	return files
}

func TestEveryFieldComesBack(t *testing.T) {
	want := fullSnapshot()
	// Known to be absent is not unknown.
	want.Clusters[0].Entries["none"] = nil
	want.Clusters[0].Groups[0].Instances.Value[0].Node = evidence.Known[*evidence.Node](nil)
	path := write(t, want)
	got, err := bundle.Read(unpack(t, path))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
		t.Error(diff)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v, %v", info.Mode(), err)
	}
}

// The file is never made again. If this fails, a field was renamed or removed, and bundles that
// people have saved would lose it.
func TestVersion1OpensWhole(t *testing.T) {
	files := unpack(t, filepath.Join("testdata", "version-1.zip"))
	snapshot, err := bundle.Read(files)
	if err != nil {
		t.Fatal(err)
	}
	again, err := json.Marshal(snapshot)
	if err != nil {
		t.Fatal(err)
	}
	var stored, read map[string]any
	if json.Unmarshal(files["snapshot.json"].Data, &stored) != nil || json.Unmarshal(again, &read) != nil {
		t.Fatal("the snapshot is not JSON")
	}
	newFields := cmpopts.IgnoreMapEntries(func(_ string, value any) bool {
		return value == nil || value == false || value == "" || value == 0.0
	})
	if diff := cmp.Diff(stored, read, newFields); diff != "" {
		t.Error(diff)
	}
}

func TestPlainFiles(t *testing.T) {
	log := evidence.Log{
		Source: "/var/log/messages on i-1",
		Total:  9,
		Lines:  []evidence.Line{{Number: 1, Text: "a"}, {Number: 5, Text: "b"}},
	}
	files := unpack(t, write(t, &evidence.Snapshot{Clusters: []evidence.Cluster{{
		Name: "../..",
		Groups: []evidence.Group{{
			Name:         "/etc/\x1b[2J$(x)",
			UserTemplate: &evidence.Template{UserData: evidence.Known(evidence.Document{Text: "#!/bin/sh\r\n"})},
			Instances: evidence.Known([]evidence.Instance{{
				ID:   "i-1",
				Logs: []evidence.Log{log, {Source: `..\MESSAGES`}, {Source: "nul"}},
			}}),
		}},
	}}}))
	got := map[string]string{}
	for name, file := range files {
		if strings.HasPrefix(name, "evidence/") {
			got[name] = string(file.Data)
		}
	}
	want := map[string]string{
		"evidence/_/etc-2J-x/user-data.txt":      "#!/bin/sh\r\n",
		"evidence/_/etc-2J-x/i-1/messages.log":   "a\n[lines 2 to 4 left out]\nb\n[lines 6 to 9 left out]\n",
		"evidence/_/etc-2J-x/i-1/MESSAGES~2.log": "",
		"evidence/_/etc-2J-x/i-1/_nul.log":       "",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDamageIsNamed(t *testing.T) {
	replace := func(name, old, changed string) func(fstest.MapFS) {
		return func(files fstest.MapFS) {
			files[name].Data = []byte(strings.Replace(string(files[name].Data), old, changed, 1))
		}
	}
	for want, damage := range map[string]func(fstest.MapFS){
		`"snapshot.json" has the wrong checksum`: replace("snapshot.json", "text", "next"),
		`"report.md" has the wrong checksum`:     replace("report.md", "\n", "\nmore"),
		"newer format 2":                         replace("manifest.json", `"formatVersion": 1`, `"formatVersion": 2`),
		"manifest cannot be read":                replace("manifest.json", "{", ""),
		"more than 256 MB":                       replace("manifest.json", `"size": `, `"size": 99999999999`),
		`"report.md" is missing`:                 func(files fstest.MapFS) { delete(files, "report.md") },
	} {
		files := unpack(t, write(t, fullSnapshot()))
		damage(files)
		if _, err := bundle.Read(files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFailedWriteHarmsNothing(t *testing.T) {
	path := write(t, fullSnapshot())
	before, _ := os.ReadFile(path)
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	if err := bundle.Write(interrupted, path, &evidence.Snapshot{}, "1.0.0", nil); err == nil {
		t.Error("there is no error")
	}
	after, _ := os.ReadFile(path)
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) != 1 || !slices.Equal(before, after) {
		t.Errorf("the earlier bundle changed, or the folder holds more: %v", left)
	}
}

func FuzzManifest(f *testing.F) {
	files := unpack(f, write(f, &evidence.Snapshot{}))
	f.Add(files["manifest.json"].Data)
	f.Fuzz(func(t *testing.T, manifest []byte) {
		files["manifest.json"].Data = manifest
		if snapshot, err := bundle.Read(files); (snapshot == nil) == (err == nil) {
			t.Errorf("got %v and %v", snapshot, err)
		}
	})
}

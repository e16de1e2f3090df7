package bundle

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// This file writes a bundle's zip file.

// pack writes the reports, plain text copies of the user data and the logs, the snapshot, and last the manifest,
// which lists the others. reports holds the content of each report by its file name.
func pack(
	ctx context.Context, w io.Writer, snapshot *evidence.Snapshot, toolVersion string, reports map[string][]byte,
) error {
	index := newManifest(snapshot, toolVersion)
	archive := zip.NewWriter(w)
	add := func(entry file) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		header := &zip.FileHeader{Name: entry.name, Method: zip.Deflate, Modified: index.CreatedAt}
		header.SetMode(0o600)
		out, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		sum := sha256.Sum256(entry.data)
		index.Members = append(index.Members, member{
			Name:   entry.name,
			Source: entry.source,
			Size:   int64(len(entry.data)),
			SHA256: hex.EncodeToString(sum[:]),
		})
		_, err = out.Write(entry.data)
		return err
	}
	addJSON := func(name string, value any) error {
		data, err := json.MarshalIndent(value, "", " ")
		if err != nil {
			return err
		}
		if len(data) > maxMember {
			return fmt.Errorf("the evidence is over %d MB: diagnose one group at a time", maxMember>>20)
		}
		return add(file{name: name, data: append(data, '\n')})
	}

	for _, name := range slices.Sorted(maps.Keys(reports)) {
		if err := add(file{name: safeName(name), data: reports[name]}); err != nil {
			return err
		}
	}
	for entry := range plainFiles(snapshot) {
		if err := add(entry); err != nil {
			return err
		}
	}
	if err := addJSON(snapshotName, snapshot); err != nil {
		return err
	}
	if err := addJSON(manifestName, index); err != nil {
		return err
	}
	return errors.Join(archive.Close(), ctx.Err())
}

// newManifest returns a manifest without its members. Its lists are never nil, so that JSON has [] and not null.
func newManifest(snapshot *evidence.Snapshot, toolVersion string) manifest {
	index := manifest{
		Format:        formatName,
		FormatVersion: formatVersion,
		ToolVersion:   toolVersion,
		CreatedAt:     time.Now().UTC().Truncate(time.Second),
		Purpose:       snapshot.Purpose,
		Targets:       []target{},
		Gaps:          append([]evidence.Gap{}, snapshot.Gaps...),
		Redactions:    append([]evidence.Redaction{}, snapshot.Redactions...),
	}
	for _, cluster := range snapshot.Clusters {
		index.Gaps = append(index.Gaps, cluster.Gaps...)
		for _, group := range cluster.Groups {
			index.Targets = append(index.Targets, target{
				Account: cluster.Account,
				Region:  cluster.Region,
				Cluster: cluster.Name,
				Group:   group.Name,
			})
			index.Gaps = append(index.Gaps, group.Gaps...)
		}
	}
	return index
}

// Bytes returns what Write would save, for a caller that may have to wait for room on the disk.
func Bytes(snapshot *evidence.Snapshot, toolVersion string, reports map[string][]byte) ([]byte, error) {
	var packed bytes.Buffer
	err := pack(context.Background(), &packed, snapshot, toolVersion, reports)
	return packed.Bytes(), err
}

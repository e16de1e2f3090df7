package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/intake"
)

// largestReport is many times that of an audit of 10,000 groups.
const largestReport = 512 << 20

// Read reads a report that was written as JSON.
func Read(r io.Reader) (*analyzers.Report, error) {
	limited := &io.LimitedReader{R: r, N: largestReport}
	decoder := json.NewDecoder(intake.Decode(limited)) // a shell on Windows may have saved it as UTF-16
	var read analyzers.Report
	switch err := decoder.Decode(&read); {
	case limited.N == 0:
		return nil, fmt.Errorf("it is over the limit of %d MiB", largestReport>>20)
	case read.SchemaVersion > analyzers.SchemaVersion:
		return nil, fmt.Errorf("it has schema version %d, from a newer eksjoin-doctor: upgrade this one",
			read.SchemaVersion)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("it is empty or cut short: run the command that wrote it again")
	case err != nil:
		return nil, fmt.Errorf("it is not a report written with -o json: %w", err)
	case read.SchemaVersion < 1 || read.Findings == nil:
		return nil, errors.New("it is JSON, but not a report written with -o json")
	case decoder.More():
		return nil, errors.New("there is more text after the report: keep only one report in a file")
	}
	return &read, nil
}

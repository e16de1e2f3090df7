package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/anonymize"
	"eksjoin-doctor/internal/bundle"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/report"
)

// This file carries out --redact, --anonymize, --omit and --bundle. A snapshot is the evidence that was collected,
// and a bundle is a zip file with that and the report. Known kinds of secret were masked as the evidence was read.

// sharing holds the flags that say what may leave this machine, and in which file.
type sharing struct {
	bundle    string
	redact    []string
	omit      []string
	anonymize bool

	// patterns holds the expressions of --redact, once check has compiled them.
	patterns []*regexp.Regexp
	// cutShort says that a signal or the timeout ended the collecting.
	cutShort bool
}

func (s *sharing) addRedactFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&s.redact, "redact", nil, "also mask what this `REGEX` matches (repeatable)")
}

func (s *sharing) addFlags(cmd *cobra.Command) {
	s.addRedactFlag(cmd)
	cmd.Flags().StringVar(&s.bundle, "bundle", "", "also save the evidence and the report to `FILE.zip`")
	cmd.Flags().StringSliceVar(&s.omit, "omit", nil,
		"leave these out of the report and the bundle, and all quotes of them: userdata, logs")
	cmd.Flags().BoolVar(&s.anonymize, "anonymize", false,
		"replace IDs, names, hosts, public addresses and the CA with stand-ins")
	choices := []string{"userdata", "logs", "userdata,logs"}
	complete(cmd, "omit", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// check refuses bad flags before any slow work.
func (s *sharing) check() error {
	for _, expression := range s.redact {
		pattern, err := regexp.Compile(expression)
		if err != nil {
			return fmt.Errorf("--redact takes a Go regular expression: %w", err)
		}
		if pattern.MatchString("") {
			return fmt.Errorf("--redact %q matches empty text, so it would match everywhere: "+
				"make it match at least one character",
				expression)
		}
		s.patterns = append(s.patterns, pattern)
	}
	for i, word := range s.omit {
		s.omit[i] = strings.ToLower(strings.TrimSpace(word))
		if s.omit[i] != "userdata" && s.omit[i] != "logs" {
			return fmt.Errorf("--omit takes userdata, logs or both, not %q", word)
		}
	}
	if s.bundle == "" {
		return nil
	}
	// The name keeps a slip such as "--bundle node.log" from replacing an input.
	if !strings.EqualFold(filepath.Ext(s.bundle), ".zip") {
		return fmt.Errorf("--bundle takes the name of a zip file to write, such as ticket.zip, not %q", s.bundle)
	}
	if folder, err := os.Stat(filepath.Dir(s.bundle)); err != nil || !folder.IsDir() {
		return fmt.Errorf("the bundle's folder %s does not exist: create it, or choose another", filepath.Dir(s.bundle))
	}
	return nil
}

// conclude analyzes the snapshot, saves the bundle and prints the report.
func (s *sharing) conclude(cmd *cobra.Command, snapshot *evidence.Snapshot, out *output) error {
	if s.bundle != "" {
		release := finishDespiteSignals()
		defer release()
	}
	r := s.analyze(cmd, snapshot)
	if userData, logs := s.omits(); userData || logs {
		intake.Omit(snapshot, userData, logs)
	}
	saveErr := s.save(cmd, snapshot, r)
	// A bundle that cannot be saved must not cost the user the report.
	status := out.write(cmd, r)
	if saveErr != nil {
		return saveErr
	}
	return status
}

func (s *sharing) omits() (userData, logs bool) {
	return slices.Contains(s.omit, "userdata"), slices.Contains(s.omit, "logs")
}

// analyze returns the report that may be shown, and masks the snapshot so that it may be saved. The rules
// see the evidence before --redact masks it, so no pattern can change a finding.
func (s *sharing) analyze(cmd *cobra.Command, snapshot *evidence.Snapshot) *analyzers.Report {
	var r *analyzers.Report
	var patterns *redact.Patterns
	if len(s.patterns) > 0 {
		patterns = redact.NewPatterns(s.patterns)
		r = analyzers.Analyze(snapshot)
		s.applyPatterns(cmd, snapshot, patterns, r)
	}
	// With --anonymize the report must come from the stand-ins, so that it matches the bundle.
	if s.anonymize {
		anonymize.Apply(snapshot)
	}
	if s.anonymize || r == nil {
		r = analyzers.Analyze(snapshot)
	}
	if userData, logs := s.omits(); userData || logs {
		r.Omit(userData, logs)
	}
	if patterns != nil && !s.anonymize {
		maskReport(r, patterns)
	}
	return r
}

// applyPatterns masks what --redact matches in a snapshot that is saved or anonymized. It warns if the
// masked evidence would give other findings than the real evidence did.
func (s *sharing) applyPatterns(
	cmd *cobra.Command, snapshot *evidence.Snapshot, patterns *redact.Patterns, unmasked *analyzers.Report,
) {
	if s.bundle == "" && !s.anonymize {
		// Only the report is masked. It may quote a value without the text that a pattern finds it by.
		anonymize.Learn(snapshot, patterns)
		return
	}
	anonymize.Hide(snapshot, patterns)
	if !sameFindings(unmasked, analyzers.Analyze(snapshot)) {
		progress(cmd)("--redact masks text that the rules read, so the masked evidence gives different findings " +
			"from the real evidence. Use a narrower pattern.")
	}
}

func sameFindings(a, b *analyzers.Report) bool {
	return slices.EqualFunc(a.Findings, b.Findings, func(x, y analyzers.Finding) bool {
		return x.Rule == y.Rule && x.Severity == y.Severity
	})
}

// progress returns a function that tells the user of each step of the collecting. It masks what the report would.
func (s *sharing) progress(cmd *cobra.Command) func(string) {
	say := progress(cmd)
	return func(message string) {
		if len(s.patterns) > 0 {
			message = redact.NewPatterns(s.patterns).Mask(message)
		}
		if s.anonymize {
			message = anonymize.MaskProgress(message)
		}
		say(message)
	}
}

func (s *sharing) save(cmd *cobra.Command, snapshot *evidence.Snapshot, r *analyzers.Report) error {
	if s.bundle == "" {
		return nil
	}
	reports, err := reportFiles(r)
	if err != nil {
		return err
	}
	// why is set if the bundle gets another name, so that it does not replace a file.
	path, why := bundle.ChoosePath(s.bundle, !s.cutShort)
	if err := bundle.Write(cmd.Context(), path, snapshot, toolVersion(), reports); err != nil {
		return err
	}
	if why != "" {
		why = ", because " + why
	}
	progress(cmd)("Saved the evidence and the report to " + path + why + ".")
	return nil
}

// reportFiles returns the reports that a bundle holds, by their names.
func reportFiles(r *analyzers.Report) (map[string][]byte, error) {
	reports := map[string][]byte{}
	for name, format := range map[string]string{"report.md": "markdown", "report.html": "html", "report.json": "json"} {
		var written bytes.Buffer
		if err := report.Write(&written, r, report.Options{Format: format, Version: toolVersion()}); err != nil {
			return nil, err
		}
		reports[name] = written.Bytes()
	}
	return reports, nil
}

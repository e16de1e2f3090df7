package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/fatih/color"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/config"
	"eksjoin-doctor/internal/printable"
	"eksjoin-doctor/report"
)

// output holds the flags of every command that prints a report.
type output struct {
	format       string
	failOn       string
	verbose      bool
	showPlan     bool
	baselineFile string
	configFile   string

	// These hold what the two files say, once load has read them. Each is nil without its flag.
	baseline *analyzers.Report
	config   *config.Config
}

func (o *output) addFlags(cmd *cobra.Command) {
	o.format = "text"
	o.failOn = "error"
	addChoice(cmd, &o.format, "output", "o", "format", report.Formats()...)
	addChoice(cmd, &o.failOn, "fail-on", "", "lowest severity that gives exit status 1", "error", "warning")
	cmd.Flags().BoolVarP(&o.verbose, "verbose", "v", false,
		"also show consequences in full, network paths and every check")
}

// addScheduleFlags adds the flags for runs that repeat: a baseline, and suppressions.
func (o *output) addScheduleFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.baselineFile, "baseline", "",
		"earlier JSON report `FILE` to compare with; only new findings fail")
	cmd.Flags().StringVar(&o.configFile, "config", "", "YAML `FILE` of suppressions")
}

// load reads the files that the flags name, before any slow work.
func (o *output) load(cmd *cobra.Command) (err error) {
	if o.baselineFile != "" {
		if o.baseline, err = readReport(cmd, o.baselineFile); err != nil {
			return fmt.Errorf("the baseline: %w", err)
		}
	}
	if o.configFile == "" {
		return nil
	}
	if o.config, err = config.Load(o.configFile, ruleIDs()); err != nil {
		return err
	}
	for _, s := range o.config.Suppressions {
		if s.Expired(time.Now()) {
			what := cmp.Or(s.Rule, s.Fingerprint)
			progress(cmd)(fmt.Sprintf("The suppression of %s expired on %s, so it is ignored.", what, s.Expires))
		}
	}
	return nil
}

// readReport reads a JSON report from a file. The name "-" is standard input.
func readReport(cmd *cobra.Command, name string) (*analyzers.Report, error) {
	source := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close() //nolint:errcheck // it was only read
		source = file
	}
	read, err := report.Read(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return read, nil
}

// subjectOf holds the parts of a finding that a suppression can match.
func subjectOf(f analyzers.Finding) config.Subject {
	return config.Subject{
		Rule:        f.Rule,
		Fingerprint: f.Fingerprint,
		Account:     f.Account,
		Region:      f.Region,
		Cluster:     f.Cluster,
		Group:       f.Group,
	}
}

// write prints the report, and returns its exit status as an error.
func (o *output) write(cmd *cobra.Command, r *analyzers.Report) error {
	if o.config != nil {
		r.Suppress(func(f analyzers.Finding) string { return o.config.Reason(subjectOf(f), time.Now()) })
	}
	if o.baseline != nil {
		r.Compare(o.baseline)
	}
	if !o.showPlan {
		for i := range r.Groups {
			r.Groups[i].Plan = nil
		}
	}
	hasPatch := slices.ContainsFunc(r.Findings, func(f analyzers.Finding) bool { return f.Patch != "" })
	if o.format == "patch" && !hasPatch {
		progress(cmd)("No finding has a patch.")
	}
	options := layoutFor(cmd.OutOrStdout(), o.format)
	options.Verbose = o.verbose
	if err := report.Write(cmd.OutOrStdout(), r, options); err != nil {
		return fmt.Errorf("writing the report: %w", err)
	}
	return o.status(r)
}

// status returns the report's exit status as an error, or nil for 0.
func (o *output) status(r *analyzers.Report) error {
	fails := func(f analyzers.Finding) bool {
		isSevere := f.Severity == analyzers.Error || string(f.Severity) == o.failOn
		isInBaseline := f.Baseline == "standing"
		return isSevere && !isInBaseline
	}
	switch {
	case slices.ContainsFunc(r.Findings, fails):
		return exitFindings
	case isInconclusive(r):
		return exitInconclusive
	}
	return nil
}

// isInconclusive says whether the run left something open. Against a baseline the verdict does not tell,
// because a missing node that the baseline has already must not fail the run.
func isInconclusive(r *analyzers.Report) bool {
	if !r.Compared {
		return r.Verdict == analyzers.Inconclusive
	}
	return slices.ContainsFunc(r.Gaps, func(gap analyzers.Gap) bool { return gap.Essential }) ||
		slices.ContainsFunc(r.Groups, func(group analyzers.Group) bool { return len(group.Unproven) > 0 })
}

// layoutFor fits a report to the terminal, where it goes to one.
func layoutFor(w io.Writer, format string) report.Options {
	options := report.Options{Format: format, Version: toolVersion()}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		options.Width, _, _ = term.GetSize(int(file.Fd()))
		options.Width = cmp.Or(options.Width, 80)
		options.Color = !color.NoColor
	} else if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && format == "text" {
		options.Width = columns
	}
	return options
}

// progress returns a function that any goroutine may call to tell the user of a step.
func progress(cmd *cobra.Command) func(string) {
	var lock sync.Mutex
	return func(message string) {
		lock.Lock()
		defer lock.Unlock()
		fmt.Fprintln(cmd.ErrOrStderr(), printable.Line(message))
	}
}

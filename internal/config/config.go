// Package config reads the configuration file, which holds suppressions.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"eksjoin-doctor/internal/intake"
)

const (
	version      = 1
	maxFileBytes = 1 << 20
)

// Config is the file's content.
type Config struct {
	Version      int           `yaml:"version"`
	Suppressions []Suppression `yaml:"suppressions"`
}

// Subject identifies a finding. In a suppression, each field is a glob, and an empty field matches everything.
type Subject struct {
	Rule        string `yaml:"rule"`
	Fingerprint string `yaml:"fingerprint"`
	Account     string `yaml:"account"`
	Region      string `yaml:"region"`
	Cluster     string `yaml:"cluster"`
	Group       string `yaml:"group"`
}

// Suppression hides the findings that match its subject, until it expires.
type Suppression struct {
	Subject `yaml:",inline"`
	Reason  string `yaml:"reason"`
	// Expires is the last day, in UTC, on which it holds.
	Expires string `yaml:"expires"`
}

// Load reads and checks the file. The rules are the IDs of all rules, and each suppression must match one of them.
func Load(name string, rules []string) (*Config, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // it was only read
	text, err := io.ReadAll(io.LimitReader(intake.Decode(file), maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	// The YAML parser refuses invalid UTF-8, which a comment saved in an old Windows code page would have.
	config, err := parse(bytes.ToValidUTF8(text, []byte("\ufffd")), rules)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return config, nil
}

// parse decodes and checks a configuration. This YAML library keeps the leading zeros of an account ID, and
// limits aliases and nesting.
func parse(text []byte, rules []string) (*Config, error) {
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxFileBytes>>20)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	var config Config
	err := decoder.Decode(&config)
	switch {
	case config.Version > version:
		return nil, fmt.Errorf("it has version %d, from a newer eksjoin-doctor: upgrade this one", config.Version)
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case !errors.Is(decoder.Decode(&Config{}), io.EOF):
		return nil, errors.New("it contains a second YAML document: keep all suppressions in one list")
	}
	for i := range config.Suppressions {
		suppression := &config.Suppressions[i]
		suppression.Rule = strings.ToLower(suppression.Rule)
		suppression.Region = strings.ToLower(suppression.Region)
		suppression.Fingerprint = strings.ToLower(suppression.Fingerprint)
		if err := suppression.check(rules); err != nil {
			return nil, fmt.Errorf("suppression %d: %w", i+1, err)
		}
	}
	return &config, nil
}

func (s Subject) parts() []string {
	return []string{s.Rule, s.Fingerprint, s.Account, s.Region, s.Cluster, s.Group}
}

func (s Suppression) check(rules []string) error {
	for _, pattern := range s.parts() {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q is not a valid pattern: use only * and ? as wildcards", pattern)
		}
	}
	_, dateErr := time.Parse(time.DateOnly, s.Expires)
	switch {
	case s.Rule == "" && s.Fingerprint == "":
		return errors.New("it needs a rule or a fingerprint")
	case !slices.ContainsFunc(rules, func(rule string) bool { return matches(s.Rule, rule) }):
		return fmt.Errorf(`there is no rule %q: run "eksjoin-doctor explain" to list the rules`, s.Rule)
	case strings.TrimSpace(s.Reason) == "":
		return errors.New("it needs a reason")
	case dateErr != nil:
		return fmt.Errorf("expires is %q: give the last day as YYYY-MM-DD", s.Expires)
	}
	return nil
}

func matches(pattern, value string) bool {
	matched, _ := path.Match(pattern, value)
	return matched || pattern == ""
}

// Expired reports whether the suppression's last day is over.
func (s Suppression) Expired(now time.Time) bool { return now.UTC().Format(time.DateOnly) > s.Expires }

// Reason returns the reason of the first suppression that applies to the subject, or "" if none does.
func (c *Config) Reason(subject Subject, now time.Time) string {
	for _, suppression := range c.Suppressions {
		if !suppression.Expired(now) && slices.EqualFunc(suppression.parts(), subject.parts(), matches) {
			return suppression.Reason + " (until " + suppression.Expires + ")"
		}
	}
	return ""
}

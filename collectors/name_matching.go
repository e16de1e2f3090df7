package collectors

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lists"
)

// This file matches a name that the user typed against the names that exist, and words the error if none fits.

// matchPrefix returns the name that was typed, or else the only name that starts with it.
func matchPrefix(typed string, names []string) (string, bool) {
	if slices.Contains(names, typed) {
		return typed, true
	}
	matches := namesStartingWith(typed, names)
	if len(matches) != 1 {
		return "", false
	}
	return matches[0], true
}

// progressOfPrefix tells the user which full name a typed prefix was matched to.
func (o Options) progressOfPrefix(kind, typed, name string) {
	o.progress("Using the %s %s, the only one whose name starts with %q", kind, name, typed)
}

func namesStartingWith(prefix string, names []string) []string {
	return lists.Keep(names, func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// failedSearch describes a search by name that did not find exactly one thing.
type failedSearch struct {
	// kind is what was looked for, such as "NodePool".
	kind  string
	typed string
	// place is where it was looked for: a region, or "the cluster prod".
	place string
	// existing holds the names of that kind that do exist. listErr says why they could not be listed.
	existing []string
	listErr  error
	// adviceIfNone is what to tell the user if nothing of that kind exists.
	adviceIfNone string
}

// err returns an error that says what was not found, and what the user can choose from.
func (s failedSearch) err() error {
	if matches := namesStartingWith(s.typed, s.existing); len(matches) > 1 {
		return fmt.Errorf("more than one %s in %s has a name that starts with %q: choose one of %s",
			s.kind, s.place, s.typed, joinNames(matches))
	}
	missing := fmt.Sprintf("there is no %s %q in %s", s.kind, s.typed, s.place)
	switch {
	case s.listErr != nil:
		return fmt.Errorf("%s, and the others could not be listed (%s): check the name", missing, reasonOf(s.listErr))
	case len(s.existing) == 0:
		return fmt.Errorf("%s, and no other %s either: %s", missing, s.kind, s.adviceIfNone)
	}
	return fmt.Errorf("%s: choose one of %s", missing, joinNames(s.existing))
}

// joinNames sorts the names and joins them with commas. It shortens a long list.
func joinNames(names []string) string {
	const maxShown = 20
	names = lists.DistinctNonEmpty(names)
	if len(names) > maxShown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxShown], ", "), len(names)-maxShown)
	}
	return strings.Join(names, ", ")
}

// listWithPrefix returns the prefix followed by the names, or "" if there are no names.
func listWithPrefix(prefix string, names []string) string {
	if joined := joinNames(names); joined != "" {
		return prefix + joined
	}
	return ""
}

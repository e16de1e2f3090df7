// Package lists holds the few functions on slices that the standard library lacks.
package lists

import (
	"cmp"
	"maps"
	"slices"
)

// Convert maps items to a new slice.
func Convert[From, To any](items []From, to func(From) To) []To {
	var converted []To
	for _, item := range items {
		converted = append(converted, to(item))
	}
	return converted
}

// Keep returns a new slice of the items that pass.
func Keep[T any](items []T, passes func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if passes(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// DistinctNonEmpty returns the names sorted, without repeats or the empty one.
func DistinctNonEmpty(names []string) []string {
	names = Keep(names, func(name string) bool { return name != "" })
	slices.Sort(names)
	return slices.Compact(names)
}

// SortedKeys returns a map's keys in order.
func SortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

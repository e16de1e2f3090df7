package kubelet

import (
	"slices"

	"eksjoin-doctor/internal/boot/unwrap"
)

// This file holds the two checks of a kubelet's whole configuration. A minor version is the 31 of 1.31.

// Setup is all the configuration that one kubelet starts with. It has these layers, and a later one wins: kubelet's
// defaults, the base file, each table in Config, and the flags.
type Setup struct {
	// Base is the program that writes kubelet's first file, or "" if that file is not known.
	Base Base
	// Config holds tables of KubeletConfiguration's fields.
	Config []*unwrap.Value
	// CommandLine.Incomplete is also set if code that replay cannot read may change the files.
	CommandLine
	// Names is nil, except on Bottlerocket. There it holds, for each field, the name of the setting that the user
	// writes. Those settings have their own types, which are not checked here.
	Names map[string]string
}

// Refusals lists the flags, fields and feature gates that a minor version cannot read, or ignores.
// The version is 0 if it is not known.
func (s Setup) Refusals(minor int) []Complaint {
	complaints := slices.Clone(s.Complaints)
	if isBottlerocket := s.Names != nil; !isBottlerocket {
		const topTable = "" // its path
		complaints = append(complaints, checkSection(unwrap.Merge(s.Config...), topTable, minor)...)
	}
	for _, gate := range s.merge(minor).values["featureGates"].Entries() {
		if isFromBase := s.Base != "" && gate.From == string(s.Base); !isFromBase {
			complaints = append(complaints, checkGate(gate)...)
		}
	}
	return forVersion(complaints, minor)
}

// Conflicts lists the values of the merged configuration that a minor version can read, but refuses to start with.
// If the version is 0, it lists those that both an old and the newest version refuse.
func (s Setup) Conflicts(minor int) []Complaint {
	if minor != 0 {
		return forVersion(s.merge(minor).validate(), minor)
	}
	refusedByOld := map[string]bool{}
	for _, complaint := range s.Conflicts(firstMergingMinor) {
		refusedByOld[complaint.Problem] = true
	}
	return slices.DeleteFunc(s.Conflicts(newestMinor), func(complaint Complaint) bool {
		return !refusedByOld[complaint.Problem]
	})
}

// firstMergingMinor is the first version that merges drop-in files by default.
const firstMergingMinor = 30

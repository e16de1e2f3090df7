package boot

import (
	"fmt"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// This file checks the keys and types of Bottlerocket's settings, as Bottlerocket and Karpenter do. The table
// settingsSchema holds the keys of each TOML table by its path, such as "settings.kubernetes". The top table's path is
// "", and a * stands for a name that the user chooses.

// kubernetesTable is the path of the table that holds kubelet's settings.
const kubernetesTable = "settings.kubernetes"

const rejectsSettings = ", so Bottlerocket rejects all of the user data."

// rejectedSettingProblem describes a setting that Bottlerocket rejects. whatIsWrong is the first half of a sentence.
func rejectedSettingProblem(at trace.Span, whatIsWrong, fix string) Problem {
	return Problem{
		Cause:   SettingsInvalid,
		Weight:  Blocks,
		Summary: whatIsWrong + rejectsSettings,
		Fix:     fix,
		Marks:   MarkAt(at, ""),
	}
}

// checkTable checks the keys and types in a table, at every depth. tablePath is its path in settingsSchema.
func (b bottlerocket) checkTable(table *unwrap.Value, tablePath string) {
	keys := settingsSchema[tablePath]
	for _, entry := range table.Entries() {
		key := entry.Key.String()
		// A key that Karpenter removes or fails on never reaches Bottlerocket.
		isForKarpenter := b.karpenterAddsBootstrap() && tablePath == kubernetesTable && keys.has(key)
		if !entry.Key.Known() || (isForKarpenter && !karpenterPassesOn(entry)) {
			continue
		}
		if problem := settingTypeProblem(b.Plan, entry, tablePath); problem != nil {
			b.report(*problem)
			continue
		}
		switch {
		case keys != nil && !keys.has(key):
			b.reportIfAny(b.unknownSettingProblem(entry, tablePath))
		case settingsSchema[tablePath+".*"] != nil:
			b.checkTable(entry, tablePath+".*")
		case key == "user-data" && entry.Text.Known():
			b.checkContainerUserData(entry)
		default:
			b.checkTable(entry, keyPath(tablePath, key))
		}
	}
}

// settingTypeProblem describes an entry of a table that has the wrong type.
func settingTypeProblem(plan *Plan, entry *unwrap.Value, tablePath string) *Problem {
	hasNoInnerTables := textTables[tablePath] || tablePath == kubernetesTable+".node-taints"
	if entry.Kind == unwrap.Map && hasNoInnerTables {
		return new(rejectedSettingProblem(entry.At,
			fmt.Sprintf("The key on line %d has a dot and no quotes. TOML reads that as a table", plan.Line(entry.At)),
			"Put the whole key in double quotes."))
	}
	wanted := settingsSchema[tablePath].wantedKind(entry)
	if textTables[tablePath] && entry.Kind != unwrap.String {
		wanted = unwrap.String
	}
	if wanted == "" {
		return nil
	}
	key := entry.Key.String()
	problem := rejectedSettingProblem(entry.At,
		fmt.Sprintf("%s must be %s but is %s", keyPath(tablePath, key), wanted, entry.Kind),
		retypeFix(key, wanted))
	problem.Edits = retypeEdits(entry, wanted)
	return &problem
}

func (b bottlerocket) checkContainerUserData(entry *unwrap.Value) {
	value := b.checkPlaceholders(entry.Text)
	if !isBase64(value.String()) && !b.Broken() && !b.Elided(entry.Text.String()) {
		b.report(rejectedSettingProblem(entry.At,
			"A container's user-data is not base64",
			"Encode the value of user-data as base64, on one line."))
	}
}

// unknownSettingProblem describes a key that its table does not have. It returns nil if the node's Bottlerocket is so
// new that it may have the key.
func (b bottlerocket) unknownSettingProblem(entry *unwrap.Value, tablePath string) *Problem {
	key := entry.Key.String()
	name := keyPath(strings.ReplaceAll(tablePath, "*", "NAME"), key)
	isTopLevel := tablePath == ""
	isLowerCase := key == strings.ToLower(key)
	// rightTable is the table that does have the key, and meant is a key with a similar spelling. Each may be "".
	rightTable := tableOfKey(key)
	meant := settingsSchema[tablePath].closestKey(key)
	isOldKeyMisspelled := withoutCaseAndDashes(meant) == withoutCaseAndDashes(key)
	mayBeNewSetting := !isTopLevel && rightTable == "" && isLowerCase && !isOldKeyMisspelled
	if mayBeNewSetting && kubelet.IsNewerThanTables(b.KubeletMinor()) {
		return nil
	}

	problem := &Problem{
		Cause:   SettingsInvalid,
		Weight:  Blocks,
		Summary: "There is no setting " + name + rejectsSettings,
		Marks:   MarkAt(entry.At, "no such setting"),
	}
	switch {
	case isTopLevel && rightTable == "settings" && entry.Kind == unwrap.Map:
		problem.Fix = "Change the table's header to [settings." + key + "]."
	case rightTable != "":
		problem.Fix = fmt.Sprintf("Move the key under [%s]. "+
			"In TOML, a key belongs to the last table header above it.", rightTable)
	case meant != "":
		problem.Fix = respellFix(key, meant)
		problem.Edits = Replace(entry.At, meant)
	case isTopLevel || !isLowerCase || kubelet.IsFlag(key) || strings.Contains(key, "extra-args"):
		problem.Fix = "Remove the key. Bottlerocket accepts only the settings in its documentation, " +
			"and no kubelet flags."
	default:
		problem.Weight = Suspect // a newer release may have added it
		problem.Summary = name + " is not a setting that this tool knows. " +
			"If the node's Bottlerocket does not know it either, it rejects all of the user data."
		problem.Fix = "Check that the documentation of your Bottlerocket version lists this setting."
	}

	// In some places an unknown key has another effect.
	hasSettingsTable := b.BootstrapAdded || b.root.Get("settings") != nil
	switch {
	case isTopLevel && hasSettingsTable:
		problem.Weight = Warns
		problem.Summary = name + " is outside [settings], so Bottlerocket ignores it."
	case isTopLevel:
		problem.Summary = fmt.Sprintf("The TOML has %s but no [settings] table", name) + rejectsSettings
	case tablePath == kubernetesTable && b.BootstrapAdded && b.Input.Kind.IsKarpenter():
		// Karpenter writes this one table again, from the keys that it knows.
		if problem.Weight == Blocks {
			problem.Weight = Warns
		}
		problem.Summary = "There is no setting " + name + ", so Karpenter removes it."
	}
	return problem
}

// tableOfKey returns which of the two main tables has a key, or "".
func tableOfKey(key string) string {
	for _, table := range []string{kubernetesTable, "settings"} {
		if settingsSchema[table].has(key) {
			return table
		}
	}
	return ""
}

// checkKarpenterTypes reports the settings that Karpenter cannot read. It accepts fewer types than Bottlerocket does.
func (b bottlerocket) checkKarpenterTypes() {
	for _, entry := range b.kubernetes.Entries() {
		if wanted := karpenterSettings.wantedKind(entry); wanted != "" {
			b.report(karpenterTypeProblem(entry, keyPath(kubernetesTable, entry.Key.String()), wanted))
		}
	}
	for _, taint := range b.kubernetes.Get("node-taints").Entries() {
		// A table here comes from a key with a dot and no quotes, which settingTypeProblem describes.
		if !mayBeKind(taint, unwrap.List, unwrap.Map) {
			b.report(karpenterTypeProblem(taint, "the taint "+taint.Key.String(), unwrap.List))
		}
	}
}

func karpenterTypeProblem(entry *unwrap.Value, name string, wanted unwrap.Kind) Problem {
	problem := Problem{
		Cause:  SettingsInvalid,
		Weight: Blocks,
		Summary: fmt.Sprintf("Karpenter needs %s to be %s, but it is %s, so Karpenter will not launch a node.",
			name, wanted, entry.Kind),
		Fix:   retypeFix(entry.Key.String(), wanted),
		Marks: MarkAt(entry.At, "must be "+string(wanted)),
	}
	valueAt := entry.Text.Span()
	if wanted == unwrap.List && entry.Is(unwrap.String) && !valueAt.Empty() {
		// Put brackets around the string and its quotes.
		problem.Edits = append(Insert(valueAt.Start-1, "["), Insert(valueAt.End+1, "]")...)
	} else if !entry.Is(unwrap.List) && !entry.Is(unwrap.Map) {
		problem.Edits = retypeEdits(entry, wanted)
	}
	return problem
}

// karpenterPassesOn says whether an entry of settings.kubernetes reaches Bottlerocket. Karpenter removes a key that
// it does not know, and fails on a wrong type.
func karpenterPassesOn(entry *unwrap.Value) bool {
	return karpenterSettings.has(entry.Key.String()) && karpenterSettings.wantedKind(entry) == ""
}

// retypeFix is the fix for a TOML value that has the wrong type.
func retypeFix(key string, wanted unwrap.Kind) string {
	how := ""
	switch wanted {
	case unwrap.String:
		how = ", in double quotes"
	case unwrap.Int, unwrap.Float, unwrap.Bool:
		how = ", without quotes"
	case unwrap.List:
		how = ", in square brackets"
	}
	return fmt.Sprintf("Write %s as %s%s.", key, wanted, how)
}

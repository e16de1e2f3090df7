package boot

import (
	"cmp"
	"fmt"
	"strings"

	"eksjoin-doctor/internal/boot/unwrap"
)

// This file holds the keys and types of a NodeConfig, and checks a NodeConfig against them.

// nodeadmRelease is the release of amazon-eks-ami that these tables follow. They are from its file
// nodeadm/api/v1alpha1/nodeconfig_types.go.
const nodeadmRelease = "v20260724"

// nodeConfigSchema holds the keys of each table of a NodeConfig, by the table's path. The keys hybrid and region
// belong to the separate nodeadm for hybrid nodes.
var nodeConfigSchema = map[string]schema{
	"":     newSchema(keysByKind{unwrap.String: "apiVersion kind", unwrap.Map: "metadata spec"}),
	"spec": newSchema(keysByKind{unwrap.Map: "cluster containerd instance kubelet featureGates hybrid"}),
	"spec.cluster": newSchema(keysByKind{
		unwrap.String: "name apiServerEndpoint certificateAuthority cidr id region",
		unwrap.Bool:   "enableOutpost",
	}),
	"spec.kubelet": newSchema(keysByKind{
		unwrap.Map:    "config",
		unwrap.List:   "flags",
		unwrap.String: "maxPodsExpression",
	}),
	"spec.containerd": newSchema(keysByKind{unwrap.String: "config", unwrap.Map: "baseRuntimeSpec"}),
	"spec.instance":   newSchema(keysByKind{unwrap.Map: "localStorage environment network"}),
	"spec.instance.localStorage": newSchema(keysByKind{
		unwrap.String: "strategy mountPath",
		unwrap.List:   "disabledMounts",
	}),
	"spec.instance.network": newSchema(keysByKind{unwrap.List: "nameservers domains"}),
	"spec.featureGates":     newSchema(keysByKind{unwrap.Bool: "InstanceIdNodeName FastImagePull"}),
}

// nodeConfigValues holds the kinds of the values that nodeConfigSchema does not list. In a path, * is any key or item.
var nodeConfigValues = map[string]unwrap.Kind{
	"metadata.name":                               unwrap.String,
	"metadata.labels":                             unwrap.Map,
	"metadata.labels.*":                           unwrap.String,
	"metadata.annotations":                        unwrap.Map,
	"metadata.annotations.*":                      unwrap.String,
	"spec.featureGates.*":                         unwrap.Bool,
	"spec.kubelet.flags.*":                        unwrap.String,
	"spec.instance.environment.*":                 unwrap.Map,
	"spec.instance.environment.*.*":               unwrap.String,
	"spec.instance.localStorage.disabledMounts.*": unwrap.String,
	"spec.instance.network.nameservers.*":         unwrap.String,
	"spec.instance.network.domains.*":             unwrap.String,
}

// firstReleaseWith holds the first month whose AMI releases read a table. Older releases ignore the table.
var firstReleaseWith = map[string]string{"spec.instance.environment": "v202510", "spec.instance.network": "v202512"}

// unknownKey is a key that nodeadm does not know, and so ignores.
type unknownKey struct {
	entry *unwrap.Value
	// table is the path of the table that holds it.
	table string
	// meant is the real key that it is most likely a mistake for, or "".
	meant string
}

// checkTable checks the keys and types in a table or list, at every depth. schemaPath is the table's path in the maps
// above, which may have a *. writtenPath is its path with the user's own keys, for messages.
func (n nodeadm) checkTable(configs *nodeConfigs, table *unwrap.Value, schemaPath, writtenPath string) {
	keys := nodeConfigSchema[schemaPath]
	for _, entry := range table.Items {
		key := entry.Key.String()
		if keys != nil && !keys.has(key) {
			if schemaPath == "" && (strings.EqualFold(key, "apiVersion") || strings.EqualFold(key, "kind")) {
				continue // nodeadm ignores the case of these two
			}
			if entry.Key.Known() {
				unknown := unknownKey{entry: entry, table: writtenPath, meant: keys.closestKey(key)}
				configs.unknownKeys = append(configs.unknownKeys, unknown)
			}
		}
		entryPath, wanted := nodeConfigKind(schemaPath, key)
		isAMITooOld := n.Input.AMIRelease != "" && n.Input.AMIRelease < firstReleaseWith[entryPath]
		if wanted == "" || isAMITooOld {
			continue
		}
		entryName := keyPath(writtenPath, key)
		if table.Is(unwrap.List) {
			entryName = "An item of " + writtenPath
		}
		if mayBeKind(entry, wanted) {
			n.checkTable(configs, entry, entryPath, entryName)
		} else {
			configs.incomplete = true
			n.report(wrongTypeProblem(n.Plan, entry, entryName, wanted))
		}
	}
}

// nodeConfigKind returns the schema path of a table's key, and the kind of its value. The kind is "" if any will do.
func nodeConfigKind(tablePath, key string) (entryPath string, kind unwrap.Kind) {
	entryPath = keyPath(tablePath, key)
	if kinds := nodeConfigSchema[tablePath][key]; kinds != nil {
		return entryPath, kinds[0]
	}
	if _, isListed := nodeConfigValues[entryPath]; !isListed {
		entryPath = tablePath + ".*"
	}
	return entryPath, nodeConfigValues[entryPath]
}

func wrongTypeProblem(plan *Plan, entry *unwrap.Value, name string, wanted unwrap.Kind) Problem {
	if at, found := findPlaceholder(plan, plan.wholeLines(entry.At)); found {
		return placeholderProblem(plan, at, Blocks)
	}
	key := cmp.Or(entry.Key.String(), "the item")
	problem := Problem{
		Cause:  ConfigInvalid,
		Weight: Blocks,
		Summary: fmt.Sprintf("%s must be %s but is %s, "+
			"so nodeadm ignores all of the user data.", name, wanted, entry.Kind),
		Fix:   fmt.Sprintf("Write %s on line %d as %s.", key, plan.Line(entry.At), wanted),
		Marks: MarkAt(entry.At, "must be "+string(wanted)),
	}
	if wanted == unwrap.String && entry.Text.Len() > 0 {
		problem.Fix += " To do that, put the value in double quotes."
		problem.Edits = retypeEdits(entry, wanted)
	}
	return problem
}

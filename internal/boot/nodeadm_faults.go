package boot

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// This file describes the NodeConfigs that nodeadm refuses or ignores, and the values that it refuses. A function whose
// name ends in Problem only describes a mistake. If it returns a pointer, nil means that there is none.

// nodeConfigHeader holds the two keys that every NodeConfig starts with.
var nodeConfigHeader = []struct{ key, value string }{
	{"apiVersion", "node.eks.aws/v1alpha1"},
	{"kind", "NodeConfig"},
}

// headerField finds apiVersion or kind. They are the only keys whose upper or lower case nodeadm ignores.
func headerField(root *unwrap.Value, key string) *unwrap.Value {
	if exact := root.Get(key); exact != nil {
		return exact
	}
	for _, entry := range slices.Backward(root.Entries()) {
		if strings.EqualFold(entry.Key.String(), key) {
			return entry
		}
	}
	return nil
}

// nodeConfigHeaderProblem describes a missing or wrong apiVersion or kind. body is the text of the document.
func nodeConfigHeaderProblem(plan *Plan, root *unwrap.Value, body trace.Text) *Problem {
	for _, want := range nodeConfigHeader {
		entry := headerField(root, want.key)
		if entry.Scalar().String() == want.value || !entry.Scalar().Known() {
			continue
		}
		start := firstLine(body)
		problem := &Problem{
			Cause:  ConfigInvalid,
			Weight: Blocks,
			Summary: fmt.Sprintf("The NodeConfig on line %d does not have %s: "+
				"%s, so nodeadm ignores all of the user data.",
				plan.Line(start), want.key, want.value),
			Fix:   fmt.Sprintf("Set %s: %s at the top of the NodeConfig.", want.key, want.value),
			Marks: MarkAt(start, ""),
		}
		if entry != nil {
			problem.Marks = MarkAt(entry.At, "must be "+want.value)
			problem.Edits = Replace(entry.Scalar().Span(), want.value)
		}
		return problem
	}
	return nil
}

func secondDocumentProblem(plan *Plan, at trace.Span) Problem {
	return Problem{
		Cause:  ConfigInvalid,
		Weight: Warns,
		Summary: fmt.Sprintf("nodeadm reads only the first YAML document of a MIME part, "+
			"so it ignores the one on line %d.", plan.Line(at)),
		Fix:   "Put each NodeConfig in a MIME part of its own.",
		Marks: MarkAt(at, "a second document"),
	}
}

// ignoredDropInProblem describes a file in the drop-in folder that the nodeadm of an AMI release does not read.
func ignoredDropInProblem(name string, content trace.Text, release string) *Problem {
	problem := &Problem{Cause: ConfigInvalid, Weight: Warns, Marks: MarkAt(firstLine(content), "")}
	switch {
	case !lex.HasSuffix(strings.ToLower(name), ".yaml", ".yml", ".json"):
		problem.Summary = fmt.Sprintf("nodeadm ignores %s, because its name does not end in .yaml, "+
			".yml or .json.", name)
		problem.Fix = "Give the file a name that ends in .yaml."
	case release != "" && release < firstWithDropIns:
		problem.Summary = fmt.Sprintf("nodeadm ignores %s, because AMIs from before October 2025 do not read "+
			"that folder.", name)
		problem.Fix = "Use a newer AMI, or put the NodeConfig in the user data as a MIME part."
	default:
		return nil
	}
	return problem
}

// requiredFields are the keys of spec.cluster that nodeadm needs.
var requiredFields = []string{"name", "apiServerEndpoint", "certificateAuthority", "cidr"}

// requiredValues returns a cluster's real value for each of requiredFields. A value that is not known is "".
func requiredValues(cluster *evidence.Cluster) map[string]string {
	return map[string]string{
		"name":                 cluster.Name,
		"apiServerEndpoint":    cluster.Endpoint,
		"certificateAuthority": cluster.CA,
		"cidr":                 cluster.ServiceCIDR,
	}
}

// missingFieldsProblem describes the required fields of spec.cluster that no NodeConfig sets.
func missingFieldsProblem(plan *Plan, configs *nodeConfigs) *Problem {
	missing := slices.DeleteFunc(slices.Clone(requiredFields), func(field string) bool {
		return configs.get("spec", "cluster", field) != nil
	})
	isFullyKnown := len(configs.roots) > 0 && !configs.incomplete && !plan.Input.UserData.Partial
	if len(missing) == 0 || plan.Hybrid || !isFullyKnown {
		return nil
	}
	names := joinWithAnd(missing)
	cluster := configs.get("spec", "cluster")
	nearestTable := cmp.Or(cluster, configs.get("spec"), configs.roots[0])
	problem := &Problem{
		Cause:  ConfigInvalid,
		Weight: Blocks,
		Summary: fmt.Sprintf("The NodeConfig is missing spec.cluster.%s, "+
			"so nodeadm stops and kubelet will not start.", names),
		Fix: fmt.Sprintf("Add %s under spec.cluster. To get the values, run aws eks describe-cluster. "+
			"cidr is the cluster's service CIDR.", names),
		Marks: MarkAt(nearestTable.At, "missing: "+names),
	}
	if len(missing) == len(requiredFields) {
		problem.Weight = plan.MissingWeight()
	}
	// If a field is missing because its key is misspelled, the fix is to respell it.
	for _, key := range configs.unknownKeys {
		if slices.Contains(missing, key.meant) || key.meant == "cluster" {
			problem.Marks = append(MarkAt(key.entry.At, ignoredKeyNote), problem.Marks...)
			problem.Fix = respellFix(key.entry.Key.String(), key.meant)
			problem.Edits = append(problem.Edits, Replace(key.entry.At, key.meant)...)
		}
	}
	if problem.Edits == nil {
		problem.Edits = addClusterFields(plan, cluster, missing)
	}
	return problem
}

// addClusterFields returns the edits that add fields, with their real values, above the first one in spec.cluster.
func addClusterFields(plan *Plan, cluster *unwrap.Value, fields []string) (edits []Edit) {
	if len(cluster.Entries()) == 0 {
		return nil
	}
	firstAt := cluster.Entries()[0].At
	first := plan.Origin(firstAt)
	indent := first.Text[:first.Column]
	if strings.TrimSpace(indent) != "" {
		return nil // the table is written on one line
	}
	values := requiredValues(plan.Input.Cluster)
	for _, field := range fields {
		if values[field] != "" {
			edits = append(edits, Insert(plan.wholeLines(firstAt).Start, indent+field+": "+values[field]+"\n")...)
		}
	}
	return edits
}

// outpostProblem describes a local cluster on an Outpost that is missing its ID. Its nodes sign tokens for that ID.
func outpostProblem(plan *Plan, configs *nodeConfigs) *Problem {
	outpost := configs.get("spec", "cluster", "enableOutpost")
	mayHaveID := configs.get("spec", "cluster", "id") != nil || configs.incomplete || plan.Input.UserData.Partial
	if outpost.Scalar().String() != "true" || mayHaveID {
		return nil
	}
	return &Problem{
		Cause:  ConfigInvalid,
		Weight: Blocks,
		Summary: "The NodeConfig sets enableOutpost but not spec.cluster.id, " +
			"so nodeadm stops and kubelet will not start.",
		Fix:   "Add id under spec.cluster. Its value is cluster.id in the output of aws eks describe-cluster.",
		Marks: MarkAt(outpost.At, "needs id"),
	}
}

var storageStrategies = lex.Set("raid0 raid10 mount none")

// checkValues reports the values that nodeadm refuses. It makes them unknown in the node, so that no rule reports
// them again.
func (n nodeadm) checkValues(bootstrap *Bootstrap, configs *nodeConfigs) {
	refuse := func(value trace.Text, summary, fix string) {
		marks := MarkAt(value.Span(), "")
		n.report(Problem{Cause: ConfigInvalid, Weight: Blocks, Summary: summary, Fix: fix, Marks: marks})
	}
	if ca, isKnown := bootstrap.CA.Get(); isKnown && !n.Elided(ca) && !isBase64(ca) {
		refuse(bootstrap.CA,
			"certificateAuthority is not base64, so nodeadm ignores all of the user data.",
			"Copy cluster.certificateAuthority.data from the output of aws eks describe-cluster, and do not decode it.")
		bootstrap.CA = bootstrap.CA.AsUnknown()
	}
	if cidr, isKnown := bootstrap.ServiceCIDR.Get(); isKnown {
		if _, err := netip.ParsePrefix(cidr); err != nil {
			refuse(bootstrap.ServiceCIDR,
				fmt.Sprintf("cidr is %q, which is not a CIDR block, so nodeadm stops.", cidr),
				"Set cidr to the cluster's service CIDR, such as 172.20.0.0/16.")
			bootstrap.ServiceCIDR = bootstrap.ServiceCIDR.AsUnknown()
		}
	}
	strategy := configs.get("spec", "instance", "localStorage", "strategy").Scalar()
	if name, isKnown := strategy.Get(); isKnown && !storageStrategies[strings.ToLower(name)] {
		refuse(strategy,
			fmt.Sprintf("nodeadm stops, because %q is not a local storage strategy.", name),
			"Set strategy to RAID0, RAID10 or Mount.")
	}
}

const ignoredKeyNote = "nodeadm ignores this key"

// reportUnknownKeys reports the keys that nodeadm ignores, unless the NodeConfig has a worse problem.
func (n nodeadm) reportUnknownKeys(keys []unknownKey) {
	isRefusal := func(problem Problem) bool { return problem.Cause == ConfigInvalid && problem.Weight == Blocks }
	if slices.ContainsFunc(n.Problems, isRefusal) {
		return
	}
	isNewerThanSchema := n.Input.AMIRelease > nodeadmRelease || kubelet.IsNewerThanTables(n.KubeletMinor())
	for _, key := range keys {
		name := key.entry.Key.String()
		// A newer nodeadm may have new keys, but none that differs from an old one only in case or dashes.
		if isNewerThanSchema && withoutCaseAndDashes(key.meant) != withoutCaseAndDashes(name) {
			continue
		}
		problem := Problem{
			Cause:  ConfigInvalid,
			Weight: Suspect,
			Summary: fmt.Sprintf("%s is not a key of a NodeConfig, "+
				"so nodeadm ignores it and logs no error.", keyPath(key.table, name)),
			Fix:   "Check the key's spelling and indentation.",
			Marks: MarkAt(key.entry.At, ignoredKeyNote),
		}
		if key.meant != "" {
			problem.Weight = Warns
			problem.Fix = respellFix(name, key.meant)
			problem.Edits = Replace(key.entry.At, key.meant)
		}
		n.report(problem)
	}
}

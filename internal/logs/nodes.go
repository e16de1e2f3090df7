package logs

// This file splits logs by node. One file may hold several machines, and one machine may change its name. An entry's
// owner is the host name that it belongs to, and its Speaker is the program that wrote it.

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// renameWithin is the longest pause between the last line under a machine's old name and the first under its new
// one.
const renameWithin = 30 * time.Second

// statedNamePattern captures a machine's name or address from a message. It is used where lines have no host.
var statedNamePattern = lex.AnyOf(
	`regist\w+ node(?:.* node=| )"?((?:ip|i)-[\w-]+)`, // "Attempting to register node" node="ip-10-0-1-5
	`^ci-info: \| *e\w+ *\| *True *\| *([\d.]+) `,     // ci-info: | eth0 | True | 10.0.1.5 |
	`^(ip-[\d-]+) login:`,                             // ip-10-0-1-5 login:
)

// addressName matches the name that EC2 makes from a machine's address, such as "ip-10-0-1-5".
var addressName = regexp.MustCompile(`^ip(?:-\d+){4}$`)

// ReadNodes makes one journal for each node that appears in the logs, so that the success of one node cannot clear
// the fault of another. It returns at least one journal.
func ReadNodes(sources []evidence.Log) []*Journal {
	files := make([][]Entry, len(sources))
	owners := make([][]string, len(sources)) // for each log, the host name of each entry
	hosts := hostList{}
	for i, source := range sources {
		files[i] = Parse(source)
	}
	for i, fallback := range fallbackNames(sources, files) {
		owners[i] = hosts.add(files[i], fallback)
	}
	nodes := hosts.resolve()
	if len(nodes) < 2 {
		return []*Journal{newJournal(files)}
	}
	parts := map[string][][]Entry{} // for each node, its entries from each log
	for i, entries := range files {
		fallback := hosts.nodeOfFolder(sources, owners, i)
		byNode := map[string][]Entry{}
		for at, entry := range entries {
			node := cmp.Or(hosts.nodeOf(owners[i][at]), fallback)
			byNode[node] = append(byNode[node], entry)
		}
		isNewNode := hosts.nodeOf(fallback) == "" && parts[fallback] == nil
		if isNewNode && byNode[fallback] != nil {
			nodes = append(nodes, fallback)
		}
		for node, part := range byNode {
			parts[node] = append(parts[node], part)
		}
	}
	journals := make([]*Journal, len(nodes))
	for i, node := range nodes {
		journals[i] = newJournal(parts[node])
		journals[i].Host = node
	}
	return journals
}

// fallbackNames returns, for each log, the host name to use if the log shows none. A node has only one console
// and only one file of each name, so two consoles, or two files of one name, come from two nodes. A console is
// then called by its path, and a file by its folder. Every other log gets an empty name.
func fallbackNames(sources []evidence.Log, files [][]Entry) []string {
	const console = ""
	isConsoleLine := func(entry Entry) bool { return strings.HasPrefix(entry.Message, "[  OK  ] ") }
	kinds := make([]string, len(sources))
	count := map[string]int{}
	for i, source := range sources {
		kinds[i] = path.Base(source.Source)
		if slices.ContainsFunc(files[i], isConsoleLine) {
			kinds[i] = console
		}
		count[kinds[i]]++
	}
	names := make([]string, len(sources))
	for i, source := range sources {
		switch {
		case count[kinds[i]] < 2:
			continue
		case kinds[i] == console:
			names[i] = source.Source
		default:
			names[i] = path.Dir(source.Source)
		}
	}
	return names
}

// nodeOfFolder returns the node for the lines of sources[at] that show none. If the logs in the same folder show
// exactly one node, it is that one. Otherwise the log is a node of its own, named by its path.
func (l hostList) nodeOfFolder(sources []evidence.Log, owners [][]string, at int) string {
	only := ""
	for i, source := range sources {
		if path.Dir(source.Source) != path.Dir(sources[at].Source) {
			continue
		}
		for _, owner := range owners[i] {
			node := l.nodeOf(owner)
			if node != "" && only != "" && node != only {
				return sources[at].Source
			}
			only = cmp.Or(only, node)
		}
	}
	return cmp.Or(only, sources[at].Source)
}

// host is what the logs show under one host name. One machine may have several names in turn.
type host struct {
	// order is 0 for the first name that appears in the logs, 1 for the second, and so on.
	order               int
	firstSeen, lastSeen time.Time
	firstBoot, lastBoot int
	// doesNodeWork is true if it tries to join a cluster. The machine on which the AMI was built does not.
	doesNodeWork                    bool
	firstKubeletPID, lastKubeletPID string
	// nextName is the host name that follows this one in a file.
	nextName string
	// byAddress is true for a name such as ip-10-0-1-5.
	byAddress bool
	// inferred is true if the name comes from a message or a file's path, and is in no line's prefix.
	inferred bool
	// node is the node that [hostList.resolve] found this name to belong to. It is empty if there is none.
	node string
}

// hostList maps each host name to what is known about it.
type hostList map[string]*host

// add records the hosts of one log, and returns the host name that each entry belongs to.
// It uses the fallback name if the log shows no name at all.
func (l hostList) add(entries []Entry, fallback string) []string {
	owners, inferred := namesShown(entries)
	current := cmp.Or(cmp.Or(owners...), fallback) // the first name in the log
	// A machine calls itself localhost until it has a name, so those lines belong to the name that follows.
	following := ""
	for i, entry := range slices.Backward(entries) {
		following = cmp.Or(owners[i], following)
		if entry.Host != "" {
			owners[i] = following
		}
	}
	// A line with no name belongs to the name above it.
	for i := range entries {
		if owners[i] != "" && owners[i] != current {
			if before := l[current]; before != nil {
				before.nextName = owners[i]
			}
			current = owners[i]
		}
		owners[i] = current
		if current != "" {
			l.addEntry(current, &entries[i], inferred)
		}
	}
	return owners
}

// namesShown returns the host name that each entry shows, or "" for an entry that shows none.
// If no line has a host in its prefix, the names are taken from the messages, and inferred is true.
func namesShown(entries []Entry) (names []string, inferred bool) {
	names = make([]string, len(entries))
	for i := range entries {
		names[i] = shortName(entries[i].Host)
	}
	if cmp.Or(names...) != "" {
		return names, false
	}
	for i := range entries {
		names[i] = shortName(statedName(entries[i].Message))
	}
	return names, true
}

// addEntry updates what is known about a host name from one of its entries.
func (l hostList) addEntry(name string, entry *Entry, inferred bool) {
	machine := l[name]
	if machine == nil {
		machine = &host{
			order:     len(l),
			firstSeen: entry.Time,
			firstBoot: entry.Boot,
			byAddress: addressName.MatchString(name),
			inferred:  true,
		}
		l[name] = machine
	}
	machine.lastSeen = entry.Time
	machine.inferred = machine.inferred && inferred
	machine.doesNodeWork = machine.doesNodeWork || doesNodeWork(entry)
	machine.lastBoot = entry.Boot
	if entry.Speaker == Kubelet {
		machine.lastKubeletPID = entry.process
		machine.firstKubeletPID = cmp.Or(machine.firstKubeletPID, entry.process)
	}
}

// doesNodeWork reports whether an entry shows that its machine tries to join a cluster.
func doesNodeWork(entry *Entry) bool {
	if entry.Speaker == Kubelet || entry.Speaker == Nodeadm || entry.Speaker == Plugin || entry.Speaker == Settings {
		return true
	}
	if lex.Contains(entry.Message, "[eks-bootstrap]", "Failed running /var/lib/cloud", "Started Kubelet.") {
		return true
	}
	if entry.Speaker != Systemd {
		return false
	}
	parsed, _ := readNotice(entry.Message)
	_, role := parsed.unit.identify()
	return role != RoleOptional && (parsed.kind == unitFailed || parsed.kind == unitBlocked)
}

// statedName returns the machine's name or address if the message states it, or "".
func statedName(message string) string {
	if !lex.Contains(message, "regist", "ci-info: |", " login:") {
		return ""
	}
	if match := statedNamePattern.FindStringSubmatch(message); match != nil {
		return cmp.Or(match[1:]...)
	}
	return ""
}

// shortName returns the same name for a machine whether it is given its address, its short name or its long name.
// It returns "" for localhost.
func shortName(name string) string {
	if address, err := netip.ParseAddr(name); err == nil {
		return "ip-" + strings.ReplaceAll(address.String(), ".", "-")
	}
	name, _, _ = strings.Cut(strings.ToLower(name), ".")
	if name == "localhost" {
		return ""
	}
	return name
}

// resolve sets the node of each host, and returns the names of the nodes in order of appearance.
// A machine that was renamed is one node, under its last name.
func (l hostList) resolve() (nodes []string) {
	names := slices.SortedFunc(maps.Keys(l), func(a, b string) int { return l[a].order - l[b].order })
	isCustomName := func(name string) bool { return !l[name].inferred && !l[name].byAddress }
	hasCustomNames := slices.ContainsFunc(names, isCustomName)
	// The last name comes first, so that an earlier name of the same machine can take its node.
	for _, name := range slices.Backward(names) {
		machine := l[name]
		next := l[machine.nextName]
		hasLaterName := next != nil && next.order > machine.order
		switch {
		case hasLaterName && (!machine.doesNodeWork || machine.isRenamedTo(next)):
			machine.node = next.node
			// If nothing was done under the later name, the node keeps this one.
			if machine.node == "" && machine.doesNodeWork {
				machine.node = name
				next.node = name
				nodes = append(nodes, name)
			}
		case machine.inferred && hasCustomNames:
			// This name was made from an address, which may belong to any of the machines with custom names.
		case machine.doesNodeWork:
			machine.node = name
			nodes = append(nodes, name)
		}
	}
	slices.Reverse(nodes)
	return nodes
}

// nodeOf returns the node that a host name belongs to, or "".
func (l hostList) nodeOf(name string) string {
	if machine := l[name]; machine != nil {
		return machine.node
	}
	return ""
}

// isRenamedTo reports whether the next name in the file belongs to the same machine, or to an instance of the AMI
// that was built on it.
func (h *host) isRenamedTo(next *host) bool {
	if h.lastKubeletPID != "" && next.firstKubeletPID != "" && h.lastKubeletPID != next.firstKubeletPID {
		return false
	}
	pause := next.firstSeen.Sub(h.lastSeen)
	// An AMI keeps the journal of the machine that it was built on, where nodeadm found nothing to join.
	builtTheImage := h.lastKubeletPID == "" && next.firstBoot > h.lastBoot && pause > time.Hour
	// A machine keeps its address, so two names that are made from addresses are two machines.
	mayBeRenamed := !h.byAddress || !next.byAddress
	return builtTheImage || (mayBeRenamed && !h.lastSeen.IsZero() && pause >= 0 && pause <= renameWithin)
}

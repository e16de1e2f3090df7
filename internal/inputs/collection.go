package inputs

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/printable"
)

// The log collectors' layouts. Paths are in lower case, and may start with further folders.
var (
	collectedLog = regexp.MustCompile(`(?:^|/)(?:` + strings.Join([]string{
		`kubelet/kubelet(?:\.log|-service\.csv)`, `kube-proxy/kube-proxy-service\.csv`, `nodeadm/nodeadm[\w-]*\.log`,
		`containerd/containerd-log\.txt`, `docker/docker\.log`, `sandbox-image/[\w-]*log[\w.-]*`, `kernel/dmesg\.current`,
		`var_log/(?:cloud-init(?:-output)?\.log|user-data\.log|messages|syslog|aws-routed-eni/ipamd\.log)`,
		`eks/(?:logs/)?[\w.-]+\.(?:log|csv)`, `cni/[\w.-]+\.log`, `bottlerocket-logs/(?:journalctl\.log|dmesg|ipamd\.log)`,
	}, "|") + `)$`)
	// collectorFolder matches the rest of what they gather. It is left unread: a copy of a unit
	// file or of containerd's TOML would pass for user data.
	collectorFolder = regexp.MustCompile(`(?:^|/)(?:kubelet|kube-proxy|nodeadm|containerd|containerd_log|docker|sandbox-image|kernel|var_log|system|storage|` +
		`networking|network|ipamd|sysctls|cni|modinfo|gpu|automode|events|firewall|hns|installed|bottlerocket-logs)/`)
)

// maxFactFile bounds a member that is read for the node's settings or state.
const maxFactFile = 1 << 20

// collection reads the members of one archive or folder.
type collection struct {
	*reader
	name  string
	depth int
	// logdog says that the folder is logdog's own, under any name.
	logdog bool

	members, used int
	skipped       []string
	// dnsFrom is the index in factFiles of the file that gave the DNS address.
	dnsFrom int
}

func (c *collection) member(name string, open func() (io.ReadCloser, error)) error {
	if c.members++; c.members > maxMembers {
		return fmt.Errorf("%s holds over %d files: give the logs that matter", c.name, maxMembers)
	}
	name = strings.TrimPrefix(path.Clean("/"+strings.ReplaceAll(name, `\`, "/")), "/")
	source := c.name + "/" + printable.Line(name)
	key := strings.ToLower(name)
	if c.logdog {
		key = "bottlerocket-logs/" + key
	}
	kind := slices.IndexFunc(factFiles, func(file factFile) bool { return file.path.MatchString(key) })
	isLog := collectedLog.MatchString(key)
	if strings.HasPrefix(path.Base(name), ".") || kind < 0 && !isLog && collectorFolder.MatchString(key) {
		return nil
	}
	in, err := open()
	if err != nil {
		return readError(source, err)
	}
	defer func() { _ = in.Close() }() // it was only read
	switch {
	case kind >= 0:
		err = c.facts(source, in, kind)
	case isLog:
		if strings.HasSuffix(key, "-service.csv") {
			c.machine().OS = evidence.Windows
		}
		err = c.addLog(source, in)
	default:
		err = c.stream(source, in, c.depth+1)
	}
	if errors.Is(err, errUnrecognised) {
		c.skipped = append(c.skipped, printable.Line(name))
		return nil
	}
	if c.used++; len(c.instance.Logs) > maxLogs {
		return fmt.Errorf("%s holds over %d logs: give those of one node", c.name, maxLogs)
	}
	return err
}

func (c *collection) machine() *evidence.Machine {
	if c.instance.Machine == nil {
		c.instance.Machine = &evidence.Machine{Source: c.name}
		c.nodeFile = c.name
	}
	return c.instance.Machine
}

func (c *collection) facts(source string, in io.Reader, kind int) error {
	text, err := io.ReadAll(io.LimitReader(intake.Decode(in), maxFactFile))
	if err != nil {
		return readError(source, err)
	}
	machine := c.machine()
	earlier := c.instance.ID
	dns := machine.ClusterDNS
	machine.ClusterDNS = nil
	factFiles[kind].read(&c.instance, string(text))
	if machine.ClusterDNS == nil || kind < c.dnsFrom {
		machine.ClusterDNS = dns
	} else {
		c.dnsFrom = kind
	}
	if earlier != "" && c.instance.ID != earlier {
		return fmt.Errorf("the files come from both %s and %s, and %w", earlier, c.instance.ID, errTwoNodes)
	}
	return nil
}

func (c *collection) finish() error {
	if c.used == 0 {
		return unrecognised(c.name, "it holds no file that can be analyzed: "+whatIsRead)
	}
	if len(c.skipped) > 0 {
		const named = 3
		files := strings.Join(c.skipped[:min(len(c.skipped), named)], ", ")
		if len(c.skipped) > named {
			files += fmt.Sprintf(" and %d more", len(c.skipped)-named)
		}
		c.gaps = append(c.gaps, evidence.Gap{Source: files + " in " + c.name, Reason: "not recognised"})
	}
	return nil
}

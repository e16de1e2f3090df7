package inputs

// This file reads the members of an archive or a folder. Most such collections come from a log collector that ran on
// the node, and those hold its logs and copies of its settings.

import (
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

// These match the paths in the archives of AWS's log collectors and of Bottlerocket's logdog, in lower case.
var (
	// collectedLog matches the logs that are read, such as "eks_i-0abc/kubelet/kubelet.log".
	collectedLog = regexp.MustCompile(`(?:^|/)(?:` + strings.Join([]string{
		`kubelet/kubelet(?:\.log|-service\.csv)`,
		`kube-proxy/kube-proxy-service\.csv`,
		`nodeadm/nodeadm[\w-]*\.log`,
		`containerd/containerd-log\.txt`,
		`docker/docker\.log`,
		`sandbox-image/[\w-]*log[\w.-]*`,
		`kernel/dmesg\.current`,
		`var_log/(?:cloud-init(?:-output)?\.log|user-data\.log|messages|syslog|aws-routed-eni/ipamd\.log)`,
		`eks/(?:logs/)?[\w.-]+\.(?:log|csv)`,
		`cni/[\w.-]+\.log`,
		`bottlerocket-logs/(?:journalctl\.log|dmesg|ipamd\.log)`,
	}, "|") + `)$`)
	// collectorFolder matches any file in a collector's folders, such as "networking/iptables.txt". Unknown files
	// there are not read, because a copy of a unit file or of containerd's TOML would look like user data.
	collectorFolder = regexp.MustCompile(`(?:^|/)(?:kubelet|kube-proxy|nodeadm|containerd|containerd_log|docker|` +
		`sandbox-image|kernel|var_log|system|storage|networking|network|ipamd|sysctls|cni|modinfo|gpu|automode|` +
		`events|firewall|hns|installed|bottlerocket-logs)/`)
)

// maxMachineFile is the most bytes that are read of one of the machineFiles.
const maxMachineFile = 1 << 20

// collection reads the members of one archive or folder.
type collection struct {
	*reader
	name string
	// depth counts the archives and encodings around the collection.
	depth int
	// isLogdog is true for a folder that Bottlerocket's logdog wrote, whatever its name is now.
	isLogdog bool

	// memberCount counts all members so far, and usedCount those that were read.
	memberCount, usedCount int
	// skipped lists the members that were not recognised.
	skipped []string
	// dnsFrom is the index in machineFiles of the file that gave kubelet's DNS address.
	dnsFrom int
}

// readMember reads one file. The files of a log collector are known by their path, and any other by its content.
func (c *collection) readMember(name string, open func() (io.ReadCloser, error)) error {
	c.memberCount++
	if c.memberCount > maxMembers {
		problem := fmt.Sprintf("it holds more than %d files", maxMembers)
		return intake.CannotUse(c.name, problem, "Run analyze with only the node's logs.")
	}
	// Cleaning the name under a root drops any "..". An archive from Windows may have backslashes.
	name = strings.TrimPrefix(path.Clean("/"+strings.ReplaceAll(name, `\`, "/")), "/")
	source := c.name + "/" + printable.Line(name)
	lowerPath := strings.ToLower(name)
	if c.isLogdog {
		lowerPath = "bottlerocket-logs/" + lowerPath
	}
	// machineFiles lists the files that show a setting or the state of the machine, such as kubelet's kubeconfig.
	fileIndex := slices.IndexFunc(machineFiles, func(f machineFile) bool { return f.path.MatchString(lowerPath) })
	isLog := collectedLog.MatchString(lowerPath)
	isHidden := strings.HasPrefix(path.Base(name), ".")
	isOtherCollectedFile := fileIndex < 0 && !isLog && collectorFolder.MatchString(lowerPath)
	if isHidden || isOtherCollectedFile {
		return nil
	}
	in, err := open()
	if err != nil {
		return readError(source, err)
	}
	defer func() { _ = in.Close() }() // Nothing was written, so an error does not matter.
	switch {
	case fileIndex >= 0:
		err = c.readMachineFile(source, in, fileIndex)
	case isLog:
		if strings.HasSuffix(lowerPath, "-service.csv") {
			c.machine().OS = evidence.Windows
		}
		err = c.addLog(source, in)
	default:
		err = c.readStream(source, in, c.depth+1)
	}
	if isUnrecognised(err) {
		c.skipped = append(c.skipped, printable.Line(name))
		return nil
	}
	c.usedCount++
	if len(c.node.instance.Logs) > maxLogs {
		problem := fmt.Sprintf("it holds more than %d logs", maxLogs)
		return intake.CannotUse(c.name, problem, "Run analyze with the logs of only one node.")
	}
	return err
}

// machine returns what is known about the machine, and creates it on first use.
func (c *collection) machine() *evidence.Machine {
	if c.node.instance.Machine == nil {
		c.node.instance.Machine = &evidence.Machine{Source: c.name}
		c.node.file = c.name
	}
	return c.node.instance.Machine
}

// readMachineFile reads a member that matches machineFiles[fileIndex].
func (c *collection) readMachineFile(source string, in io.Reader, fileIndex int) error {
	text, err := io.ReadAll(io.LimitReader(intake.Decode(in), maxMachineFile))
	if err != nil {
		return readError(source, err)
	}
	machine := c.machine()
	earlierID := c.node.instance.ID
	earlierDNS := machine.ClusterDNS
	machine.ClusterDNS = nil
	machineFiles[fileIndex].read(&c.node.instance, string(text))
	// An archive's files come in any order, so the DNS address is kept from the one that is last in machineFiles.
	if machine.ClusterDNS == nil || fileIndex < c.dnsFrom {
		machine.ClusterDNS = earlierDNS
	} else {
		c.dnsFrom = fileIndex
	}
	if earlierID != "" && c.node.instance.ID != earlierID {
		return fmt.Errorf("the files come from both %s and %s, but %w", earlierID, c.node.instance.ID, errTwoNodes)
	}
	return nil
}

// finish refuses a collection in which nothing could be read. Otherwise it notes, for the report, which members were
// skipped.
func (c *collection) finish() error {
	if c.usedCount == 0 {
		return unrecognised(c.name, "it holds no file that can be analyzed", whatIsRead)
	}
	if len(c.skipped) > 0 {
		const maxListed = 3
		files := strings.Join(c.skipped[:min(len(c.skipped), maxListed)], ", ")
		if len(c.skipped) > maxListed {
			files += fmt.Sprintf(" and %d more", len(c.skipped)-maxListed)
		}
		gap := evidence.Gap{Source: files + " in " + c.name, Reason: "analyze does not read this kind of file"}
		c.gaps = append(c.gaps, gap)
	}
	return nil
}

package shell

import (
	"encoding/base64"
	"path"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file works out what a Linux program would do, and runs none. For a few, such as cat and cp, it follows their
// output and files. For the rest, it decides only whether they restart the machine, never return, or may bootstrap the
// node. The last kind is recorded as unreadable code, so that no bootstrap is reported as missing.

// utilities runs the programs that come with the AMI.
type utilities struct{ *runner }

// run records a program's run, and follows what replay knows of its effect. name has no system folder before it.
func (u utilities) run(name string, command invocation) {
	words := trace.Strings(command.words)
	words[0] = name
	if u.SkippedBy == nil {
		recorded := trace.Command{At: command.at, Words: words, Certain: u.CertainlyReached()}
		u.Record.Commands = append(u.Record.Commands, recorded)
	}
	if why := u.whyMissing(name); why != "" {
		fix := "Replace " + name + " with the package manager of this OS, or remove the command."
		u.fail(notFoundStatus, failure{why: why, fix: fix})
		return
	}
	if earlyEnd, endsBoot := bootEndOf(words, command.at); endsBoot {
		u.endWithUnknownResult()
		u.endEarly(earlyEnd)
		return
	}
	switch {
	case name == "cat":
		u.cat(command.args())
	case name == "tee":
		u.tee(command.args())
	case name == "chmod":
		// To be safe, take it to make every file executable.
		u.State.files.makeAllExecutable()
		u.endWithUnknownResult()
	case name == "cp" || name == "mv" || name == "ln" || name == "install":
		u.copyFile(command.args())
	case name == "base64" && len(words) == 2 && (words[1] == "-d" || words[1] == "--decode"):
		u.decodeBase64()
	case !harmlessUtilities[path.Base(name)] || mayStartBootstrapService(u.State.files.disk, words):
		command.markAsRestOfBootstrap()
		u.forgetChangedFiles(name, command.args())
		u.noteUnreadableProgram(command.at)
	default:
		u.forgetChangedFiles(name, command.args())
		u.endWithUnknownResult()
	}
}

func (u utilities) cat(args []trace.Arg) {
	letters, names := splitOptions(args)
	if letters != "" {
		u.endWithUnknownResult()
		return
	}
	u.State.status = 0
	if len(names) == 0 {
		u.print(u.input())
	}
	for _, name := range names {
		content := u.State.files.read(name)
		if name.String() == "-" {
			content = u.input()
		}
		if !content.Known() {
			u.State.status = unknownStatus // the file may not exist
		}
		u.print(content)
	}
}

func (u utilities) tee(args []trace.Arg) {
	letters, names := splitOptions(args)
	mode := overwrite
	if strings.Contains(letters, "a") {
		mode = appendTo
	}
	for _, name := range names {
		u.State.files.write(u.Record, name, u.input(), mode)
	}
	u.print(u.input())
	u.State.status = 0
}

// copyFile follows cp, mv, ln and install in their simplest form, which has one file and its new name.
func (u utilities) copyFile(args []trace.Arg) {
	u.endWithUnknownResult()
	if _, names := splitOptions(args); len(names) >= 2 {
		u.State.files.copy(names[len(names)-2], names[len(names)-1])
	}
}

func (u utilities) decodeBase64() {
	decoded, err := base64.StdEncoding.DecodeString(u.input().String())
	if err != nil {
		u.endWithUnknownResult()
		return
	}
	u.print(u.input().Derive(string(decoded)))
	u.State.status = unknownStatus
}

// forgetChangedFiles makes unknown the files among a program's arguments, unless the program only reads them.
func (u utilities) forgetChangedFiles(name string, args []trace.Arg) {
	if readOnlyUtilities[name] {
		return
	}
	letters, files := splitOptions(args)
	// Without -i, sed only reads its files.
	if name == "sed" && !strings.Contains(letters, "i") {
		return
	}
	for _, file := range files {
		u.State.files.forget(file)
	}
}

var (
	// bootEnders are the programs that restartCommand and endlessCommand start with.
	bootEnders = lex.Set("reboot poweroff halt systemctl init shutdown sleep tail cloud-init")
	// restartCommand matches a command that restarts or stops the machine at once, such as "shutdown -r now".
	restartCommand = regexp.MustCompile(
		`^(reboot|poweroff|halt|systemctl (reboot|poweroff|halt)|init [06]|shutdown( -\w+)* (now|\+?0))( |$)`)
	// cloud-init is in endlessCommand because it cannot finish while one of its own scripts waits for it.
	endlessCommand = regexp.MustCompile(`^(sleep infinity|tail -[fF] |cloud-init status (-w|--wait))`)
)

// bootEndOf describes a command that restarts the machine or never returns. endsBoot is false for any other.
func bootEndOf(words []string, at trace.Span) (earlyEnd trace.EarlyEnd, endsBoot bool) {
	if !bootEnders[words[0]] {
		return earlyEnd, false
	}
	switch line := strings.Join(words, " "); {
	case restartCommand.MatchString(line):
		return trace.EarlyEnd{Kind: trace.Reboots, At: at, Why: "restarts or stops the instance"}, true
	case endlessCommand.MatchString(line):
		return trace.EarlyEnd{Kind: trace.Hangs, At: at, Why: "runs a command that never ends"}, true
	}
	return earlyEnd, false
}

// bootstrapServiceName matches the names of the services that may bootstrap a node.
var bootstrapServiceName = regexp.MustCompile(`kubelet|eks|boot|join|nodeadm|setup|init|provision|` +
	trace.UnknownMarker)

// mayStartBootstrapService says whether a command starts a service that the user data wrote, or one whose name
// suggests that it bootstraps the node.
func mayStartBootstrapService(disk *trace.Disk, words []string) bool {
	managesServices := words[0] == "systemctl" || words[0] == "service" || words[0] == "snap"
	isStart := func(word string) bool { return word == "start" || word == "restart" || word == "enable" }
	if !managesServices || !slices.ContainsFunc(words, isStart) {
		return false
	}
	return slices.ContainsFunc(words[1:], func(word string) bool {
		_, isWritten := disk.Get("/etc/systemd/system/" + strings.TrimSuffix(word, ".service") + ".service")
		return isWritten || bootstrapServiceName.MatchString(word)
	})
}

// isUtility says whether replay knows a program of the AMI by this name.
func isUtility(name string) bool { return harmlessUtilities[name] || fileUtilities[name] }

// fileUtilities are the programs whose effect on files replay works out.
var fileUtilities = lex.Set("cat tee chmod cp mv ln install")

// readOnlyUtilities are the programs that do not change the content of the files in their arguments.
var readOnlyUtilities = lex.Set(`awk chgrp chown cmp cut diff egrep file grep head jq logger ls md5sum mkdir sha256sum
	stat sysctl systemctl tail wc`)

// harmlessUtilities are the programs that are known not to bootstrap a node.
var harmlessUtilities = lex.Set(`amazon-cloudwatch-agent-ctl amazon-linux-extras apt apt-get apt-key auditctl
	augenrules awk aws base64 basename blkid blockdev cfn-signal chattr chgrp chkconfig chown chpasswd chronyc clear
	cloud-init cmp containerd crictl ctr curl cut date dd df diff dig dirname dmesg dnf docker dpkg dracut du
	ec2-metadata ec2metadata egrep ethtool expr fallocate file find findmnt free getenforce getent gpg grep groupadd
	growpart grub2-mkconfig grubby gunzip gzip head host hostname hostnamectl id imds ip ip6tables iptables
	iptables-save journalctl jq kill logger ls lsblk lscpu lsmod lvcreate lvextend max-pods-calculator.sh md5sum mdadm
	mkdir mkfs mkfs.ext4 mkfs.xfs mkswap mktemp modprobe mount mountpoint nc nproc nslookup nvidia-ctk nvidia-smi nvme
	openssl parted passwd pgrep ping pip pip3 ps pvcreate pwd readlink realpath resize2fs restorecon rm rmdir rmmod
	rpm rsync sed semanage seq service setenforce setup-local-disks sha256sum sleep snap sort ssh-keygen stat swapoff
	swapon sync sysctl systemctl tail tar timedatectl touch tr truncate tuned-adm type udevadm umount uname uniq unzip
	update-ca-certificates update-ca-trust useradd usermod vgcreate wc wget which whoami xfs_growfs yq yum
	yum-config-manager`)

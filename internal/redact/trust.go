package redact

import (
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file holds the lists of words that say how far a value in a script is trusted to be no secret, by the name that
// it is given or the command that gets it.

// trust is how much of a literal may stay, given its position.
type trust int

const (
	// keepPlain is the default: only plain settings and shapes that are known to be safe stay.
	keepPlain trust = iota
	// keepNames is for the places of names and of prose: all stays that does not look generated.
	keepNames
	// keepAll is for what the bootstrap reads, which stays as written.
	keepAll
)

var (
	// bootstrapSettings end the names that the bootstrap reads, in lower case and without punctuation.
	bootstrapSettings = strings.Fields(`clustername clusterca clustercertificate certificateauthority
		certificateauthoritydata apiserver apiserverendpoint apiserverurl clusterendpoint kubeletargs kubeletextraargs
		kubeletarguments bootstrapargs bootstrapextraargs bootstraparguments kubeproxyargs kubeproxyextraargs labels
		taints noproxy providerid hostnameoverride boundary clusterdns clusterdnsip dnsclusterip featuregates
		kubereserved systemreserved evictionhard evictionsoft cidr sandboximage`)
	// bootstrapWords show that a command or a file has to do with the bootstrap.
	bootstrapWords = []string{
		"kubelet", "nodeadm", "bootstrap.sh", "eksbootstrap", "/etc/eks", "/etc/kubernetes", "clusterca", "cluster-ca",
		"eksclustername", "apiserver-endpoint", "apiserverendpoint", "dns-cluster-ip", "max-pods", "maxpods",
	}
	// nameWords end the names of settings that hold a name, a place or a quantity.
	nameWords = lex.Set(`name names region zone az version release env environment stage type kind class path paths
		dir directory folder file files filename host hostname hosts server domain user username owner group groups
		bucket image repo repository registry role profile service unit package packages mode format query filters
		output description comment message title displayname cluster namespace nodegroup pool arch platform os team
		proxy endpoint url uri device label tag tags size limit max min bytes count timeout port interface driver
		provider action method encoding color foreground background stack resource timezone locale`)
	// namingParents are the keys and tables whose entries are names.
	namingParents = lex.Set("cluster kubelet kubernetes instance packages groups mounts ntp dns network kernel sysctl")
	// namingCommands take names as arguments: of packages, services, users and files.
	namingCommands = lex.Set(`yum dnf apt apt-get apt-mark rpm dpkg zypper apk snap pip pip3 amazon-linux-extras
		choco yum-config-manager systemctl service journalctl chkconfig modprobe rmmod sysctl mkdir rmdir cd pushd ls
		rm cp mv ln touch chmod chown chgrp tar unzip cat tee source which type useradd usermod groupadd id hostname
		hostnamectl timedatectl mount umount mkfs mdadm iptables ip6tables ip date local unset export declare readonly
		function install-windowsfeature install-module import-module enable-windowsoptionalfeature start-service
		stop-service restart-service get-service set-service rename-computer test-path join-path set-location param`)
	// conditionCommands choose a script's path by their arguments.
	conditionCommands = lex.Set("[ [[ test case for switch")
	// printers are often given a sentence.
	printers = lex.Set("echo printf logger write-host write-output write-warning write-error write-verbose throw")
	// filters take text from a pipe, and never a password.
	filters = lex.Set(`tee logger cat grep egrep cut awk sed tr jq yq base64 wc sort uniq head tail rev xargs bc sh bash
		crontab at envsubst systemd-cat wall out-file out-host out-null add-content set-content tee-object`)
	// wrappers are followed by another command.
	wrappers = lex.Set("sudo env nohup exec command time eval if then else elif while until do ! . call bash sh -")
)

// normalName drops a name's case and punctuation, so that --cluster-name is CLUSTER_NAME and ClusterName.
func normalName(name string) string {
	var out []byte
	for i := range len(name) {
		if lex.IsAlnum(name[i]) {
			out = append(out, name[i]|0x20) // this bit makes a letter small, and a digit has it already
		}
	}
	return string(out)
}

func isBootstrapSetting(name string) bool {
	return lex.HasSuffix(normalName(name), bootstrapSettings...)
}

// trustByName judges the value of a variable, a flag or a key by its name alone.
func trustByName(name string) trust {
	words := splitWords(name)
	switch {
	case len(words) == 0:
		return keepPlain
	case isBootstrapSetting(name):
		return keepAll
	case nameWords[words[len(words)-1]], lex.HasPrefix(name, "net.", "vm.", "fs.", "kernel."):
		return keepNames
	case lex.HasSuffix(normalName(name), "secretid", "parameter"):
		return keepNames
	}
	return keepPlain
}

// trustByParent judges the entries of a YAML key, or of the last part of a TOML table.
func trustByParent(name string) trust {
	if isBootstrapSetting(name) {
		return keepAll
	}
	if namingParents[strings.ToLower(name)] {
		return keepNames
	}
	return keepPlain
}

func isBootstrapProgram(word string) bool {
	word = strings.ToLower(strings.TrimRight(word, `"'\,]`))
	return lex.HasSuffix(word, "eks/bootstrap.sh", "start-eksbootstrap.ps1")
}

func mentionsBootstrap(text string) bool {
	return lex.Contains(strings.ToLower(text), bootstrapWords...)
}

// programName is a command's first word without its folder, its case and .exe.
func programName(word string) string {
	word = strings.Trim(word, `"'`)
	if len(word) > len("[[") {
		word = strings.Trim(word, "[,") // of a list in cloud-config
	}
	return strings.TrimSuffix(strings.ToLower(word[strings.LastIndexAny(word, `/\`)+1:]), ".exe")
}

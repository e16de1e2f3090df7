package analyzers

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// This file finds user data that loses the sandbox (pause) image, without which no pod starts. It reads the
// commands that the user data would run. Nothing is run, so a word that only the node can know is trace.UnknownMarker.

const (
	imageStore = "/var/lib/containerd"
	// firstWithCachedSandbox is the month from which AL2023 ships the sandbox image, and no longer pulls it.
	firstWithCachedSandbox = "v202411"
)

var (
	// otherSandbox matches user data that names another sandbox image, or loads the AMI's again.
	otherSandbox = regexp.MustCompile(`(?m)^[^#\n]*(sandbox_image|\bsandbox\s*=|pause\.tar|cache-pause-container)`)
	// loadsImage matches a command that puts images into the store, such as "ctr image import pause.tar".
	loadsImage = regexp.MustCompile(`^(ctr|nerdctl) .*\b(import|load)\b|^(ctr|nerdctl) .*localhost/kubernetes/pause`)
	// storeParts matches the store, all that is in it, or a part without which it holds no image.
	storeParts = regexp.MustCompile(`^` + imageStore + `(/\*|/io\.containerd\.(\*|(content|metadata)\.[^/]*))?$`)
)

// reviewSandboxImage finds user data that hides or empties containerd's image store, and puts nothing back.
// AL2023 ships the sandbox (pause) image in that store and cannot pull it again, so no pod can then start.
func reviewSandboxImage(plan *boot.Plan) []boot.Problem {
	release := plan.Input.AMIRelease
	canPullIt := plan.OS != evidence.AL2023 || (release != "" && release < firstWithCachedSandbox)
	if canPullIt || otherSandbox.MatchString(plan.Input.UserData.Text) {
		return nil
	}
	commands := withImpliedMounts(plan)
	at := slices.IndexFunc(commands, func(c trace.Command) bool { return harmToStore(c) != "" })
	if at < 0 || keepsStore(commands, at) {
		return nil
	}
	harmful := commands[at]
	harm := harmToStore(harmful)
	line := plan.Line(harmful.At)
	problem := boot.Problem{
		NotReady: true,
		Marks:    boot.MarkAt(harmful.At, "the sandbox image is lost here"),
		Outcome:  "the sandbox image is lost",
		Summary:  fmt.Sprintf("Line %d %s, which holds the AMI's sandbox image, so no pod can start.", line, harm),
		Fix: fmt.Sprintf("Before line %d, stop containerd and copy %s to the new place with cp -a. "+
			"Or load the image again afterwards: ctr --namespace k8s.io image import /etc/eks/pause.tar.",
			line, imageStore),
	}
	// A volume that the user data does not format may come from a snapshot that has the images.
	mayHoldImages := runsProgram(commands, "mount") && !runsProgram(commands, "mkfs")
	if !harmful.Certain || plan.RunsUnreadableCode || mayHoldImages {
		problem.Weight = boot.Suspect
		problem.Summary = fmt.Sprintf("Line %d %s, which holds the AMI's sandbox image. ", line, harm) +
			"No pod can start unless something else puts the image back."
	}
	return []boot.Problem{problem}
}

func programOf(command trace.Command) string { return path.Base(command.Words[0]) }

// runsProgram also counts a program's variants, such as mkfs.xfs.
func runsProgram(commands []trace.Command, name string) bool {
	return slices.ContainsFunc(commands, func(command trace.Command) bool {
		family, _, _ := strings.Cut(programOf(command), ".")
		return family == name
	})
}

// pathsOf returns the arguments that are absolute paths, or may be.
func pathsOf(command trace.Command) (paths []string) {
	for _, word := range command.Words[1:] {
		if _, value, isOption := strings.Cut(word, "="); isOption && strings.HasPrefix(word, "--") {
			word = value
		}
		if strings.HasPrefix(word, "/") || !trace.Known(word) {
			paths = append(paths, path.Clean(word))
		}
	}
	return paths
}

// isAtOrUnder says whether a path is the directory itself, or lies under it.
func isAtOrUnder(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

// withImpliedMounts returns the commands that the user data runs. After "mount -a", or the start of a mount
// unit, it adds a plain mount command for each mount that this makes.
func withImpliedMounts(plan *boot.Plan) (commands []trace.Command) {
	var fstab [][]string
	for line := range strings.Lines(plan.Files["/etc/fstab"].Content.String()) {
		fields := strings.Fields(line)
		if len(fields) > 2 && !strings.HasPrefix(fields[0], "#") && !strings.Contains(line, "noauto") {
			fstab = append(fstab, []string{"mount", fields[0], fields[1]})
		}
	}
	const unit = "var-lib-containerd.mount"
	source := trace.UnknownMarker
	for line := range strings.Lines(plan.Files["/etc/systemd/system/"+unit].Content.String()) {
		if what, found := strings.CutPrefix(strings.TrimSpace(line), "What="); found {
			source = what
		}
	}
	for _, command := range plan.Record.Commands {
		commands = append(commands, command)
		has := func(words ...string) bool {
			return slices.ContainsFunc(command.Words, func(word string) bool { return slices.Contains(words, word) })
		}
		var implied [][]string
		switch program := programOf(command); {
		case program == "mount" && has("-a", "-av", "-va", "--all"):
			implied = fstab
			fstab = nil // what is mounted is not mounted again
		case program == "systemctl" && has(unit) && has("start", "restart", "--now"):
			implied = [][]string{{"mount", source, imageStore}}
		}
		for _, words := range implied {
			commands = append(commands, trace.Command{At: command.At, Words: words, Certain: command.Certain})
		}
	}
	return commands
}

// harmToStore says what a command does to the image store, such as "empties /var/lib/containerd". It is
// empty for a command that leaves the store in place. A symbolic link needs no case of its own, because
// the directory must first be moved or deleted.
func harmToStore(command trace.Command) string {
	paths := pathsOf(command)
	if len(paths) == 0 {
		return ""
	}
	line := strings.Join(command.Words, " ")
	target := paths[len(paths)-1]
	switch programOf(command) {
	case "mount":
		keepsContent := strings.Contains(line, "remount") || strings.Contains(line, "--make-") ||
			(len(paths) > 1 && paths[0] == target)
		coversStore := isAtOrUnder(imageStore, target)
		if coversStore && !keepsContent {
			return "mounts a volume over " + imageStore
		}
	case "rm":
		if slices.ContainsFunc(paths, storeParts.MatchString) {
			return "empties " + imageStore
		}
	case "mv":
		if storeParts.MatchString(paths[0]) && len(paths) > 1 {
			return "moves " + imageStore + " away"
		}
	case "find":
		if strings.HasSuffix(line, imageStore+" -mindepth 1 -delete") {
			return "empties " + imageStore
		}
	}
	return ""
}

// keepsStore says whether the images may survive the harmful command, which is given by its index.
// They do if the user data copies them to the new volume, or loads the sandbox image again.
func keepsStore(commands []trace.Command, harmful int) bool {
	mounted := mountedPaths(commands)
	for i, command := range commands {
		program := programOf(command)
		paths := pathsOf(command)
		line := program + " " + strings.Join(command.Words[1:], " ")
		isCopy := (program == "cp" || program == "rsync" || program == "mv") && len(paths) > 0
		switch {
		case i >= harmful && loadsImage.MatchString(line):
			return true
		case program == "tar" && (slices.ContainsFunc(paths, isInStore) || slices.Contains(paths, "/var/lib")):
			return true
		case isCopy && i > harmful && copiesBack(paths, mounted):
			return true
		case isCopy && i <= harmful && copiesOut(paths, mounted):
			return true
		}
	}
	return false
}

func isInStore(name string) bool { return isAtOrUnder(name, imageStore) }

// overlaps says whether two paths are the same, or one lies under the other.
func overlaps(a, b string) bool { return isAtOrUnder(a, b) || isAtOrUnder(b, a) }

// mayBeMounted says whether a copy lands in a place that is mounted or linked. Any other copy is only a backup.
func mayBeMounted(target string, mounted []string) bool {
	return !trace.Known(target) || slices.ContainsFunc(mounted, func(name string) bool {
		return overlaps(target, name)
	})
}

// copiesOut says whether a copy with these paths may take the store to its new volume, before the harm.
func copiesOut(paths, mounted []string) bool {
	if len(paths) == 1 {
		// The other path is relative, so it may be on the new volume, or be the store itself.
		return isInStore(paths[0]) || mayBeMounted(paths[0], mounted)
	}
	from := strings.TrimSuffix(paths[0], "/*")
	mayBeFromStore := overlaps(from, imageStore) || !trace.Known(from)
	return mayBeFromStore && mayBeMounted(paths[len(paths)-1], mounted)
}

// copiesBack says whether a copy with these paths may refill the store, after the harm.
func copiesBack(paths, mounted []string) bool {
	target := paths[len(paths)-1]
	isFromBackup := strings.Contains(paths[0], "containerd") && !isInStore(paths[0])
	return overlaps(target, imageStore) || (isFromBackup && mayBeMounted(target, mounted))
}

// mountedPaths lists the places, other than the store and its parents, that the commands mount or link.
func mountedPaths(commands []trace.Command) []string {
	var mounted []string
	for _, command := range commands {
		if program := programOf(command); program == "mount" || program == "ln" {
			mounted = append(mounted, pathsOf(command)...)
		}
	}
	slices.Sort(mounted)
	holdsStore := func(name string) bool { return isAtOrUnder(imageStore, name) }
	return slices.DeleteFunc(slices.Compact(mounted), holdsStore)
}

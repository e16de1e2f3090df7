package boot

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// This file reads the cloud-config parts of user data, and applies them as cloud-init does. The commands of bootcmd and
// runcmd become shell scripts for the replay, and write_files fills its model of the disk. Nothing is executed.

// The keys of a cloud-config whose lists replay follows.
const (
	bootcmdKey    = "bootcmd"
	runcmdKey     = "runcmd"
	writeFilesKey = "write_files"
)

// cloudConfig is all the cloud-config parts, merged.
type cloudConfig struct {
	// lists holds the items of bootcmd, runcmd and write_files, by that key.
	lists map[string][]*unwrap.Value
	// diskCommands holds the commands that cloud-init runs for fs_setup and mounts.
	diskCommands []trace.Command
}

// misspelledListKey matches the keys above, and their likely misspellings, such as run_cmd and write-files.
var misspelledListKey = regexp.MustCompile(`(?i)^(run|boot)[_-]?(cmd|command)s?$|^write[_-]?files?$`)

// readCloudConfig merges one part into c.config.
func (c *cloudInit) readCloudConfig(part unwrap.Part) {
	root, _, err := unwrap.YAML(part.Body)
	if !c.checkParsed(err, cloudConfigDocument) {
		return
	}
	appends := part.Merges || root.Get("merge_how") != nil || root.Get("merge_type") != nil
	for _, entry := range root.Entries() {
		switch key := entry.Key.String(); key {
		// These modules restart the machine or run other tools, and replay cannot know what that does.
		case "power_state", "chef", "puppet", "salt_minion", "ansible":
			c.Record.UnreadableCode = append(c.Record.UnreadableCode, entry.At)
		case "fs_setup":
			c.config.diskCommands = append(c.config.diskCommands, mkfsCommands(entry)...)
		case "mounts":
			c.config.diskCommands = append(c.config.diskCommands, mountCommands(entry)...)
		case bootcmdKey, runcmdKey, writeFilesKey:
			c.mergeList(entry, appends)
		default:
			if misspelledListKey.MatchString(key) {
				c.report(misspelledKeyProblem(c.Plan, entry))
			}
		}
	}
}

// mergeList stores one of a part's lists. It replaces the list of an earlier part, unless the part asks to append.
func (c *cloudInit) mergeList(list *unwrap.Value, appends bool) {
	key := list.Key.String()
	earlier := c.config.lists[key]
	switch {
	case list.Kind == unwrap.Null:
		return
	case list.Kind != unwrap.List:
		c.report(notCommandListProblem(c.Plan, key, list))
	case appends:
		c.config.lists[key] = append(earlier, list.Items...)
	default:
		// Report a bootstrap call that is lost with the earlier list.
		for _, item := range earlier {
			for _, word := range item.Elements() { // a command that is one string is its own only element
				if callAt, found := bootstrapShUse.find(word.Text); found {
					c.report(replacedListProblem(c.Plan, list, callAt))
				}
			}
		}
		c.config.lists[key] = list.Items
	}
}

// mkfsCommands returns an mkfs command for each item of fs_setup, so that rules see it as they see a script's.
func mkfsCommands(fsSetup *unwrap.Value) (commands []trace.Command) {
	for _, item := range fsSetup.Elements() {
		words := []string{"mkfs", item.Get("device").Scalar().String()}
		commands = append(commands, trace.Command{At: item.At, Words: words, Certain: true})
	}
	return commands
}

// mountCommands does the same for the items of mounts that are mounted at boot.
func mountCommands(mounts *unwrap.Value) (commands []trace.Command) {
	// Each item has the fields of a line of /etc/fstab.
	const device, mountPoint, options = 0, 1, 3
	for _, item := range mounts.Elements() {
		fields := item.Elements()
		isOnDemand := len(fields) > options && strings.Contains(fields[options].Scalar().String(), "noauto")
		if len(fields) > mountPoint && !isOnDemand {
			words := []string{"mount", fields[device].Scalar().String(), fields[mountPoint].Scalar().String()}
			commands = append(commands, trace.Command{At: item.At, Words: words, Certain: true})
		}
	}
	return commands
}

// applyCloudConfig runs bootcmd, sets up the disks and writes the files. It keeps runcmd for the last stage.
func (c *cloudInit) applyCloudConfig() {
	if script, ok := c.scriptOfList(bootcmdKey); ok {
		c.machine.Run(script)
	}
	c.Record.Commands = append(c.Record.Commands, c.config.diskCommands...)
	for _, item := range c.config.lists[writeFilesKey] {
		if isWritten := c.writeFile(item); !isWritten {
			c.Record.HaltAtLimit("%v", unwrap.ErrLimit)
			c.Record.LocateHaltIfAny(item.At)
			return
		}
	}
	if script, ok := c.scriptOfList(runcmdKey); ok {
		c.scripts = append(c.scripts, namedScript{name: runcmdKey, body: script})
	}
}

// decodeCost is how many times more it costs to unpack a byte than to copy one.
const decodeCost = 16

// writeFile writes one item of write_files. It returns false if the content is too large for replay.
func (c *cloudInit) writeFile(item *unwrap.Value) bool {
	name := item.Get("path").Scalar().String()
	content := item.Get("content").Scalar()
	encoding := item.Get("encoding").Scalar().String()
	isEncoded := encoding != "" && encoding != "text/plain"
	if isDownloaded := item.Get("source") != nil; isEncoded || isDownloaded {
		// Decode finds base64 and gzip by itself, and fails only at a limit. If it gives nothing, the content is
		// unknown.
		decoded, err := unwrap.Decode(content)
		if err != nil || !c.Record.AllowValueSize(decoded.Len()*decodeCost) {
			return false
		}
		content = firstNonEmpty(decoded, trace.Plain(trace.UnknownMarker))
	}
	if appends, _ := item.Get("append").Switch(); appends {
		old, exists := c.machine.Files[name]
		if !exists {
			old.Content = trace.Plain(trace.UnknownMarker + "\n") // the AMI may have the file
		}
		content = c.Record.Concat(old.Content, content)
	}
	c.machine.Files[name] = trace.File{Content: content, NotExecutable: deniesExecute(item.Get("permissions"))}
	return true
}

// deniesExecute says whether the permissions of a written file are known to let nobody run it. cloud-init reads a
// string as octal, and takes a number as YAML does: 0755 is octal, and 755 is decimal.
func deniesExecute(permissions *unwrap.Value) bool {
	const anyExecuteBit = 0o111
	written := cmp.Or(permissions.Scalar().String(), "0644")
	base := 8
	if permissions.Is(unwrap.Int) && !strings.HasPrefix(written, "0") {
		base = 10
	}
	mode, err := strconv.ParseUint(strings.TrimPrefix(written, "0o"), base, 32)
	return err == nil && mode&anyExecuteBit == 0
}

// scriptOfList joins the items of bootcmd or runcmd into a script, as cloud-init's shellify does. It returns false if
// there is nothing to run.
func (c *cloudInit) scriptOfList(key string) (script trace.Text, ok bool) {
	items := c.config.lists[key]
	lines := []trace.Text{trace.Plain("#!/bin/sh")}
	for _, item := range items {
		switch item.Kind {
		case unwrap.Null:
			continue
		case unwrap.String:
			lines = append(lines, item.Text)
		case unwrap.List:
			lines = append(lines, shellQuote(item.Items))
		default:
			c.report(notCommandListProblem(c.Plan, key, item))
			return trace.Text{}, false
		}
	}
	lines = append(lines, trace.Text{}) // so that the script ends in a newline
	return c.Record.Join(lines, "\n"), len(items) > 0
}

// shellQuote returns a command line with each of the words in single quotes.
func shellQuote(words []*unwrap.Value) trace.Text {
	quote := trace.Plain("'")
	var quoted []trace.Text
	for _, word := range words {
		quoted = append(quoted, trace.Concat(quote, word.Scalar().Replace("'", `'\''`), quote))
	}
	return trace.Join(quoted, " ")
}

func misspelledKeyProblem(plan *Plan, entry *unwrap.Value) Problem {
	return Problem{
		Cause:  NotExecuted,
		Weight: scriptLost,
		Summary: fmt.Sprintf("cloud-init does not know the key %s on line %d, so nothing under it will run.",
			entry.Key, plan.Line(entry.At)),
		Fix:   "Change the key to runcmd, bootcmd or write_files.",
		Marks: MarkAt(entry.At, "unknown key"),
	}
}

// replacedListProblem describes a list that replaces the earlier one in which the bootstrap is called.
func replacedListProblem(plan *Plan, list *unwrap.Value, callAt trace.Span) Problem {
	return Problem{
		Cause:  NotExecuted,
		Weight: scriptLost,
		Summary: fmt.Sprintf("The %s list on line %d replaces the earlier one, "+
			"so the bootstrap call in that list will not run.",
			list.Key, plan.Line(list.At)),
		Fix: "Put all the commands in one list, or give the later part the header Merge-Type: " +
			"list(append)+dict(recurse_array)+str().",
		Marks: []Mark{{At: list.At, Note: "replaces the earlier list"}, {At: callAt, Note: "will not run"}},
	}
}

// notCommandListProblem describes a list, or an item of it, that YAML reads as another kind of value.
func notCommandListProblem(plan *Plan, key string, node *unwrap.Value) Problem {
	return Problem{
		Cause:  Syntax,
		Weight: scriptLost,
		Summary: fmt.Sprintf("YAML reads line %d as %s, so cloud-init rejects all of %s.",
			plan.Line(node.At), node.Kind, key),
		Fix: fmt.Sprintf("Make %s a list, and put quotes around any command that has a colon followed "+
			"by a space.", key),
		Marks: MarkAt(node.At, "YAML reads "+string(node.Kind)+" here"),
	}
}

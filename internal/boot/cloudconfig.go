package boot

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/shell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// cloudConfig is the cloud-config parts, merged.
type cloudConfig struct {
	bootcmd, runcmd, writeFiles []*unwrap.Node
	// disks holds the commands that fs_setup and mounts stand for.
	disks []trace.Command
}

// parsed reports a YAML or TOML document that did not parse, and says whether it did.
func (r *replayer) parsed(err error, what string, weight Weight) bool {
	failure, failed := errors.AsType[*unwrap.SyntaxError](err)
	if !failed {
		if err != nil {
			r.Record.Refuse("%v", err)
		}
		return err == nil
	}
	line := r.wholeLines(failure.At)
	if !trace.Known(r.Written(line)) || failure.At.Empty() && len(r.Record.Unseen) > 0 {
		if strings.Contains(r.Written(line), evidence.Mask) && !r.Input.UserData.Partial {
			r.Record.Leave(line, "that line has a masked value and does not parse")
		}
		r.Opaque = true
		return false
	}
	if r.reportPlaceholderOn(line, weight) {
		return false
	}
	number := r.Line(failure.At)
	problem := Problem{
		Cause: Syntax, Weight: weight, Marks: At(failure.At, failure.Message), Fix: fmt.Sprintf("Correct line %d.", number),
		Summary: fmt.Sprintf("%s does not parse at line %d, so the node drops all of it: %s.", what, number, failure.Message),
		Outcome: fmt.Sprintf("user data does not parse at line %d", number),
	}
	text := r.Written(line)
	if indent := text[:len(text)-len(strings.TrimLeft(text, " \t"))]; strings.Contains(indent, "\t") && what != settingsName {
		before := r.Origin(trace.Span{Start: max(line.Start-1, 0)}).Text
		problem.Fix = fmt.Sprintf("Indent line %d with spaces. YAML allows no tabs there.", number)
		problem.Edits = Replace(trace.Span{Start: line.Start, End: line.Start + len(indent)}, before[:len(before)-len(strings.TrimLeft(before, " "))])
	}
	if !failure.Earlier.Empty() {
		problem.Marks = append(problem.Marks, Mark{failure.Earlier, "the first time"})
		problem.Fix = fmt.Sprintf("Keep one of lines %d and %d, and move what belongs to the other under it.", r.Line(failure.Earlier), number)
	}
	r.report(problem)
	return false
}

var commandsKey = regexp.MustCompile(`(?i)^(run|boot)[_-]?(cmd|command)s?$|^write[_-]?files?$`)

func (r *replayer) readCloudConfig(config *cloudConfig, part unwrap.Part) {
	if isNodeConfig(part.Body.String()) {
		r.ignored(part)
		return
	}
	root, _, err := unwrap.YAML(part.Body)
	if !r.parsed(err, "The cloud-config", loses) {
		return
	}
	merges := part.Merges || root.Get("merge_how") != nil || root.Get("merge_type") != nil
	lists := map[string]*[]*unwrap.Node{"bootcmd": &config.bootcmd, "runcmd": &config.runcmd, "write_files": &config.writeFiles}
	for _, entry := range root.Entries() {
		key := entry.Key.String()
		switch list, known := lists[key]; {
		case key == "power_state" || key == "chef" || key == "puppet" || key == "salt_minion" || key == "ansible":
			r.Record.Unseen = append(r.Record.Unseen, entry.At)
		case key == "fs_setup" || key == "mounts":
			config.disks = append(config.disks, diskCommands(entry)...)
		case !known && commandsKey.MatchString(key):
			r.report(Problem{
				Cause: NotExecuted, Weight: loses, Marks: At(entry.At, "cloud-init has no such key"),
				Summary: fmt.Sprintf("cloud-init ignores the key %s on line %d, so nothing under it runs.", key, r.Line(entry.At)),
				Fix:     "Spell the key runcmd, bootcmd or write_files.",
			})
		case !known || entry.Kind == unwrap.Null:
		case entry.Kind != unwrap.List:
			r.notCommands(key, entry)
		case merges:
			*list = append(*list, entry.Items...)
		default:
			r.checkReplaced(*list, entry)
			*list = entry.Items
		}
	}
}

// diskCommands spells the items of fs_setup or mounts as the commands that cloud-init runs for them.
func diskCommands(entry *unwrap.Node) (commands []trace.Command) {
	for _, item := range entry.Elements() {
		words := []string{"mkfs", item.Get("device").Value().String()}
		if entry.Key.String() == "mounts" {
			const optionsField = 3
			fields := item.Elements()
			onDemand := len(fields) > optionsField && strings.Contains(fields[optionsField].Value().String(), "noauto")
			if len(fields) < 2 || onDemand {
				continue
			}
			words = []string{"mount", fields[0].Value().String(), fields[1].Value().String()}
		}
		commands = append(commands, trace.Command{At: item.At, Words: words, Certain: true})
	}
	return commands
}

// checkReplaced reports a bootstrap command that a later list of the same key replaces.
func (r *replayer) checkReplaced(earlier []*unwrap.Node, later *unwrap.Node) {
	for _, item := range earlier {
		for _, word := range item.Elements() {
			if at, found := search(word.Text, "bootstrap.sh", bootstrapUse); found {
				r.report(Problem{
					Cause: NotExecuted, Weight: loses, Marks: []Mark{{later.At, "replaces the earlier list"}, {at, "never runs"}},
					Summary: fmt.Sprintf("The %s on line %d replaces the earlier one, which holds the bootstrap call.", later.Key, r.Line(later.At)),
					Fix:     "Put all the commands in one list, or give the later part the header Merge-Type: list(append)+dict(recurse_array)+str().",
				})
			}
		}
	}
}

func (r *replayer) notCommands(key string, node *unwrap.Node) {
	r.report(Problem{
		Cause: Syntax, Weight: loses, Marks: At(node.At, "YAML reads "+string(node.Kind)+" here"),
		Summary: fmt.Sprintf("YAML reads line %d as %s, so cloud-init rejects all of %s.", r.Line(node.At), node.Kind, key),
		Fix:     "Make " + key + " a list, and put quotes around any command that holds a colon and a space.",
	})
}

// applyCloudConfig runs bootcmd and writes the files. It returns runcmd, which runs later.
func (r *replayer) applyCloudConfig(config *cloudConfig, machine *shell.Machine) []script {
	if commands, ok := r.commands("bootcmd", config.bootcmd); ok {
		machine.Run(commands)
	}
	r.Record.Commands = append(r.Record.Commands, config.disks...)
	for _, file := range config.writeFiles {
		content := file.Get("content").Value()
		name := file.Get("path").Value().String()
		if encoding := file.Get("encoding").Value().String(); encoding != "" && encoding != "text/plain" || file.Get("source") != nil {
			decoded, err := unwrap.Decode(content)
			if content = decoded; err != nil || !r.Record.Afford(decoded.Len()*16) {
				r.Record.Refuse("%v", unwrap.ErrLimit)
				r.Record.Locate(file.At)
				return nil
			}
			if content.Len() == 0 {
				content = trace.Plain(trace.Unknown)
			}
		}
		if file.Get("append").Is(unwrap.Bool) && file.Get("append").Value().String() != "false" {
			old, written := machine.Files[name]
			if !written {
				old.Content = trace.Plain(trace.Unknown + "\n")
			}
			content = r.Record.Concat(old.Content, content)
		}
		mode := cmp.Or(file.Get("permissions").Value().String(), "0644")
		machine.Files[name] = trace.File{Content: content, NotExecutable: mode[0] == '0' && strings.Trim(mode, "0246o") == ""}
	}
	if commands, ok := r.commands("runcmd", config.runcmd); ok {
		return []script{{"runcmd", commands}}
	}
	return nil
}

// commands joins a list into a script, as cloud-init's shellify does.
func (r *replayer) commands(key string, items []*unwrap.Node) (trace.Text, bool) {
	lines := []trace.Text{trace.Plain("#!/bin/sh")}
	for _, item := range items {
		switch item.Kind {
		case unwrap.Null:
		case unwrap.String:
			lines = append(lines, item.Text)
		case unwrap.List:
			var words []trace.Text
			for _, word := range item.Items {
				words = append(words, trace.Concat(trace.Plain("'"), word.Value().Replace("'", `'\''`), trace.Plain("'")))
			}
			lines = append(lines, trace.Join(words, " "))
		default:
			r.notCommands(key, item)
			return trace.Text{}, false
		}
	}
	return r.Record.Join(append(lines, trace.Text{}), "\n"), len(items) > 0
}

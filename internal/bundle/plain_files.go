package bundle

import (
	"cmp"
	"fmt"
	"iter"
	"path"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file adds user data and logs to a bundle as plain text files, for a reader who does not have the tool.

// file is one file of a bundle. Its source is the name under which findings cite its text.
type file struct {
	name, source string
	data         []byte
}

// plainFiles yields the files of every group, each with a path that no other has.
func plainFiles(snapshot *evidence.Snapshot) iter.Seq[file] {
	return func(yield func(file) bool) {
		paths := usedPaths{}
		for _, cluster := range snapshot.Clusters {
			clusterFolder := path.Join("evidence", safeName(cmp.Or(cluster.Name, "cluster")))
			for _, group := range cluster.Groups {
				folder := path.Join(clusterFolder, safeName(cmp.Or(group.Name, "group")))
				for _, file := range groupFiles(group) {
					file.name = paths.unique(path.Join(folder, file.name))
					if !yield(file) {
						return
					}
				}
			}
		}
	}
}

// usedPaths counts each path in lower case, because Windows and macOS take names that differ only in case for
// one file.
type usedPaths map[string]int

// unique returns the path, with "~2", "~3" and so on before its extension if it has been used already.
func (u usedPaths) unique(name string) string {
	key := strings.ToLower(name)
	u[key]++
	if u[key] == 1 {
		return name
	}
	extension := path.Ext(name)
	return fmt.Sprintf("%s~%d%s", strings.TrimSuffix(name, extension), u[key], extension)
}

func groupFiles(group evidence.Group) []file {
	var files []file
	addUserData := func(name string, fact evidence.Fact[evidence.Document]) {
		if document, known := fact.Get(); known {
			files = append(files, file{name: name, source: document.Source, data: []byte(document.Text)})
		}
	}
	if group.UserTemplate != nil {
		addUserData("user-data.txt", group.UserTemplate.UserData)
	}
	next := group.NextTemplate
	if next != nil && (group.UserTemplate == nil || next.UserData != group.UserTemplate.UserData) {
		addUserData("user-data-of-next-launch.txt", next.UserData)
	}
	for _, template := range group.OtherTemplates {
		addUserData(safeName("user-data-of-version-"+template.Version)+".txt", template.UserData)
	}
	for _, instance := range group.Instances.Value {
		folder := safeName(cmp.Or(instance.ID, "node"))
		addUserData(path.Join(folder, "user-data.txt"), instance.UserData)
		for _, log := range instance.Logs {
			// The source "/var/log/messages on i-0a1b2c3d" becomes the file "messages.log".
			name, _, _ := strings.Cut(log.Source, " on ")
			name = strings.TrimSuffix(safeName(name[strings.LastIndexAny(name, `/\`)+1:]), ".log")
			files = append(files, file{name: path.Join(folder, name+".log"), source: log.Source, data: logText(log)})
		}
	}
	return files
}

// logText returns a log's lines, with a note wherever lines were left out.
func logText(log evidence.Log) []byte {
	var text []byte
	last := 0
	skipTo := func(number int) {
		if number > last+1 {
			text = fmt.Appendf(text, "[lines %d to %d left out]\n", last+1, number-1)
		}
		last = number
	}
	for _, line := range log.Lines {
		skipTo(line.Number)
		text = append(append(text, line.Text...), '\n')
	}
	skipTo(log.Total + 1)
	return text
}

var (
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._]+`)
	// deviceName matches the names that Windows reserves.
	deviceName = regexp.MustCompile(`^(?i:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)`)
)

// safeName turns a name that a node or a tag may have chosen into a harmless file name.
func safeName(name string) string {
	name = unsafeInName.ReplaceAllString(name, "-")
	const maxLength = 64
	name = strings.Trim(name[:min(len(name), maxLength)], ".-")
	if name == "" || deviceName.MatchString(name) {
		return "_" + name
	}
	return name
}

package status

// This file parses the AWS CLI's --output text and --output table into a [tree]. The tree gets the keys that the same
// answer has in JSON, so that the same code can read both.

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
)

var (
	// textRow matches the first row of --output text, such as "NODEGROUP" and a tab.
	textRow = regexp.MustCompile(`^(?:ACTIVITIES|NODEGROUP|ISSUES|RESERVATIONS|INSTANCES|ACCESSENTRY)\t`)
	// tableStart matches the top of --output table: a line of dashes, and then "|  DescribeNodegroup  |".
	tableStart = regexp.MustCompile(`^\s*-{10,}\n\s*\|\s+Describe\w+\s+\|`)
	// timeValue matches "2025-06-03T11:46:09+00:00".
	timeValue = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\S+$`)
	// iamARN matches "arn:aws:iam::111122223333:role/nodes".
	iamARN = regexp.MustCompile(`^arn:[\w-]+:iam::`)
	// upperStatus matches the status of a node group, such as "CREATE_FAILED".
	upperStatus = regexp.MustCompile(`^(?:ACTIVE|DEGRADED|\w+_FAILED|(?:CREAT|UPDAT|DELET)ING)$`)
)

// ReadCLIRows reads the AWS CLI's --output text or table, and reports whether the text is that.
func (f *Facts) ReadCLIRows(text Text) bool {
	isTable := tableStart.MatchString(text.Body)
	if !isTable && !textRow.MatchString(text.Body) {
		return false
	}
	r := f.newReader(text)
	root := r.parseTextRows()
	if isTable {
		root = r.parseTableRows()
	}
	return r.readObjects(root, root)
}

// parseTextRows parses --output text, whose values have no names. The AWS CLI sorts them by name and leaves out
// those that are not set, so each is found by its shape, or by its place beside another.
func (r *textReader) parseTextRows() *tree {
	root := &tree{}
	object := root
	resourceIDs := &tree{} // those of the last issue
	for i, line := range r.lines {
		row := strings.Split(strings.TrimSpace(line), "\t")
		number := r.LinesAbove + i + 1
		if len(row) < 2 {
			continue
		}
		last := row[len(row)-1]
		// addMatch adds the first value that has the pattern's shape, and returns its place in the row.
		addMatch := func(key string, pattern *regexp.Regexp) int {
			at := slices.IndexFunc(row, pattern.MatchString)
			if at > 0 {
				object.add(key, row[at], number)
			}
			return at
		}
		switch row[0] {
		case "ACTIVITIES":
			object = root.add(itemKey, "", number)
			object.add("ActivityId", row[1], number)
			// The row ends with the status code, or with the code and then a message.
			if hasMessage := len(row) > 2 && strings.Contains(last, " "); hasMessage {
				object.add("StatusCode", row[len(row)-2], number)
				object.add("StatusMessage", last, number)
			} else {
				object.add("StatusCode", last, number)
			}
		case "NODEGROUP":
			object = root.add("nodegroup", "", number)
			addMatch("status", upperStatus)
			// In the order of names, nodegroupArn and nodegroupName follow nodeRole.
			if at := addMatch("nodeRole", iamARN); at > 0 && at+2 < len(row) {
				object.add("nodegroupArn", row[at+1], number)
				object.add("nodegroupName", row[at+2], number)
			}
		case "ISSUES":
			if !object.has("health") {
				object.add("health", "", number).add("issues", "", number)
			}
			issue := object.at("health", "issues").add(itemKey, "", number)
			issue.add("code", row[1], number)
			issue.add("message", last, number)
			resourceIDs = issue.add("resourceIds", "", number)
		case "RESOURCEIDS":
			resourceIDs.add(itemKey, last, number)
		case "INSTANCES":
			object = root.add(itemKey, "", number)
			addMatch("InstanceId", awsname.PostedInstanceID)
			addMatch("LaunchTime", timeValue)
		case "STATE", "STATEREASON":
			object.add(row[0], last, number)
		case "ACCESSENTRY":
			object = root.add(itemKey, "", number)
			if at := addMatch("principalArn", iamARN); at > 0 && at+1 < len(row) {
				object.add("type", row[at+1], number)
			}
		}
	}
	return root
}

// parseTableRows parses --output table, which is made of nested boxes. The number of bars at the start of a line
// is its depth. Under a box's title come either names beside their values, or a row of names above rows of values.
func (r *textReader) parseTableRows() *tree {
	root := &tree{}
	open := []*tree{root} // the boxes around the current line, outermost first
	var list *tree        // the field of the last title
	var names []string    // the row of names under that title, if it has one
	isRow := func(i int) bool { return i >= 0 && i < len(r.lines) && len(cellsOf(r.lines[i])) > 0 }
	for i, line := range r.lines {
		cells := cellsOf(line)
		number := r.LinesAbove + i + 1
		line = strings.TrimSpace(line)
		depth := len(line) - len(strings.TrimLeft(line, "|"))
		// Titles and rows of names have a border above and below them.
		isAlone := !isRow(i-1) && !isRow(i+1)
		switch top := open[len(open)-1]; {
		case len(cells) == 0 || depth < 2 || depth > maxDepth:
			continue // This is a border, or the outermost box, which has only the name of the call.
		case len(cells) == 1 && isAlone && titleWord.MatchString(cells[0]): // a title
			open = open[:min(len(open), depth-1)]
			list = open[len(open)-1].fieldOfTitle(cells[0], number)
			names = nil
			open = append(open, list.nextElement(number))
		case names == nil && isAlone && !slices.ContainsFunc(cells, isValue): // a row of names
			names = cells
		case len(names) == len(cells): // a row of values under those names
			if len(top.children) > 0 {
				top = list.nextElement(number)
				open[len(open)-1] = top
			}
			for at, name := range names {
				top.add(name, cells[at], number)
			}
		case len(cells) == 2: // a name beside its value
			top.add(cells[0], cells[1], number)
		case list != nil: // one value of a plain list
			list.add(itemKey, cells[0], number)
		}
	}
	return root
}

// titleWord matches a title or a name in a table, such as "Activities".
var titleWord = regexp.MustCompile(`^[A-Za-z]+$`)

func isValue(cell string) bool { return !titleWord.MatchString(cell) }

// cellsOf returns the cells of a table's row, or nil for a border or any other line.
func cellsOf(line string) []string {
	inner := strings.Trim(strings.TrimSpace(line), "|")
	if !strings.Contains(line, "|") || strings.HasPrefix(inner, "+-") {
		return nil
	}
	cells := strings.Split(inner, "|")
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}

// fieldOfTitle returns the field for a box's title, and adds it the first time. The AWS CLI repeats the title for
// each element of a list.
func (t *tree) fieldOfTitle(title string, line int) *tree {
	if found := t.at(foldKey(title)); found != nil {
		return found
	}
	return t.add(title, "", line)
}

// nextElement returns the tree for the next values of a box: a new element if the field is a list, and otherwise
// the field itself.
func (t *tree) nextElement(line int) *tree {
	if slices.Contains([]string{"activities", "issues", "reservations", "instances", "tags"}, t.key) {
		return t.add(itemKey, "", line)
	}
	return t
}

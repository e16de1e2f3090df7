package status

// This file reads a copy of the aws-auth ConfigMap. People cut such a copy short and hide values in it, so the main
// task is to tell a row that is wrong from one that is only incomplete.

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
)

// awsAuthCopy is the aws-auth ConfigMap as far as a text shows it.
type awsAuthCopy struct {
	// rows holds all rows of mapRoles. Those for people are dropped later, when the node roles are known.
	rows []evidence.AuthRow
	// parseError says why the authenticator cannot parse mapRoles. It is empty if it can, or if that is not known.
	parseError string
	// partial is true if rows may be missing, so that a missing role proves nothing.
	partial bool
}

// readAWSAuth reads the aws-auth ConfigMap, its mapRoles alone, or only the list of rows. A tree's keys are in lower
// case. Its yamlNode is nil if the text is not valid YAML, and was read by its indentation alone.
func (r *textReader) readAWSAuth(configMap *tree) {
	mapRoles := cmp.Or(configMap.at("data", "maproles"), configMap.at("maproles"), configMap)
	list := mapRoles
	if mapRoles.value != "" { // In a ConfigMap, the list is a string of YAML.
		list, _ = parse(mapRoles.value, mapRoles.line)
	}
	// A faithful copy is the whole ConfigMap, as valid YAML, with nothing hidden in mapRoles.
	isFaithful := configMap.yamlNode != nil && configMap.has("kind") && !isMasked(mapRoles.value)
	found := &awsAuthCopy{partial: !isFaithful}
	if isFaithful {
		found.parseError = mapRolesError(mapRoles.value)
	}
	lastLine := r.LinesAbove + strings.Count(strings.TrimRightFunc(r.Body, unicode.IsSpace), "\n") + 1
	for _, item := range list.items() {
		row := decodeAs[evidence.AuthRow](item)
		row.From = r.place(item.lineOf("rolearn"))
		isUnknown := row.RoleARN == "" || isMasked(row.Username) || hasMaskedGroup(item)

		// A row that looks wrong may only have lost a part: at the end of the text, or where the YAML is broken.
		hasNodesGroup := slices.Contains(row.Groups, "system:nodes")
		// A node's row has two groups, system:bootstrappers and system:nodes, and a username that ends in "}}".
		isShort := row.Username == "" || (!hasNodesGroup && len(row.Groups) < 2)
		isComplete := hasNodesGroup && strings.HasSuffix(row.Username, "}}")
		endsText := lastLineOf(item) >= lastLine
		mayBeCut := (endsText && !isComplete) || (isShort && list.yamlNode == nil)
		if isUnknown || mayBeCut {
			found.partial = true
			continue
		}
		if mapRoles.value != "" && !isLiteral(mapRoles) {
			row.From.Line = mapRoles.line // The rows have no lines of their own in the file.
		}
		found.rows = append(found.rows, row)
	}
	// The authenticator also looks for a role in mapUsers, which is not read here.
	if strings.Contains(r.Body, "userarn") && strings.Contains(r.Body, "mapUsers") {
		found.partial = true
	}
	r.awsAuth = found
}

// mapRolesError says why the authenticator cannot parse mapRoles, or returns "". An error that is only in the last
// line does not count, because the copy may have been cut there.
func mapRolesError(mapRoles string) string {
	errorIn := func(text string) string { return decode.AWSAuth(map[string]string{"mapRoles": text}, nil, "").Error }
	mapRoles = strings.TrimRight(mapRoles, "\n")
	withoutLastLine := mapRoles[:max(0, strings.LastIndexByte(mapRoles, '\n'))]
	if errorIn(withoutLastLine) == "" {
		return ""
	}
	return errorIn(mapRoles)
}

// isLiteral reports whether each line of a value is a line of the file. The other form is one string with \n in
// it.
func isLiteral(t *tree) bool { return t.yamlNode == nil || t.yamlNode.Style&yaml.LiteralStyle != 0 }

func hasMaskedGroup(row *tree) bool {
	return isMasked(row.text("groups")) ||
		slices.ContainsFunc(row.at("groups").items(), func(group *tree) bool { return isMasked(group.value) })
}

// lastLineOf returns the line of the last field within a tree.
func lastLineOf(t *tree) int {
	if len(t.children) == 0 {
		return t.line
	}
	return lastLineOf(t.children[len(t.children)-1])
}

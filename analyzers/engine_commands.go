package analyzers

import (
	"cmp"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file spells the commands that a fix offers. The product only prints them.

// plainWord matches a word that needs no quotes in a shell.
var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellCommand joins words into a shell command in which each stays one word of text.
func shellCommand(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// awsCommand is an AWS CLI command for the cluster's region. It also records which resource the
// command changes, so that the fix can be sent to the tool that owns the resource.
func awsCommand(p *pass, words ...string) string {
	service := words[0]
	words = append([]string{"aws"}, words...)
	if p.cluster.Region != "" && service != "iam" {
		words = append(words, "--region", p.cluster.Region)
	}
	line := shellCommand(words...)
	p.cache.noteCall(line, words)
	return line
}

// arnIn makes an ARN in the cluster's partition. The rest starts with the service, as in "iam::aws:policy/X".
func arnIn(cluster *evidence.Cluster, rest string) string {
	return "arn:" + cmp.Or(cluster.Partition, "aws") + ":" + rest
}

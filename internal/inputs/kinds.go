package inputs

import (
	"fmt"

	"eksjoin-doctor/internal/cloudformation"
	"eksjoin-doctor/internal/eksctl"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/paste"
	"eksjoin-doctor/internal/status"
	"eksjoin-doctor/internal/toollog"
	"eksjoin-doctor/internal/unpack"
)

// piece is one thing to read: a whole file, a fenced block, or what one command printed.
type piece struct {
	// source names the file, and linesAbove counts its lines before text.
	source     string
	linesAbove int
	// text has no prompt, fence, colours or quote marks, and is not yet masked. It may be cut short at either end.
	// It is empty for a file that is too long to hold.
	text string
	// exact is the text as it was saved, for the kinds in which each character counts. Of a long file it is the start.
	exact string
	// command is what was typed above it, if the text shows that.
	command string
	// cut says that the text is known to end early.
	cut bool

	// file is set for a whole file, and within for a part of a ticket or a transcript.
	file   *input
	within *transcript
	// split finds the parts of a file, once.
	split func() paste.Text
	// depth counts the archives, folders and encodings around it.
	depth int
}

// document is the exact text, without the prompts around it.
func (p piece) document() string { return withoutPrompts(p.exact) }

// kind is one kind of input. A test must not take prose, or what a later kind is for.
type kind struct {
	// name is as messages and the manual give it.
	name string
	test func(piece) bool
	read func(piece) error
}

const terraformKind = "Terraform's source"

// kinds lists all that analyze reads, from the most certain test to the least.
func (r *reader) kinds() []kind {
	return []kind{
		{"a zip file", startsWith(isZip), r.zipStream},
		{"a tar file", startsWith(isTar), r.tar},
		{"a gzip file", startsWith(unpack.IsGzip), r.gzip},
		{"a log with runs of NUL bytes", startsWith(intake.HasNULRun), r.withoutNULRuns},
		{"the node script's output", isNodeOutput, r.nodeOutput},
		{"user data", opensAsUserData, r.userData},
		{"a Terraform plan", isPlan, r.plan},
		{terraformKind, isTerraformFile, r.terraformSource},
		r.yamlSourceKind("an eksctl ClusterConfig", eksctl.Is, eksctl.Read),
		r.yamlSourceKind("a CloudFormation template", cloudformation.Is, cloudformation.Read),
		{"a ticket or a transcript", isTicket, r.ticket},
		{"a part of Terraform's source", isTerraformSource, r.terraformSource},
		r.statusKind("objects of Kubernetes or AWS", readObjects),
		r.statusKind("kubectl's tables", (*status.Facts).ReadTables),
		r.statusKind("the AWS CLI's rows", (*status.Facts).ReadCLIRows),
		r.toolKind("Karpenter's log", toollog.IsKarpenter, toollog.ReadKarpenter),
		r.toolKind("the authenticator's log", toollog.IsAuthenticator, toollog.ReadAuthenticator),
		r.toolKind("the output of Terraform, eksctl or CloudFormation", toollog.IsProvisioning, toollog.ReadProvisioning),
		r.toolKind("AWS's reason for a failed launch", toollog.IsLaunchError, toollog.ReadLaunchError),
		{"an export of a log", isOneLineExport, r.oneLineExport},
		{"Karpenter's manifests", isManifest, r.manifest},
		{"the AWS CLI's JSON", isCLIJSON, r.cliJSON},
		{"the AWS CLI's YAML", isCLIYAML, r.cliYAML},
		{"the AWS CLI's text", isCLIText, r.cliText},
		{"base64", isBase64, r.base64},
		{"a part of user data", r.isUserDataPart, r.userData},
		{"a node's log", isNodeLog, r.nodeLog},
	}
}

// read reads a piece as the first kind that it is, and returns that kind's name. Without one, the name is empty.
func (r *reader) read(p piece) (name string, err error) {
	for _, k := range r.kinds() {
		if k.test(p) {
			if p.file != nil {
				r.kindNames[p.source] = k.name // what a packed file holds comes later, and stands
			}
			return k.name, k.read(p)
		}
	}
	return "", nil
}

// described is a file's name with its kind.
func (r *reader) described(file string) string {
	if name := r.kindNames[file]; name != "" {
		return fmt.Sprintf("%s (%s)", file, name)
	}
	return file
}

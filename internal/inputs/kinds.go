package inputs

// This file decides what kind of input a piece is, and passes it to the reader for that kind. A piece is a whole file,
// or one block of a ticket or of a terminal's transcript.

import (
	"fmt"

	"eksjoin-doctor/internal/cloudformation"
	"eksjoin-doctor/internal/eksctl"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/status"
	"eksjoin-doctor/internal/toollog"
	"eksjoin-doctor/internal/unpack"
)

// kind is one kind of input.
type kind struct {
	// name is what messages call it.
	name string
	// matches reports whether a piece is of this kind. It must not accept prose, or what a later kind is for.
	matches func(piece) bool
	// read adds what the piece holds to the reader.
	read func(piece) error
}

const terraformKind = "Terraform's source"

// kinds lists every kind of input that analyze reads. The first that matches wins, so the most certain come first.
func (r *reader) kinds() []kind {
	return []kind{
		{"a zip file", startsWith(isZip), r.readZipStream},
		{"a tar file", startsWith(isTar), r.readTar},
		{"a gzip file", startsWith(unpack.IsGzip), r.readGzip},
		{"a log with runs of NUL bytes", startsWith(intake.HasNULRun), r.readWithoutNULRuns},
		{"the node script's output", isNodeOutput, r.readNodeOutput},
		{"user data", opensAsUserData, r.readUserData},
		{"a Terraform plan", isPlan, r.readPlan},
		{terraformKind, isTerraformFile, r.readTerraformSource},
		r.yamlSourceKind("an eksctl ClusterConfig", eksctl.Is, eksctl.Read),
		r.yamlSourceKind("a CloudFormation template", cloudformation.Is, cloudformation.Read),
		{"a ticket or a transcript", isTicket, r.readTicket},
		{"a part of Terraform's source", isTerraformSource, r.readTerraformSource},
		r.statusKind("objects of Kubernetes or AWS", readObjects),
		r.statusKind("kubectl's tables", (*status.Facts).ReadTables),
		r.statusKind("the AWS CLI's rows", (*status.Facts).ReadCLIRows),
		r.toolKind("Karpenter's log", toollog.IsKarpenter, toollog.ReadKarpenter),
		r.toolKind("the authenticator's log", toollog.IsAuthenticator, toollog.ReadAuthenticator),
		r.toolKind("the output of Terraform, eksctl or CloudFormation",
			toollog.IsProvisioning, toollog.ReadProvisioning),
		r.toolKind("AWS's reason for a failed launch", toollog.IsLaunchError, toollog.ReadLaunchError),
		{"an export of a log", isOneLineExport, r.readOneLineExport},
		{"Karpenter's manifests", isManifest, r.readManifest},
		{"the AWS CLI's JSON", isCLIJSON, r.readCLIJSON},
		{"the AWS CLI's YAML", isCLIYAML, r.readCLIYAML},
		{"the AWS CLI's text", isCLIText, r.readCLIText},
		{"base64", isBase64, r.readBase64},
		{"a part of user data", r.isUserDataPart, r.readUserData},
		{"a node's log", isNodeLog, r.readNodeLog},
	}
}

// readPiece reads a piece as the first kind that matches, and returns that kind's name. The name is empty if none
// does.
func (r *reader) readPiece(p piece) (name string, err error) {
	for _, k := range r.kinds() {
		if k.matches(p) {
			if p.file != nil {
				r.kindNames[p.source] = k.name // For a packed file, the kind of its content replaces this.
			}
			return k.name, k.read(p)
		}
	}
	return "", nil
}

// withKind returns a file's name with its kind in brackets, for a message.
func (r *reader) withKind(file string) string {
	if name := r.kindNames[file]; name != "" {
		return fmt.Sprintf("%s (%s)", file, name)
	}
	return file
}

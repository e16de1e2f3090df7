package inputs

import (
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/toollog"
)

// toolKind makes the kind for the output of a tool around the node, such as Karpenter or Terraform.
func (r *reader) toolKind(
	name string, test func(toollog.Text) bool, read func(*evidence.Builder, toollog.Text),
) kind {
	textOf := func(p piece) toollog.Text {
		return toollog.Text{Source: p.source, LinesAbove: p.linesAbove, Body: p.text}
	}
	return kind{
		name:    name,
		matches: func(p piece) bool { return test(textOf(p)) },
		read: func(p piece) error {
			r.node.file = p.source
			read(&r.node.builder, textOf(p))
			return nil
		},
	}
}

package inputs

import (
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/toollog"
)

// toolKind is an error or a log of what makes and admits nodes, as opposed to a node's own.
func (r *reader) toolKind(
	name string, test func(toollog.Text) bool, read func(*evidence.Builder, toollog.Text),
) kind {
	textOf := func(p piece) toollog.Text {
		return toollog.Text{Source: p.source, LinesAbove: p.linesAbove, Body: p.text}
	}
	return kind{
		name: name,
		test: func(p piece) bool { return test(textOf(p)) },
		read: func(p piece) error {
			r.nodeFile = p.source
			read(&r.built, textOf(p))
			return nil
		},
	}
}

package watch

// This file tells the user when the watcher itself has a problem, such as an API that cannot be read.

// Part is something that the watcher depends on.
type Part string

// The parts.
const (
	AWS        Part = "aws"
	Kubernetes Part = "kubernetes"
	Karpenter  Part = "karpenter"
	Diagnosis  Part = "diagnosis"
	Disk       Part = "disk"
)

// Parts lists every part. A poll reads the first three.
var Parts = []Part{AWS, Kubernetes, Karpenter, Diagnosis, Disk}

// Troubles passes one message to Say when a part starts to fail, and one when it works again.
type Troubles struct {
	Say     func(string)
	current map[Part]string
}

var recoveryMessages = map[Part]string{
	AWS:        "AWS can be read again.",
	Kubernetes: "The Kubernetes API can be read again.",
	Karpenter:  "Karpenter's objects can be read again.",
	Diagnosis:  "Groups can be diagnosed again.",
	Disk:       "The bundle folder can be written again.",
}

// Set records a part's trouble, or "" if the part works. It says nothing if only the reason changes, because
// reasons hold ports and request IDs that differ at each poll.
func (t *Troubles) Set(part Part, trouble string) {
	hadTrouble := t.current[part] != ""
	switch {
	case trouble != "" && !hadTrouble:
		t.Say(trouble)
	case trouble == "" && hadTrouble:
		t.Say(recoveryMessages[part])
	}
	if t.current == nil {
		t.current = map[Part]string{}
	}
	t.current[part] = trouble
}

// Note records the troubles of a poll.
func (t *Troubles) Note(view View) {
	t.Set(AWS, view.Troubles[AWS])
	t.Set(Kubernetes, view.Troubles[Kubernetes])
	// While the whole Kubernetes API fails, we cannot tell whether Karpenter's objects are readable.
	if view.Troubles[Kubernetes] == "" {
		t.Set(Karpenter, view.Troubles[Karpenter])
	}
}

// Command eksjoin-doctor says why a node did not join an Amazon EKS cluster.
package main

import (
	"errors"
	"fmt"
	"os"

	"eksjoin-doctor/internal/printable"
)

// exitStatus is an error that only sets the exit status. The command has printed all that there is to say.
type exitStatus int

const (
	exitFindings     exitStatus = 1
	exitCouldNotRun  exitStatus = 2
	exitInconclusive exitStatus = 3
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() { os.Exit(run()) }

func run() int {
	err := newRootCommand().Execute()
	if err == nil {
		return 0
	}
	if status, reported := errors.AsType[exitStatus](err); reported {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "eksjoin-doctor:", printable.Lines(err.Error()))
	return int(exitCouldNotRun)
}

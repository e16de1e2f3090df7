package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// interruptible returns a context that ends with Ctrl-C, SIGTERM, a hang-up or the timeout. A second
// Ctrl-C ends the program.
func interruptible(cmd *cobra.Command, timeout time.Duration) (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !underNohup {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), signals...)
	// Once the context ends, nothing listens for the signals, so the next one ends the program.
	context.AfterFunc(ctx, stop)
	if timeout == noTimeout {
		return ctx, stop
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	return ctx, func() { cancel(); stop() }
}

// underNohup is read at the start, because listening for a signal stops it from being ignored.
var underNohup = signal.Ignored(syscall.SIGHUP)

// outliveTerminal keeps a dropped connection from ending the program. The hang-up comes from both the
// shell and the kernel, and the next message may then meet a broken pipe.
func outliveTerminal() (release func()) {
	dropped := make(chan os.Signal, 1)
	signal.Notify(dropped, syscall.SIGHUP, syscall.SIGPIPE)
	return func() { signal.Stop(dropped) }
}

// finishDespiteSignals lets the saving of a bundle go on through a dropped connection and one Ctrl-C.
func finishDespiteSignals() (release func()) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	releaseTerminal := outliveTerminal()
	return func() {
		releaseTerminal()
		stop()
	}
}

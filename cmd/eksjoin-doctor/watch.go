package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/collectors"
	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/printable"
	"eksjoin-doctor/internal/watch"
	"eksjoin-doctor/internal/watch/metrics"
)

// This file is the watch command. It joins the parts of a watcher: the observer that polls the cluster, the judge
// that runs the rules, the store of bundles, and the server of metrics.

type watchCommand struct {
	account account
	sharing sharing
	output  output

	cluster  string
	dir      string
	maxSize  string
	listen   string
	interval time.Duration

	// limit is maxSize in bytes, once check has read it.
	limit int64
	// clock is the real one, except in tests.
	clock watch.Clock
}

func newWatchCommand() *cobra.Command { return (&watchCommand{}).command() }

func (w *watchCommand) command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Follow a cluster, and save the evidence of each failing node before it is deleted",
		Long: `Follow every group of a cluster. When an instance is past its grace time with no
usable Node, or a launch fails, diagnose it and save a bundle.

It prints one line for each fault and each recovery, and its own errors on
standard error. Unless --no-ssm is given, it runs a fixed, read-only script on a
few instances for each new fault. It runs until it is stopped, and then exits 0.`,
		Example: `  eksjoin-doctor watch --cluster prod --bundle-dir bundles
  eksjoin-doctor watch --cluster prod --bundle-dir bundles -o json --max-size 200Mi`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := w.check(cmd); err != nil {
				return err
			}
			cfg, err := w.account.load(cmd)
			if err != nil {
				return err
			}
			return w.run(cmd, cfg)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&w.cluster, "cluster", "", "cluster's name or ARN")
	flags.StringVar(&w.dir, "bundle-dir", "", "save the bundles, and the watcher's state, in this `DIR`")
	flags.StringVar(&w.maxSize, "max-size", "1Gi",
		"remove the watcher's oldest bundles once they take more than this `SIZE`")
	flags.StringVar(&w.listen, "listen", "", "serve /metrics and /healthz on this `ADDRESS`, such as 127.0.0.1:9090")
	flags.DurationVar(&w.interval, "interval", 30*time.Second, "wait this long between polls")
	w.output.format = "text"
	addChoice(cmd, &w.output.format, "output", "o", "format", "text", "json")
	flags.StringVar(&w.output.configFile, "config", "", "YAML `FILE` of suppressions")
	w.sharing.addRedactFlag(cmd)
	w.account.addScriptFlags(cmd)
	w.account.addFlags(cmd, noTimeout)
	flags.Lookup("timeout").Usage = "stop after this long; 0 is no limit"
	w.account.addAccessFlags(cmd)
	complete(cmd, "cluster", w.account.completeNames(noCluster))
	return cmd
}

// check refuses bad flags before any slow work.
func (w *watchCommand) check(cmd *cobra.Command) error {
	size, err := resource.ParseQuantity(strings.TrimSuffix(w.maxSize, "B"))
	w.limit = size.Value()
	switch {
	case w.cluster == "" || w.dir == "":
		return errors.New("watch needs a cluster and a folder: pass --cluster NAME and --bundle-dir DIR")
	case err != nil || w.limit < 1e6:
		return fmt.Errorf("--max-size takes a size of at least 1M, such as 500Mi or 2Gi, not %q", w.maxSize)
	case w.interval < time.Second:
		return errors.New("--interval must be at least 1s")
	}
	if found, isARN := awsname.ParseClusterARN(w.cluster); isARN {
		w.account.region = cmp.Or(w.account.region, found.Region)
	}
	if err := w.sharing.check(); err != nil {
		return err
	}
	return w.output.load(cmd)
}

func (w *watchCommand) run(cmd *cobra.Command, cfg aws.Config) error {
	ctx, stop := interruptible(cmd, w.account.timeout)
	defer stop()
	say := w.sharing.progress(cmd)
	options := w.account.options
	options.Lookups = analyzers.Lookups
	options.Progress = say
	options.Now = w.clock.Now
	observer, err := collectors.Observe(ctx, cfg, w.cluster, options)
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil
	}
	if err != nil {
		return err
	}
	defer observer.Close()
	account, region, cluster := observer.Cluster()
	store, err := watch.OpenStore(w.dir, w.limit, account+"/"+region+"/"+cluster, say)
	if err != nil {
		return err
	}
	judge := &watchJudge{
		cmd:     cmd,
		sharing: w.sharing,
		config:  w.output.config,
		clock:   w.clock,
		scope:   analyzers.Scope{Account: account, Region: region, Cluster: cluster},
	}
	watcher := watch.New(watch.Config{
		Cluster:  cluster,
		Source:   observer,
		Judge:    judge,
		Store:    store,
		Clock:    w.clock,
		Interval: w.interval,
		Say:      say,
		Emit:     func(event watch.Event) { printEvent(cmd.OutOrStdout(), w.output.format, event) },
	})
	if w.listen != "" {
		served := metrics.Server{
			Cluster:  judge.Mask(cluster),
			Status:   watcher.Status,
			Clock:    w.clock,
			Interval: w.interval,
		}
		closeServer, err := serve(w.listen, served.Handler(), say)
		if err != nil {
			return err
		}
		defer closeServer()
	}
	say(fmt.Sprintf("Watching the cluster %s in %s. Bundles go to %s, up to %s.", cluster, region, w.dir, w.maxSize))
	watcher.Run(ctx)
	return nil
}

// serve serves the handler in the background, until closeServer is called.
func serve(address string, handler http.Handler, say func(string)) (closeServer func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen takes a free address, such as 127.0.0.1:9090: %w", err)
	}
	server := &http.Server{
		Handler:      handler,
		ReadTimeout:  10 * time.Second,
		WriteTimeout: time.Minute,
		IdleTimeout:  5 * time.Minute,
	}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			say("The metrics are no longer served: " + err.Error() + ".")
		}
	}()
	say("Serving /metrics and /healthz on http://" + listener.Addr().String())
	return func() { _ = server.Close() }, nil
}

// printEvent prints a fault or a recovery on one line, as text or JSON.
func printEvent(out io.Writer, format string, event watch.Event) {
	if format == "json" {
		// JSON does not escape the characters that reorder a terminal's text.
		event.Group = printable.Line(event.Group)
		event.Summary = printable.Line(event.Summary)
		line, _ := json.Marshal(event) // strings and times always encode
		fmt.Fprintln(out, string(line))
		return
	}
	line := fmt.Sprintf("%s %s %s/%s %s: %s",
		event.Time.Format(time.RFC3339), event.Event, event.Cluster, event.Group, event.Rule, event.Summary)
	switch {
	case event.InstanceCount == 1:
		line += " Instance: " + event.Instances[0] + "."
	case event.InstanceCount > 1:
		line += fmt.Sprintf(" Instances: %s and %d more.", event.Instances[0], event.InstanceCount-1)
	}
	if event.Bundle != "" {
		line += " Bundle: " + event.Bundle
	}
	fmt.Fprintln(out, printable.Line(line))
}

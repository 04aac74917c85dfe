package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/fleet"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/job"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/lookup"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/submit"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const clusterHelp = `With --rm or --nodes it works on the nodes of a cluster. $` + api.RMEnv + ` does the same, unless a flag,
$` + socketEnv + ` or ` + socketKey + ` names a mount, or ` + defaultSocket + ` exists.`

// clusterFlags choose a cluster's nodes in place of one mount.
type clusterFlags struct {
	address string
	nodes   []string
	timeout time.Duration
}

// clusterCall is one run of a subcommand of `cache` on a cluster.
type clusterCall struct {
	*fleet.Fleet
	cluster cluster
	args    []string
	status  *statusLine
	rows    *nodeRows
}

// orOnCluster lets a connected subcommand work on a cluster too, where run takes the place of its action.
func (c *cacheCommands) orOnCluster(cmd *cobra.Command, run func(context.Context, *clusterCall) error) *cobra.Command {
	var f clusterFlags
	flags := cmd.Flags()
	flags.StringVar(&f.address, "rm", "", "work on every node of the cluster whose resource manager is at `URL`")
	flags.StringSliceVar(&f.nodes, "nodes", nil, "work on these nodes of the cluster, as `A,B`; each is host:port, or a host")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Second, "on a cluster, give up on a node that is silent for this long")
	cmd.Long = strings.TrimSpace(cmd.Long + "\n\n" + clusterHelp)
	onMount := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch wanted, err := c.wantsCluster(cmd); {
		case err != nil:
			return err
		case !wanted:
			return onMount(cmd, args)
		}
		if err := f.check(cmd); err != nil {
			return err
		}
		json, _ := flags.GetBool("json") // connected has added it
		return action(func(ctx context.Context, args []string) error {
			status := newStatusLine()
			return c.runOnCluster(ctx, f, &clusterCall{args: args, status: status, rows: &nodeRows{json: json, status: status}}, run)
		})(cmd, args)
	}
	return cmd
}

// wantsCluster lets $YARNFS_RM count last. Every container has it, and so do shells on the nodes, where a
// command that is meant for one node must not reach all.
func (c *cacheCommands) wantsCluster(cmd *cobra.Command) (bool, error) {
	given := cmd.Flags().Changed
	mount, cluster := given("socket") || given("local-dirs"), given("rm") || given("nodes")
	switch {
	case mount && cluster:
		return false, usagef("--socket and --local-dirs name one mount, and --rm and --nodes a cluster; give one kind")
	case mount || cluster || os.Getenv(socketEnv) != "" || api.EnvAddress() == "":
		return cluster, nil
	}
	conf, err := c.load()
	if err != nil {
		return false, &exitError{1, err}
	}
	if !hasNodeSocket(conf) {
		return true, nil
	}
	notify(fmt.Sprintf("using this machine's mount at %s; for the whole cluster, give --rm \"$%s\"", nodeSocket(conf), api.RMEnv))
	return false, nil
}

func hasNodeSocket(conf *hadoopconf.Config) bool {
	_, err := os.Lstat(defaultSocket)
	return err == nil || conf.Get(socketKey) != ""
}

func (f *clusterFlags) check(cmd *cobra.Command) error {
	for i, name := range f.nodes {
		f.nodes[i] = strings.TrimSpace(name)
	}
	f.nodes = slices.DeleteFunc(f.nodes, func(name string) bool { return name == "" })
	switch {
	case cmd.Flags().Changed("nodes") && len(f.nodes) == 0:
		return usagef("--nodes names no node; leave it out for all")
	case f.timeout < time.Second:
		return usagef("--timeout %v is under a second", f.timeout)
	}
	return nil
}

func (c *cacheCommands) runOnCluster(ctx context.Context, f clusterFlags, call *clusterCall, run func(context.Context, *clusterCall) error) error {
	conf, err := c.config()
	if err != nil {
		return err
	}
	if call.cluster, err = dialCluster(conf, f.address); err != nil {
		return err
	}
	call.Fleet, err = fleet.Open(ctx, call.cluster.Client, f.nodes, f.timeout)
	if errors.Is(err, api.ErrUnreachable) {
		err = withDaemonHint(err)
	}
	if err == nil {
		if len(call.Absent) > 0 {
			warn("leaving out the nodes that are out of service: " + strings.Join(call.Absent, ", "))
		}
		if err = run(ctx, call); errors.As(err, new(usageError)) {
			return err
		}
		err = errors.Join(err, call.Err())
	}
	if ctx.Err() != nil {
		return &exitError{exitInterrupted, errors.Join(errors.New("interrupted"), err)}
	}
	return err
}

// show runs steps with their progress, and ends the output.
func (call *clusterCall) show(summarize bool, steps func()) error {
	describe := func() string { return describeProgress(call.Progress()) }
	stop := call.status.follow(describe)
	steps()
	stop()
	err := call.rows.close(call.Failures())
	if summarize {
		notify(describe())
	}
	return err
}

func describeProgress(p fleet.Progress) string {
	text := fmt.Sprintf("%s: %d%%, %d of %s done", p.Step, int(100*p.Share), p.Done, count(p.Nodes, "node"))
	if p.Failed > 0 {
		text += fmt.Sprintf(", %d failed", p.Failed)
	}
	if p.Bytes > 0 {
		text += ", " + size(p.Bytes)
	}
	return text
}

func (call *clusterCall) list(ctx context.Context, keep func([]resource.Status) []resource.Status) error {
	call.rows.table = printNodeResources
	return call.show(false, func() {
		call.List(ctx, func(node string, all []resource.Status) { call.rows.add(node, keep(all)) })
	})
}

func (call *clusterCall) warm(ctx context.Context, resources *resourceFlags, parallel int) error {
	s, err := submit.Open(ctx, call.cluster.Client, call.cluster.conf, notify)
	if err != nil {
		return err
	}
	defer s.Close()
	named, err := resources.warming(s.Conf)
	if err != nil {
		return err
	}
	req := api.WarmRequest{Fill: named.Fill}
	bars := newProgress()
	req.Resources, err = s.Settle(ctx, named.Resources, bars)
	bars.finish(err == nil)
	if err != nil {
		return err
	}
	defer s.CleanStaging(ctx)
	var endTokens func() error
	if req.Tokens, endTokens, err = job.TokensFor(ctx, s.Conf, req.Resources); err != nil {
		return err
	}
	var warnings []string
	call.rows.table = printNodeResources
	err = call.show(true, func() {
		call.Warm(ctx, req, parallel, func(node string, last api.WarmReport) {
			call.rows.add(node, last.Resources)
			warnings = slices.Compact(slices.Sorted(slices.Values(append(warnings, last.Warnings...))))
		})
	})
	for _, r := range req.Resources { // Settle has given these already, with the names that the user knows
		warnings = slices.DeleteFunc(warnings, func(w string) bool { return w == resolve.TypeWarning(r.Type, r.URL) })
	}
	warn(warnings...)
	return errors.Join(err, endTokens())
}

func (call *clusterCall) evict(ctx context.Context) error {
	choice, err := call.choose(ctx)
	if err != nil {
		return err
	}
	call.rows.table = func(all []nodeResource, row func(...any)) {
		for _, r := range all {
			row("evicted", r.Node, r.ID, size(r.ResidentBytes), r.URL)
		}
	}
	var kept int
	printErr := call.show(false, func() { kept, err = call.Evict(ctx, choice, call.rows.add) })
	if err == nil {
		notify(describeProgress(call.Progress()))
	}
	if choice.TakesAll() && kept > 0 {
		notify(describeKept(kept))
	}
	return errors.Join(err, printErr)
}

// choose reads the arguments. A local path also names the copies that were staged from it.
func (call *clusterCall) choose(ctx context.Context) (*lookup.Choice, error) {
	s, err := submit.Open(ctx, call.cluster.Client, call.cluster.conf, notify)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	var selectors []lookup.Selector
	for _, word := range call.args {
		selector, err := lookup.ParseSelector(word, s.Conf.Get(defaultFSKey))
		if err != nil {
			return nil, err
		} else if selector.IsID() && call.Progress().Nodes > 1 {
			return nil, usagef("the id %s means another resource on each node; give its URL, or one node in --nodes", word)
		}
		if selector.Also, err = s.StagedCopiesOf(ctx, word); err != nil {
			return nil, err
		}
		selectors = append(selectors, selector)
	}
	return lookup.NewChoice(selectors), nil
}

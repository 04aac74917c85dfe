package main

import (
	"cmp"
	"context"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

func newQueues(g *globals) *cobra.Command {
	var out output
	cmd := &cobra.Command{
		Use: "queues", Short: "Show a cluster's queues, with their use against their share", Args: cobra.NoArgs,
		Long: `Shows the tree of queues. SHARE is what a queue is entitled to now, and USE is how much of that it holds.
Past 100% it borrows from other queues. ACTIVE and WAITING count applications. An application waits
while it has no master, or has nothing but its master and asks for more.`,
	}
	out.addFlag(cmd)
	reload := cmd.Flags().Bool("reload", false, "first have the scheduler's file read again (for administrators); a wrong one changes nothing")
	return onCluster(g, cmd, func(ctx context.Context, c cluster, _ []string) error {
		if *reload {
			if err := reloadQueues(ctx, c); err != nil {
				return err
			}
		}
		about, err := c.Cluster(ctx)
		if err != nil {
			return err
		}
		if about.ReloadError != "" {
			warn(about.ReloadError)
		}
		root, err := c.Queues(ctx)
		if err != nil {
			return err
		}
		live, err := c.Apps(ctx, api.AppFilter{States: []api.AppState{api.AppAccepted, api.AppRunning}})
		if err != nil {
			return err
		}
		queues, activity := flatten(root), api.ActivityByQueue(live)
		return out.print(queues, func(row func(...any)) {
			row("QUEUE", "STATE", "POLICY", "ACTIVE", "WAITING", "CONTAINERS", "USED", "SHARE", "USE", "PENDING", "MAX")
			for _, q := range queues {
				apps := activity[q.Path]
				row(strings.Repeat("  ", strings.Count(q.Path, "."))+q.Path, q.State, q.Policy, apps.Running, apps.Waiting, q.Containers,
					sizeOf(q.Used), shareOf(q), useOf(q), sizeOf(q.Pending), sizeOf(q.Max))
			}
		})
	})
}

func reloadQueues(ctx context.Context, c cluster) error {
	reloaded, err := c.ReloadQueues(ctx)
	if err != nil {
		return err
	}
	warn(reloaded.Warnings...)
	notify("reloaded " + cmp.Or(reloaded.File, "the scheduler's settings"))
	return nil
}

// shareOf leaves out the vcores where only memory is shared.
func shareOf(q api.Queue) string {
	if q.Share.VCores == 0 {
		return size(q.Share.MemoryMB << 20)
	}
	return sizeOf(q.Share)
}

func useOf(q api.Queue) string {
	if q.Share.MemoryMB == 0 {
		return "-"
	}
	return percent(int64(math.Round(q.Use()*1e4)), 1e4)
}

// flatten lists a queue and all below it, parents first.
func flatten(q api.Queue) []api.Queue {
	all := []api.Queue{q}
	all[0].Children = nil
	for _, child := range q.Children {
		all = append(all, flatten(child)...)
	}
	return all
}

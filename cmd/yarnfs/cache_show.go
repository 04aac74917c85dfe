package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/lookup"
	"github.com/yarnfs/yarnfs/internal/account"
)

func dash(text string) string { return cmp.Or(text, "-") }

func yesOrNo(holds bool) string {
	if holds {
		return "yes"
	}
	return "no"
}

func pid(h resource.Holding) string {
	if h.PID == 0 {
		return "-"
	}
	return fmt.Sprint(h.PID)
}

func (c *cacheCommands) ls() *cobra.Command {
	var user, app, state string
	states := []resource.State{resource.Preparing, resource.Partial, resource.Complete, resource.Failed}
	cmd := &cobra.Command{Use: "ls", Short: "List the cached resources", Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if state = strings.ToLower(state); state != "" && !slices.Contains(states, resource.State(state)) {
				return usagef("--state %q is not preparing, partial, complete or failed", state)
			}
			return nil
		}}
	cmd.Flags().StringVar(&user, "user", "", "only the private and application resources of this Hadoop user")
	cmd.Flags().StringVar(&app, "app", "", "only the resources of this application")
	cmd.Flags().StringVar(&state, "state", "", "only those that are preparing, partial, complete or failed")
	keep := func(all []resource.Status) []resource.Status {
		return slices.DeleteFunc(all, func(r resource.Status) bool {
			return user != "" && r.User != user || app != "" && r.App != app || state != "" && string(r.State) != state
		})
	}
	c.connected(cmd, func(ctx context.Context, call *cacheCall) error {
		all, err := call.Resources(ctx)
		if err != nil {
			return err
		}
		all = keep(all)
		return call.print(all, func(row func(...any)) { printResources(all, row) })
	})
	return c.orOnCluster(cmd, func(ctx context.Context, call *clusterCall) error { return call.list(ctx, keep) })
}

func resourceHeadings() []any {
	return []any{"ID", "STATE", "SIZE", "RESIDENT", "PACK", "LEASES", "BLOCKED", "LAST USED", "VISIBILITY", "USER", "APP", "SECURED", "URL"}
}

func resourceCells(r resource.Status) []any {
	resident, used := percent(r.ResidentBytes, r.Size), humanize.Time(r.LastUsed)
	if r.State == resource.Preparing {
		resident = "-"
	}
	if r.Leases > 0 {
		used = "in use"
	}
	pack := "-"
	if r.PackBytes > 0 {
		pack = size(r.PackBytes)
	}
	return []any{r.ID, r.State, size(r.Size), resident, pack, r.Leases, r.BlockedReads, used, r.Visibility, dash(r.User), dash(r.App),
		yesOrNo(r.Secured), r.URL}
}

func printResources(all []resource.Status, row func(...any)) {
	row(resourceHeadings()...)
	for _, r := range all {
		row(resourceCells(r)...)
	}
	for _, r := range all {
		if r.LastError != "" {
			row(fmt.Sprintf("last error of %d: %s", r.ID, r.LastError))
		}
	}
}

func (c *cacheCommands) stats() *cobra.Command {
	cmd := &cobra.Command{Use: "stats", Short: "Show the cache's totals, and the state of its disks", Args: cobra.NoArgs}
	return c.connected(cmd, func(ctx context.Context, call *cacheCall) error {
		s, err := call.Stats(ctx)
		if err != nil {
			return err
		}
		return call.print(s, func(row func(...any)) {
			if s.Draining {
				row("mount", s.MountPoint+" (draining)")
			} else {
				row("mount", s.MountPoint)
			}
			row("server", fmt.Sprintf("%s, pid %d, keeper %d, %s, %s", s.Version, s.ServerPID, s.KeeperPID,
				count(s.Reloads, "reload"), count(s.Restarts, "restart")))
			row("resources", fmt.Sprintf("%d, under %s", s.Resources, count(s.Leases, "lease")))
			row("secured", fmt.Sprintf("%d; %d leased ones still need their source", s.SecuredResources, s.UnsecuredLeased))
			row("resident", size(s.ResidentBytes))
			row("layers", fmt.Sprintf("%d, holding %s with the kept bytecode", s.Layers, size(s.LayerBytes)))
			row("target", fmt.Sprintf("%s of %s used; a leased resource counts in full", size(s.ChargedBytes), size(s.TargetBytes)))
			row("fetched", fmt.Sprintf("%s, with %d NameNode calls", size(s.SourceBytes), s.NameNodeCalls))
			row("reused", size(s.ReusedBytes)+" that other resources had")
			row("lookups", fmt.Sprintf("%d cached, %d new", s.Hits, s.Misses))
			row("start packs", fmt.Sprintf("%d used, %s served; %d ignored, %d published", s.PacksUsed, size(s.PackReadBytes), s.PacksIgnored, s.PacksPublished))
			row("evictions", s.Evictions)
			row("reads", fmt.Sprintf("%d blocked now, %d failed", s.BlockedReads, s.FailedReads))
			row("repairs", fmt.Sprintf("%d; %s scrubbed", s.Repairs, size(s.ScrubbedBytes)))
			row("unstored", size(s.UnstoredBytes)+" served while a disk was full or hung")
			for _, d := range s.Disks {
				row("disk", describeDisk(d))
			}
		})
	})
}

func describeDisk(d resource.Disk) string {
	text := d.Dir + " is " + d.State
	if d.State != "hung" { // which cannot be measured
		text += ", " + size(d.FreeBytes) + " free"
	}
	return strings.TrimSuffix(text+": "+d.Problem, ": ")
}

func (c *cacheCommands) leases() *cobra.Command {
	cmd := &cobra.Command{Use: "leases", Short: "List who holds resources", Args: cobra.NoArgs}
	return c.connected(cmd, func(ctx context.Context, call *cacheCall) error {
		all, err := call.Leases(ctx)
		if err != nil {
			return err
		}
		return call.print(all, func(row func(...any)) {
			row("LEASE", "USER", "READER", "APP", "PID", "SINCE", "RESOURCES")
			for _, h := range all {
				reader, _ := account.NameOf(h.Reader)
				row(h.ID, h.User, cmp.Or(reader, fmt.Sprint(h.Reader)), dash(h.App), pid(h), humanize.Time(h.Created),
					strings.Trim(fmt.Sprint(h.Resources), "[]"))
			}
		})
	})
}

func (c *cacheCommands) stat() *cobra.Command {
	cmd := &cobra.Command{Use: "stat PATH", Short: "Explain where a path comes from, how much of it is here, and who holds it",
		Long:    "PATH is a job's link, or any path through one, in the mount or in a local dir. Nothing is fetched.\nThe exit status is 1 if the link dangles.",
		Example: "  yarnfs cache stat /tmp/yarnfs-run-123/env/lib/libopenblas.so", Args: exactArgs(1)}
	return c.connected(cmd, func(ctx context.Context, call *cacheCall) error {
		loc, err := lookup.Locate(ctx, call.Client, call.args[0])
		if err != nil {
			return err
		}
		if err = call.print(loc, func(row func(...any)) { printLocation(loc, row) }); err == nil && loc.Dangling {
			err = fmt.Errorf("%s dangles: %s", loc.Path, loc.Reason)
		}
		return err
	})
}

func printLocation(loc *lookup.Location, row func(...any)) {
	row("path", loc.Path)
	if loc.Target != loc.Path {
		row("leads to", loc.Target)
	}
	if loc.Dangling {
		row("dangling", loc.Reason)
	}
	if loc.Explanation == nil {
		return
	}
	r := loc.Resource
	row("source", fmt.Sprintf("%s, modified %s", r.URL, time.UnixMilli(r.Timestamp).Format(time.RFC3339)))
	row("resource", fmt.Sprintf("%d: %s %s, %s, %s of %s resident", r.ID, r.Visibility, r.Type, r.State, percent(r.ResidentBytes, r.Size), size(r.Size)))
	if loc.Member != "" {
		row("member", fmt.Sprintf("%s, %s of %s resident", loc.Member, percent(loc.ResidentBytes, loc.Size), size(loc.Size)))
	}
	if r.PackBytes > 0 || r.PackReadBytes > 0 {
		row("start pack", fmt.Sprintf("%s on disk, %s served", size(r.PackBytes), size(r.PackReadBytes)))
	}
	if r.PackProblem != "" {
		row("start pack", "ignored: "+r.PackProblem)
	}
	if loc.InLayer {
		row("served from", loc.ServedFrom+", under a job's writable layer")
	} else {
		row("served from", loc.ServedFrom)
	}
	for _, h := range loc.Holders {
		row("held by", fmt.Sprintf("%s (user %s, application %s, pid %s)", h.ID, h.User, dash(h.App), pid(h)))
	}
	if others := r.Leases - len(loc.Holders); others > 0 {
		row("held by", count(others, "lease")+" of other users")
	} else if r.Leases == 0 {
		row("held by", "nobody; it may be evicted")
	}
	if r.LastError != "" {
		row("last error", r.LastError)
	}
}

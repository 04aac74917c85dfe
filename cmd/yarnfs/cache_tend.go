package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/job"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/lookup"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/mount/control"
)

const selectorHelp = "A RESOURCE is one of these:\n" +
	`  12                         an id from 'cache ls', on one node
  hdfs://nn/apps/env.zip     a source's URL or path; on one node, also a path within a cached resource
  hdfs://nn/apps/            a folder, for all sources below it
  'hdfs://nn/apps/env-*'     a glob, with * ? [a-z] {a,b}, and ** for any folders
  'env-*.zip'                a glob without a slash, for sources of such a name in any folder
A word that is the very name of a cached source or its folder is not read as a glob.`

// defaultParallelWarms keeps to about two readers for each of the 10 replicas that an upload gets.
const defaultParallelWarms = 20

// warming is request for a lease that ends as soon as it is granted.
func (f *resourceFlags) warming(conf *hadoopconf.Config) (control.LeaseRequest, error) {
	req, err := f.request(conf)
	switch {
	case err != nil:
		return req, err
	case len(req.Resources) == 0:
		return req, usagef("name resources with --files, --archives or --libjars")
	case req.EndsApp:
		return req, usagef("--visibility application needs --app")
	case req.Fill == resource.FillBackground: // which would stop with the lease
		req.Fill = resource.FillEager
	}
	return req, nil
}

func (c *cacheCommands) warm() *cobra.Command {
	var resources resourceFlags
	cmd := &cobra.Command{Use: "warm", Short: "Fetch resources before any job needs them",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("say how %q is shipped, with --archives, --files or --libjars", args[0])
			}
			return nil
		},
		Long: "Fetches the resources whole; with --fill none, only their indexes. They may be evicted like any other.\n" +
			"For a cluster, local files are uploaded as by submit.\n\n" + resourceHelp,
		Example: "  yarnfs cache warm --archives hdfs://namenode:8020/apps/env.tar.gz\n" +
			"  yarnfs cache warm --rm http://rm:8088 --archives env.tar.gz"}
	resources.add(cmd, resource.FillEager)
	parallel := cmd.Flags().Int("parallel", defaultParallelWarms, "on a cluster, how many nodes fetch at a time")
	c.connected(cmd, func(ctx context.Context, call *cacheCall) error {
		req, err := resources.warming(call.conf)
		if err != nil {
			return err
		}
		finish := showWarming(ctx, call.Session)
		held, err := call.Hold(ctx, call.conf, req)
		finish(err == nil)
		if err != nil {
			return err
		}
		warn(held.Warnings...)
		all, err := call.Resources(ctx)
		if _, releaseErr := held.Release(); err != nil || releaseErr != nil {
			return errors.Join(err, releaseErr)
		}
		all = inventory.Granted(all, held.Resources)
		return call.print(all, func(row func(...any)) { printResources(all, row) })
	})
	return c.orOnCluster(cmd, func(ctx context.Context, call *clusterCall) error {
		switch {
		case *parallel < 1:
			return usagef("--parallel must be at least 1")
		case cmd.Flags().Changed("user"):
			return usagef("--user is for one mount; a cluster is warmed with the rights of the user who asks")
		case resources.app != "" || strings.EqualFold(resources.visibility, string(resource.Application)):
			return usagef("--app and --visibility application are for one mount; no job on a cluster could use such a copy")
		}
		return call.warm(ctx, &resources, *parallel)
	})
}

// showWarming draws the progress of this process's lease until finish is called.
func showWarming(ctx context.Context, s *job.Session) (finish func(success bool)) {
	bars := newProgress()
	bar := bars.bar("warm", 0)
	update := func() {
		if done, total, err := s.Progress(ctx); err == nil {
			bar.SetTotal(total, false)
			bar.SetCurrent(done)
		}
	}
	updating := background.NewGroup()
	updating.Every(200*time.Millisecond, update)
	return func(success bool) {
		updating.Stop(nil)
		update()
		bars.finish(success)
	}
}

func (c *cacheCommands) evict() *cobra.Command {
	var all bool
	cmd := &cobra.Command{Use: "evict RESOURCE... | --all", Short: "Remove resources that no job holds", Long: selectorHelp,
		Example: "  yarnfs cache evict --rm http://rm:8088 'hdfs://namenode:8020/apps/env-1.*'",
		Args: func(_ *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return usagef("name the resources to evict, or give --all")
			}
			return nil
		}}
	cmd.Flags().BoolVar(&all, "all", false, "every resource that you may evict and no job holds")
	c.connected(cmd, func(ctx context.Context, call *cacheCall) error {
		chosen, err := lookup.Select(ctx, call.Client, call.args, call.conf.Get(defaultFSKey))
		evicted := []resource.Status{}
		for _, r := range chosen {
			if status, evictErr := call.Evict(ctx, r.ID); evictErr == nil {
				evicted = append(evicted, status)
			} else if !all || !notEvictable(evictErr) {
				err = errors.Join(err, evictErr)
			}
		}
		return errors.Join(err, call.print(evicted, func(row func(...any)) {
			for _, r := range evicted {
				row("evicted", r.ID, size(r.ResidentBytes), r.URL)
			}
			if kept := len(chosen) - len(evicted); all && kept > 0 {
				row(describeKept(kept))
			}
		}))
	})
	return c.orOnCluster(cmd, func(ctx context.Context, call *clusterCall) error { return call.evict(ctx) })
}

// notEvictable reports whether an eviction failed because the resource is held, another's or gone.
func notEvictable(err error) bool {
	refusal, ok := errors.AsType[*control.Error](err)
	return ok && slices.Contains([]int{http.StatusConflict, http.StatusForbidden, http.StatusNotFound}, refusal.Status)
}

func describeKept(n int) string { return fmt.Sprintf("kept %d: in use, or not yours to evict", n) }

func (c *cacheCommands) verify() *cobra.Command {
	cmd := &cobra.Command{Use: "verify [RESOURCE...]", Short: "Find damaged bytes on disk, and fetch them again",
		Long: "Checks the named resources, or all. The exit status is 1 if damage could not be repaired;\nno later job gets such a copy.\n" + selectorHelp}
	return c.connected(cmd, func(ctx context.Context, call *cacheCall) error {
		chosen, err := lookup.Select(ctx, call.Client, call.args, call.conf.Get(defaultFSKey))
		if err != nil {
			return err
		}
		// Only a repair needs tokens, so a failed login is reported only if a repair fails. The tokens are
		// for fs.defaultFS alone: other users chose the cached URLs, and we must not log in at their servers.
		var home []resource.Resource
		if defaultFS := call.conf.Get(defaultFSKey); strings.HasPrefix(defaultFS, "hdfs:") || strings.HasPrefix(defaultFS, "viewfs:") {
			home = []resource.Resource{{URL: remote.RootOf(defaultFS)}}
		}
		tokens, endTokens, loginErr := job.TokensFor(ctx, call.conf, home)
		if loginErr == nil {
			defer func() { _ = endTokens() }() // they also expire
		}
		results := []resource.Verification{}
		for _, r := range chosen {
			if r.State == resource.Preparing {
				continue
			}
			v, verifyErr := call.Verify(ctx, r.ID, control.VerifyRequest{Tokens: tokens})
			if verifyErr == nil {
				results = append(results, v)
				if v.Error != "" {
					verifyErr = fmt.Errorf("resource %d (%s) is not repaired: %s", v.ID, v.URL, v.Error)
				}
			}
			err = errors.Join(err, verifyErr)
		}
		if err != nil {
			err = errors.Join(err, loginErr)
		}
		return errors.Join(err, call.print(results, func(row func(...any)) {
			row("ID", "CHECKED", "URL", "RESULT")
			for _, v := range results {
				row(v.ID, size(v.CheckedBytes), v.URL, verdict(v))
			}
		}))
	})
}

func verdict(v resource.Verification) string {
	const shown = 3
	names := strings.Join(v.Damaged[:min(shown, len(v.Damaged))], ", ")
	if more := len(v.Damaged) - shown; more > 0 {
		names += fmt.Sprintf(" and %d more", more)
	}
	switch {
	case v.Error != "":
		return strings.TrimSpace("not repaired " + names)
	case len(v.Damaged) > 0:
		return "damaged, and fetched again: " + names
	}
	return "ok"
}

func (c *cacheCommands) gc() *cobra.Command {
	cmd := &cobra.Command{Use: "gc", Short: "Evict down to the target size now, and wait until the evicted files are deleted", Args: cobra.NoArgs}
	return c.connected(cmd, func(ctx context.Context, call *cacheCall) error {
		done, err := call.Clean(ctx)
		if err != nil {
			return err
		}
		return call.print(done, func(row func(...any)) {
			row(fmt.Sprintf("evicted %s, %s", count(done.Resources, "resource"), size(done.Bytes)))
		})
	})
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/devcluster"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const maxDevNodes = 64

func newDev(g *globals) *cobra.Command {
	var logs logFlags
	var o devcluster.Options
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster on this machine, in the foreground",
		Long: `Runs a resource manager and its nodes, each with its own cache, without Hadoop. Jobs run as you.
Ctrl-C ends the containers and the mounts. Started again on the same --dir it has its applications,
logs and caches back, and unfinished applications go on.`,
		Example: "  yarnfs dev --nodes 3 &\n  yarnfs submit --rm http://127.0.0.1:8088 -n 5 -- sh -c 'echo task $YARNFS_TASK_INDEX'",
		Args:    cobra.NoArgs,
		RunE: action(func(ctx context.Context, _ []string) (err error) {
			if err := completeDev(g, &o); err != nil {
				return err
			}
			if o.Log, err = logs.logger(); err != nil {
				return err
			}
			o.Ready = func(url string, nodes []devcluster.Node) { fmt.Print(describeDev(o.Dir, url, nodes)) }
			ctx, stop := untilHangup(ctx)
			defer stop()
			return devcluster.Run(ctx, o)
		}),
	}
	logs.add(cmd)
	flags := cmd.Flags()
	level := flags.Lookup("log-level")
	level.DefValue = "warn" // it shares a terminal with the jobs' output
	_ = level.Value.Set(level.DefValue)
	flags.StringVar(&o.Dir, "dir", "", "keep state, caches and logs in `DIR` (default: yarnfs-dev in your cache directory)")
	flags.IntVar(&o.Nodes, "nodes", 2, "how many nodes")
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:8088", "the resource manager's `ADDRESS`; port 0 takes a free one")
	megabytesVar(cmd, &o.NodeSize.MemoryMB, "memory", 4096, "what each node offers, in `MB` or as 8g")
	flags.Int64Var(&o.NodeSize.VCores, "vcores", 4, "the virtual cores that each node offers")
	return cmd
}

func describeDev(dir, url string, nodes []devcluster.Node) string {
	text := fmt.Sprintf("The cluster is ready, with %s in %s.\n", count(len(nodes), "node"), printable(dir)) +
		"`yarnfs cache ls`, `warm` and `evict` reach all nodes. For stats, stat, leases, verify and gc, name one:\n"
	for _, n := range nodes {
		quoted := "'" + strings.ReplaceAll(printable(n.Socket), "'", `'\''`) + "'"
		text += fmt.Sprintf("  yarnfs cache stats --socket %s  # %s\n", quoted, cmp.Or(n.ID, "decommissioned"))
	}
	return text + fmt.Sprintf("Its web page is at %s/cluster. To use it:\n  export %s=%[1]s\n", url, api.RMEnv)
}

func completeDev(g *globals, o *devcluster.Options) (err error) {
	if o.Nodes < 1 || o.Nodes > maxDevNodes {
		return usagef("--nodes %d is not from 1 to %d", o.Nodes, maxDevNodes)
	}
	if o.NodeSize.MemoryMB < 512 || o.NodeSize.VCores < 1 {
		return usagef("a node needs at least --memory 512 and --vcores 1")
	}
	if o.Dir == "" {
		if o.Dir, err = os.UserCacheDir(); err != nil {
			return fmt.Errorf("%w; give --dir", err)
		}
		o.Dir = filepath.Join(o.Dir, "yarnfs-dev")
	}
	if o.Dir, err = filepath.Abs(o.Dir); err != nil {
		return err
	}
	if strings.Contains(o.Dir, ",") {
		return usagef("--dir %q has a comma, which separates local dirs", o.Dir)
	}
	if g.confDir, err = g.absoluteConfDir(); err != nil {
		return err
	}
	given, err := g.load()
	if err != nil {
		return err
	}
	for key, value := range devcluster.Defaults(o.Dir, o.NodeSize) {
		if _, set := given.Lookup(key); !set {
			g.overrides = append(g.overrides, key+"="+value)
		}
	}
	o.ConfDir, o.Overrides, o.Version = g.confDir, g.overrides, currentVersion()
	o.Conf, err = g.config()
	return err
}

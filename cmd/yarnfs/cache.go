package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/job"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/mount/control"
)

// cacheCommands holds what the subcommands of `cache` share.
type cacheCommands struct {
	*globals
	mount targetFlags
}

// cacheCall is one run of such a subcommand.
type cacheCall struct {
	*job.Session
	output
	conf *hadoopconf.Config
	args []string
}

func newCache(g *globals) *cobra.Command {
	c := &cacheCommands{globals: g}
	cmd := &cobra.Command{
		Use: "cache", Short: "Look into the cache of a mount or a cluster, and look after it", Args: cobra.NoArgs,
		Long: `Each subcommand asks a running mount. Users other than root and the service users see the public
resources and their own. With --rm, ls, warm and evict work on every node of a cluster.`,
		RunE: func(*cobra.Command, []string) error {
			return usagef("a subcommand is needed: ls, stats, stat, leases, warm, evict, verify or gc")
		},
	}
	c.mount.add(cmd, "use the cache that 'yarnfs run' keeps in `DIR`, in place of a socket")
	cmd.AddCommand(c.ls(), c.stats(), c.stat(), c.leases(), c.warm(), c.evict(), c.verify(), c.gc())
	return cmd
}

// connected completes a subcommand that talks to the mount.
func (c *cacheCommands) connected(cmd *cobra.Command, run func(context.Context, *cacheCall) error) *cobra.Command {
	call := &cacheCall{}
	call.addFlag(cmd)
	cmd.RunE = action(func(ctx context.Context, args []string) (err error) {
		call.args = args
		if call.conf, err = c.config(); err != nil {
			return err
		}
		target, err := c.mount.target(c.globals, call.conf, func() (job.Target, error) { return job.Target{Socket: nodeSocket(call.conf)}, nil })
		if err != nil {
			return err
		}
		if cmd.Name() != "warm" && target.IsNew() {
			warn(target.LocalDirs[0] + " had no cache, and now has an empty one; --local-dirs names the folder that holds yarnfs/")
		}
		if call.Session, err = job.Connect(ctx, target); err != nil {
			return err
		}
		err = run(ctx, call)
		switch {
		case !errors.Is(err, control.ErrUnreachable) || target.Socket == "":
		case c.mount.socket != "":
			err = fmt.Errorf("%w; check that path, or start `yarnfs mount` there", err)
		default:
			err = fmt.Errorf("%w; start `yarnfs mount`, or give --socket or --local-dirs; "+
				"for a cluster, ls, warm and evict take --rm, and `yarnfs dev` prints the socket of each of its nodes", err)
		}
		return errors.Join(err, call.Close())
	})
	return cmd
}

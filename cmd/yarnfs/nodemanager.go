package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/nmagent"
)

const (
	nodeStateDirKey = "yarn.nodemanager.recovery.dir"
	logDirsKey      = "yarn.nodemanager.log-dirs"
)

func newNodeManager(g *globals) *cobra.Command {
	var opts nmagent.Options
	var logging logFlags
	cmd := &cobra.Command{
		Use:   "nodemanager",
		Short: "Run this node's containers, in the foreground",
		Long: `Registers with the resource manager and runs the containers that it grants. It uses the mount at
--socket, and starts one that outlives it if none answers there. As root it runs each container as its
user, and needs a node's token; otherwise it runs them as itself.

  SIGTERM   ends the containers, unless yarn.nodemanager.recovery.supervised is true
  SIGKILL   leaves them running, for the next agent with the same --state-dir`,
		Example: "  yarnfs nodemanager --rm http://127.0.0.1:8088 --local-dirs /data1/yarn --log-dirs /data1/logs",
		Args:    cobra.NoArgs,
		RunE: action(func(ctx context.Context, _ []string) (err error) {
			if opts.Log, err = logging.logger(); err != nil {
				return err
			}
			if opts.Conf, err = g.daemonConfig(opts.Log); err != nil {
				return err
			}
			if err := completeNode(&opts, g); err != nil {
				return err
			}
			// A closed pipe or terminal must not end the agent. These signals are caught and not ignored,
			// because containers would inherit ignoring them.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
			return nmagent.Run(ctx, opts)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.RM, "rm", "", rmUsage)
	flags.StringVar(&opts.Listen, "listen", "", "listen at `HOST:PORT`, which is also the node's id (default "+nmagent.AddressKey+", or "+nmagent.DefaultAddress+")")
	flags.StringVar(&opts.StateDir, "state-dir", "", "keep what a restart needs in `DIR` (default "+nodeStateDirKey+")")
	flags.StringSliceVar(&opts.LocalDirs, "local-dirs", nil, "the disks for working directories and the cache, as `D1,D2` (default "+localDirsKey+")")
	flags.StringSliceVar(&opts.LogDirs, "log-dirs", nil, "the disks for containers' logs, as `D1,D2` (default "+logDirsKey+", or userlogs in the first local dir)")
	flags.StringVar(&opts.Socket, "socket", "", "the mount's socket `PATH` (default $"+socketEnv+" or "+socketKey+"; else "+defaultSocket+" if it exists and --local-dirs is not given; else one in the state dir)")
	megabytesVar(cmd, &opts.Size.MemoryMB, "memory", 0, "offer this many `MB` (default yarn.nodemanager.resource.memory-mb, or 8192)")
	flags.Int64Var(&opts.Size.VCores, "vcores", 0, "offer `N` vcores (default yarn.nodemanager.resource.cpu-vcores, or 8)")
	logging.add(cmd)
	return cmd
}

// completeNode fills in what the flags leave open.
func completeNode(o *nmagent.Options, g *globals) (err error) {
	conf, tmp := o.Conf, o.Conf.Get("hadoop.tmp.dir")
	if o.Size.MemoryMB < 0 || o.Size.VCores < 0 {
		return usagef("--memory and --vcores cannot be negative")
	}
	if o.RM, err = rmAddress(conf, o.RM); err != nil {
		return err
	}
	o.Version, o.Overrides = currentVersion(), g.overrides
	o.Socket = cmp.Or(o.Socket, os.Getenv(socketEnv), conf.Get(socketKey))
	if o.Socket == "" && len(o.LocalDirs) == 0 {
		if _, err := os.Stat(defaultSocket); err == nil {
			o.Socket = defaultSocket
		}
	}
	if o.LocalDirs, err = dirsOr(o.LocalDirs, conf, localDirsKey, filepath.Join(tmp, "nm-local-dir")); err != nil {
		return err
	}
	if o.LogDirs, err = dirsOr(o.LogDirs, conf, logDirsKey, filepath.Join(o.LocalDirs[0], "userlogs")); err != nil {
		return err
	}
	o.ConfDir, o.StateDir = g.confDir, cmp.Or(o.StateDir, conf.Get(nodeStateDirKey), filepath.Join(tmp, "yarn-nm-recovery"))
	for _, path := range []*string{&o.ConfDir, &o.StateDir, &o.Socket} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

func dirsOr(given []string, conf *hadoopconf.Config, key, fallback string) ([]string, error) {
	if len(given) == 0 {
		if given = conf.Strings(key); len(given) == 0 {
			given = []string{fallback}
		}
	}
	dirs, err := absoluteDirs(given)
	if errors.As(err, new(usageError)) {
		err = usagef("%q names no directory", given)
	}
	return dirs, err
}

package main

import (
	"cmp"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cache"
	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/doctor"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/mount"
	"github.com/yarnfs/yarnfs/mount/launch"
)

const (
	privateFlag  = "private"
	localDirsKey = "yarn.nodemanager.local-dirs"
)

func newMount(g *globals) *cobra.Command {
	opts := mount.Options{CheckConfig: cache.CheckConfig}
	var logging logFlags
	var check bool
	cmd := &cobra.Command{
		Use:   "mount MOUNTPOINT",
		Short: "Serve a node's cache, in the foreground",
		Long: `Mounts the cache and serves it. The socket appears once the mount is ready. Run by root, the
mount serves every user of the node, each with their own rights. If this process is killed, the mount
serves on, and the same command adopts it.

  SIGTERM   refuses new leases, and unmounts when the last one ends; a second unmounts at once
  SIGHUP    replaces the server, under running jobs, with the binary and configuration now on disk`,
		Example: "  yarnfs mount /mnt/yarnfs --local-dirs /data1/yarn,/data2/yarn --socket /run/yarnfs/control.sock",
		Args:    exactArgs(1),
		RunE: failing(1, func(args []string) (err error) {
			if opts.Log, err = logging.options(); err != nil {
				return err
			}
			conf, err := g.load()
			if err != nil {
				return err
			}
			if len(opts.LocalDirs) == 0 {
				if opts.LocalDirs = conf.Strings(localDirsKey); len(opts.LocalDirs) == 0 {
					return usagef("give --local-dirs, or set %s", localDirsKey)
				}
			}
			if opts.LocalDirs, err = absoluteDirs(opts.LocalDirs); err != nil {
				return err
			}
			if err := diskhealth.CheckCacheDirs(conf, opts.LocalDirs); err != nil {
				return err
			}
			if check {
				warn(conf.Warnings()...)
				return doctor.CheckMountConfig(conf.WarningTo(func(text string) { warn(text) }))
			}
			if opts.MountPoint, err = filepath.Abs(args[0]); err != nil {
				return err
			}
			if opts.Socket, err = filepath.Abs(cmp.Or(opts.Socket, nodeSocket(conf))); err != nil {
				return err
			}
			opts.ConfSource = &mount.ConfSource{Overrides: g.overrides}
			if opts.ConfSource.Dir, err = g.absoluteConfDir(); err != nil {
				return err
			}
			return mount.Keep(opts)
		}),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&opts.LocalDirs, "local-dirs", nil, "the disks to cache on, as `D1,D2` (default "+localDirsKey+")")
	flags.StringVar(&opts.Socket, "socket", "", "listen at `PATH` (default $"+socketEnv+", "+socketKey+" or "+defaultSocket+")")
	logging.add(cmd)
	flags.BoolVar(&check, "check", false, "only check the configuration, as before a SIGHUP")
	flags.BoolVar(&opts.Private, privateFlag, false, "")
	flags.BoolVar(&opts.ReportReady, launch.ReadyFlag, false, "")
	_ = flags.MarkHidden(privateFlag)
	_ = flags.MarkHidden(launch.ReadyFlag)
	return cmd
}

func newMountServer() *cobra.Command {
	var check, invalidate, mountLayers, preload, standIn bool
	cmd := &cobra.Command{
		Use: mount.ServerCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: failing(1, func([]string) error {
			switch {
			case check:
				return mount.Check(doctor.CheckMountConfig)
			case invalidate:
				return mount.Invalidate()
			case mountLayers:
				return mount.AttachLayers()
			case preload:
				return mount.Preload()
			case standIn:
				return mount.StandIn(cache.CheckConfig)
			}
			openCache := func(opts cacheapi.Options) (mount.Cache, error) { return cache.Open(opts) }
			return &exitError{status: mount.Serve(currentVersion(), openCache)}
		}),
	}
	cmd.Flags().BoolVar(&check, mount.CheckFlag, false, "")
	cmd.Flags().BoolVar(&invalidate, mount.InvalidateFlag, false, "")
	cmd.Flags().BoolVar(&mountLayers, mount.LayersFlag, false, "")
	cmd.Flags().BoolVar(&preload, mount.PreloadFlag, false, "")
	cmd.Flags().BoolVar(&standIn, mount.StandInFlag, false, "")
	return cmd
}

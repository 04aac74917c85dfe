package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/job"
)

func newRun(g *globals) *cobra.Command {
	var resources resourceFlags
	var mount targetFlags
	var writable bool
	var workDir string
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD [ARGS...]",
		Short: "Run a command with its files and archives fetched lazily",
		Long: `Runs CMD, as you, in a fresh working directory under $TMPDIR that holds a link to each resource.
It passes on the standard streams, signals and the exit status, and returns when all that CMD
started has ended. It exits with 125 if it fails itself, 126 if CMD cannot be run, and 127 if
CMD is not found.

With --workdir, CMD runs in DIR, which is kept. Runs on many nodes may share DIR, and the last
one removes the links.

Without --socket it starts a mount of its own, and shares that with your other runs on this machine.
Under a mount that root runs, CMD may write in its private resources. Only runs with the same --app
see those changes. Without --app, runs that use the same --workdir at the same time see them.

` + resourceHelp,
		Example: `  yarnfs run --archives hdfs://namenode:8020/apps/env.tar.gz#env -- env/bin/python -c 'import numpy'
  yarnfs run --libjars 'hdfs:///apps/lib/*' --files job.conf -- java com.example.Main
  srun yarnfs run --workdir . --archives /shared/envs/env.zip#env -- env/bin/python train.py`,
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("workdir") && workDir == "" {
				return usagef("--workdir names no directory")
			}
			return checkCommand(cmd, args)
		},
		RunE: failing(job.ExitFailed, func(args []string) error {
			conf, err := g.config()
			if err != nil {
				return err
			}
			j := job.Job{Conf: conf, Command: args, WorkDir: workDir, Notify: notify}
			if j.Lease, err = resources.request(conf); err != nil {
				return err
			}
			if workDir != "" { // without --app, the directory names the application, so that its tasks share one
				j.Lease.App = resources.app
			}
			j.Lease.EndsApp = true
			j.Lease.Writable, j.Lease.MountsLayers = writable, writable
			if j.Target, err = mount.target(g, conf, job.DefaultTarget); err != nil {
				return err
			}
			status, err := j.Run()
			return &exitError{status, err}
		}),
	}
	cmd.Flags().SetInterspersed(false)
	resources.add(cmd, resource.FillBackground)
	mount.add(cmd, "keep the cache of its own mount in `DIR`/yarnfs (default: your cache directory, if that is on this node)")
	cmd.Flags().StringVar(&workDir, "workdir", "", "run CMD in `DIR`, which is made if need be and kept; only the links are removed from it")
	cmd.Flags().BoolVar(&writable, "writable", false,
		"let CMD write in its resources under an ordinary user's mount too, in a user namespace; fail where it cannot")
	return cmd
}

func newRunInLayers() *cobra.Command {
	return &cobra.Command{
		Use: job.EnterCommand, Hidden: true, Args: cobra.MinimumNArgs(1), DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			status, err := job.Enter(args)
			return &exitError{status, err}
		},
	}
}

func checkCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usagef("no command to run; put it after --")
	}
	// As from `--files *.txt -- CMD`, where the second file would be run as the command.
	if cmd.ArgsLenAtDash() < 0 && slices.Contains(args, "--") {
		return usagef("%q stands before -- but belongs to no flag; join resources with commas, quote a glob, and put the command after --", args[0])
	}
	return nil
}

package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/doctor"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/job"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

func newDoctor(g *globals) *cobra.Command {
	var out output
	var named targetFlags
	opts := doctor.Options{Version: currentVersion(), Load: func() (doctor.Node, error) { return nodeToCheck(g, named) }}
	cmd := &cobra.Command{
		Use:   "doctor [RESOURCE...]",
		Short: "Check this node's set-up, and say how to mend it",
		Long: `Checks the configuration, the kernel, FUSE, the standing mount, disks, cgroups, Docker, credentials and HDFS.
Run it as the user, and with the --conf, that have the trouble. Of each RESOURCE, a URL or a local
path, it reads the first and the last byte, as a job of yours would.

It exits with 1 if a check has failed, and with 0 if there are only warnings.`,
		Example: "  sudo yarnfs doctor --conf /etc/yarnfs\n  yarnfs doctor hdfs://namenode:8020/apps/env.tar.gz",
		RunE: action(func(ctx context.Context, args []string) error {
			opts.Resources = args
			if opts.Timeout < time.Second {
				return usagef("--timeout %v is less than 1s", opts.Timeout)
			}
			findings := doctor.Run(ctx, opts)
			if ctx.Err() != nil {
				return &exitError{status: exitInterrupted}
			}
			err := out.print(findings, func(row func(...any)) { printFindings(findings, row) })
			if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Failed }) {
				return &exitError{status: 1}
			}
			return err
		}),
	}
	out.addFlag(cmd)
	flags := cmd.Flags()
	flags.StringVar(&named.socket, "socket", "", "the standing mount's socket `PATH` (default $"+socketEnv+", "+socketKey+" or "+defaultSocket+")")
	flags.StringSliceVar(&named.localDirs, "local-dirs", nil, "the disks to try if no mount answers, as `D1,D2` (default "+localDirsKey+", or your cache directory)")
	flags.DurationVar(&opts.Timeout, "timeout", 20*time.Second, "the longest that a check may take; they run side by side")
	return cmd
}

func nodeToCheck(g *globals, named targetFlags) (doctor.Node, error) {
	conf, loadErr := g.load()
	if loadErr != nil {
		conf = new(hadoopconf.Config)
	}
	n := doctor.Node{Conf: conf, Socket: cmp.Or(named.socket, nodeSocket(conf)), SocketNamed: cmp.Or(named.socket, os.Getenv(socketEnv), conf.Get(socketKey)) != ""}
	if len(named.localDirs)+len(conf.Strings(localDirsKey)) > 0 {
		var err error
		n.LocalDirs, err = dirsOr(named.localDirs, conf, localDirsKey, "")
		return n, errors.Join(loadErr, err)
	}
	n.OwnCache = true
	if dir, err := job.OwnCache(); err == nil { // without one the check is skipped
		n.LocalDirs = []string{dir}
	}
	if mayFillDisk(conf, n.LocalDirs) {
		n.Conf = conf.Set(diskhealth.MaxUtilizationKey, ownCacheUtilization)
	}
	return n, loadErr
}

func printFindings(findings []doctor.Finding, row func(...any)) {
	for _, f := range findings {
		status := string(f.Status)
		if f.Remedy != "" {
			status, f.Detail = strings.ToUpper(status), f.Detail+"\nremedy: "+f.Remedy
		}
		for line := range strings.SplitSeq(f.Detail, "\n") {
			row(status, f.Check, line)
			status, f.Check = "", ""
		}
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/job"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/prepare"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/mount/control"
)

func newIndex(g *globals) *cobra.Command {
	var command []string
	cmd := &cobra.Command{
		Use:   "index URL[#LINK] [-- CMD [ARGS...]]",
		Short: "Publish an archive's index and start pack, so that its first use is fast too",
		Long: `Reads a .tar.gz, .tgz or .tar once, and publishes its index beside it as .NAME.yarnfs-index.
A .zip or .jar needs no index, and only has its directory checked.

With CMD, it then runs CMD as ` + "`yarnfs run`" + ` would, with an empty cache under $TMPDIR. If CMD succeeds,
the bytes that it read from the archive are published as the start pack .NAME.yarnfs-pack, which a
cold node gets in one read. So let CMD do what your jobs do at their start, and no more.

Nodes trust both files only from the archive's owner or a service user.`,
		Example: `  yarnfs index hdfs://namenode:8020/apps/env.tar.gz
  yarnfs index hdfs://namenode:8020/apps/env.tar.gz#env -- env/bin/python -c 'import numpy'`,
		DisableFlagsInUseLine: true,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash > 0 {
				args, command = args[:dash], args[dash:]
				if len(command) == 0 {
					return usagef("no command to record; put it after --")
				}
			}
			return exactArgs(1)(cmd, args)
		},
	}
	var out output
	out.addFlag(cmd)
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		conf, err := g.config()
		if err != nil {
			return err
		}
		archive, err := parseResource(args[0], resource.Archive, conf)
		if err != nil {
			return usageError{err}
		}
		var done *prepare.Prepared
		err = withPreparer(conf, func(p *prepare.Preparer) (err error) {
			done, err = p.Index(ctx, archive.URL)
			if err == nil && (done.IndexURL != "" || command != nil) {
				done.Warnings = append(done.Warnings, p.PolicyWarning(archive.URL)...)
			}
			return err
		})
		if err != nil {
			return err
		}
		warn(done.Warnings...)
		if command != nil {
			archive.Timestamp = done.Timestamp
			if err := recordPack(g, conf, archive, command, done, out); err != nil {
				return err
			}
		}
		return out.print(done, func(row func(...any)) { printPrepared(done, row) })
	})
	return cmd
}

// recordPack runs command on a mount of its own, since only an empty cache shows every read.
func recordPack(g *globals, conf *hadoopconf.Config, archive resource.Resource, command []string, done *prepare.Prepared, out output) error {
	tmp, err := filepath.Abs(os.TempDir())
	if err == nil {
		tmp, err = os.MkdirTemp(tmp, "yarnfs-record-")
	}
	if err != nil {
		return fmt.Errorf("make a cache under $TMPDIR: %w", err)
	}
	defer func() { _ = workdir.Remove(tmp) }()
	j := job.Job{Conf: conf, Command: command, Notify: notify, Lease: control.LeaseRequest{
		Resources: []resource.Resource{archive}, User: os.Getenv(hadoopUserEnv), Reader: fmt.Sprint(os.Geteuid()),
		Fill: resource.FillNone, RecordStart: true}}
	if j.Target, err = (&targetFlags{localDirs: []string{tmp}}).target(g, conf, nil); err != nil {
		return err
	}
	j.Succeeded = func(s *job.Session, held *job.Held) error {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		packs, err := s.PublishPacks(ctx, held.ID)
		if err == nil {
			done.Pack = &packs[0]
		}
		return err
	}
	if out.json { // the command's output must not mix with ours
		ours, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
		if err = errors.Join(err, unix.Dup3(2, 1, 0)); err != nil {
			return err
		}
		defer func() { _ = unix.Dup3(ours, 1, 0) }()
	}
	switch status, err := j.Run(); {
	case err != nil:
		return err
	case status != 0:
		return &exitError{status, fmt.Errorf("%s exited with %d, so no start pack is published", command[0], status)}
	case done.Pack.LeftOutBytes > 0:
		warn(fmt.Sprintf("the last %s that were read are past yarnfs.pack.max-bytes, and are left out", size(done.Pack.LeftOutBytes)))
	}
	return nil
}

// withPreparer runs work on sources with the user's own login, under progress bars.
func withPreparer(conf *hadoopconf.Config, work func(*prepare.Preparer) error) error {
	sources, who, err := backends.NewWithSelf(conf, nil)
	if err != nil {
		return err
	}
	defer sources.Close()
	bars := newProgress()
	preparer, err := prepare.New(conf, sources.As(who), bars.Stage)
	if err == nil {
		err = work(preparer)
	}
	bars.finish(err == nil)
	return err
}

func printPrepared(p *prepare.Prepared, row func(...any)) {
	row("file", fmt.Sprintf("%s (%s)", p.URL, size(p.Size)))
	if p.Replication > 0 {
		row("replicas", p.Replication)
	}
	if p.Entries > 0 {
		row("unpacked", fmt.Sprintf("%d entries, %s", p.Entries, size(p.UnpackedBytes)))
	}
	switch {
	case p.IndexURL == "":
		row("index", "none needed")
	case p.UpToDate:
		row("index", p.IndexURL+" (up to date)")
	default:
		row("index", p.IndexURL)
	}
	if p.Pack != nil {
		row("start pack", fmt.Sprintf("%s (%s, holding %s of %s)", p.Pack.URL, size(p.Pack.PackedBytes), size(p.Pack.Bytes), count(p.Pack.Files, "file")))
	}
}

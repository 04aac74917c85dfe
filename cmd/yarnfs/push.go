package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/prepare"
	"github.com/yarnfs/yarnfs/internal/remote"
)

func newPush(g *globals) *cobra.Command {
	var replication int
	var out output
	cmd := &cobra.Command{
		Use:   "push LOCAL... URL",
		Short: "Upload files or folders, each archive with its index where it needs one",
		Long: `Uploads each LOCAL into URL if that is a directory, ends in a slash, or gets several. Otherwise
the one LOCAL becomes URL. It follows symlinks, makes missing directories, and adds to a folder
that is there. It keeps a file that it replaces under a hidden name, for running jobs. Nothing
takes its name until all is uploaded.
An upload has LOCAL's permissions, without write access for group and others. A LOCAL that
names no file is read as a glob, with * ? [a-z] {a,b}.`,
		Example: "  yarnfs push env.tar.gz hdfs://namenode:8020/apps/\n" +
			"  yarnfs push lib/*.jar hdfs://namenode:8020/apps/lib/\n" +
			"  yarnfs push model-folder hdfs://namenode:8020/models/",
		Args: func(cmd *cobra.Command, args []string) error {
			return exactArgs(max(len(args), 2))(cmd, args)
		},
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("replication") {
				return nil
			}
			if replication < 1 || replication > math.MaxInt16 {
				return usagef("--replication %d: want a number from 1 to %d", replication, math.MaxInt16)
			}
			g.overrides = append(g.overrides, fmt.Sprint(remote.ReplicationKey, "=", replication))
			return nil
		},
	}
	cmd.Flags().IntVar(&replication, "replication", 0,
		"keep `N` replicas in HDFS, as far as it has the DataNodes (default: "+remote.ReplicationKey+", or 10)")
	out.addFlag(cmd)
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		conf, err := g.config()
		if err != nil {
			return err
		}
		urls := make([]string, len(args))
		for i, arg := range args {
			if urls[i], err = parsePushed(arg, conf); err != nil {
				return usageError{err}
			}
		}
		var pushed *prepare.Pushed
		err = withPreparer(conf, func(p *prepare.Preparer) (err error) {
			pushed, err = p.Push(ctx, urls[:len(urls)-1], urls[len(urls)-1])
			return err
		})
		if err != nil {
			return err
		}
		return printPushed(pushed, out)
	})
	return cmd
}

// parsePushed gives an argument's URL, with its final slash.
func parsePushed(arg string, conf *hadoopconf.Config) (string, error) {
	const child = "child" // a resource cannot be a root, and a target can
	text, isFolder := arg, strings.HasSuffix(arg, "/")
	if isFolder {
		text += child
	}
	if _, err := os.Lstat(arg); err == nil || isFolder {
		text += "#" // so that a # in the name starts no link name
	}
	named, err := parseResource(text, resource.File, conf)
	if isFolder {
		return strings.TrimSuffix(named.URL, child), err
	}
	return named.URL, err
}

func printPushed(pushed *prepare.Pushed, out output) error {
	warn(pushed.Warnings...)
	if pushed.OneFile {
		warn(pushed.Files[0].Warnings...)
		return out.print(pushed.Files[0], func(row func(...any)) { printPrepared(pushed.Files[0], row) })
	}
	for _, file := range pushed.Files {
		for _, warning := range file.Warnings {
			warn(file.URL + ": " + warning)
		}
	}
	return out.print(pushed.Files, func(row func(...any)) {
		row("FILE", "SIZE", "REPLICAS", "INDEX")
		for _, file := range pushed.Files {
			row(file.URL, size(file.Size), max(file.Replication, 1), cmp.Or(file.IndexURL, "none needed"))
		}
	})
}

// Command yarnfs serves YARN's distributed cache lazily, as a FUSE file system.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// version is set by the Makefile.
var version string

const exitUsage = 2

// exitError carries the status to exit with. Any other error that reaches main is a usage error.
type exitError struct {
	status int
	err    error // may be nil
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }

// usageError marks a mistake on the command line that only the command itself can see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	cmd, err := newRoot().ExecuteC()
	if exit, ok := errors.AsType[*exitError](err); ok {
		if exit.err != nil {
			notify(exit.err.Error())
		}
		os.Exit(exit.status)
	}
	if err != nil {
		notify(fmt.Sprintf("%v\nSee '%s --help'.", err, cmd.CommandPath()))
		os.Exit(exitUsage)
	}
}

// failing makes a command's own errors exit with status.
func failing(status int, run func(args []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, args []string) error {
		err := run(args)
		if err == nil || errors.As(err, new(usageError)) || errors.As(err, new(*exitError)) {
			return err
		}
		return &exitError{status, err}
	}
}

// action is a command that Ctrl-C cancels, and whose errors exit with 1.
func action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return failing(1, func(args []string) error {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return run(ctx, args)
	})
}

// exactArgs is cobra.ExactArgs with a message that names the arguments.
func exactArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == n {
			return nil
		}
		_, names, _ := strings.Cut(cmd.Use, " ")
		if len(args) == 0 {
			return usagef("%s needs %s", cmd.Name(), names)
		}
		return usagef("%s takes %s, but was given %q", cmd.Name(), names, args)
	}
}

// globals are the flags of every command.
type globals struct {
	confDir   string
	overrides []string
}

func (g *globals) load() (*hadoopconf.Config, error) { return hadoopconf.Load(g.confDir, g.overrides) }

// absoluteConfDir is for a process that may start in another directory. It is empty without --conf.
func (g *globals) absoluteConfDir() (string, error) {
	if g.confDir == "" {
		return "", nil
	}
	return filepath.Abs(g.confDir)
}

// config loads the configuration and prints its warnings. A warning about a value comes when that is read.
func (g *globals) config() (*hadoopconf.Config, error) {
	return g.configWarning(func(text string) { warn(text) })
}

// daemonConfig is config with the warnings in a log.
func (g *globals) daemonConfig(log *slog.Logger) (*hadoopconf.Config, error) {
	return g.configWarning(hadoopconf.Logged(log))
}

func (g *globals) configWarning(warn func(text string)) (*hadoopconf.Config, error) {
	conf, err := g.load()
	if err != nil {
		return nil, err
	}
	for _, text := range conf.Warnings() {
		warn(text)
	}
	return conf.WarningTo(warn), nil
}

func newRoot() *cobra.Command {
	g := &globals{}
	root := &cobra.Command{
		Use:   "yarnfs",
		Short: "Start jobs at once, and fetch their files from HDFS as they are read",
		Long: "yarnfs is YARN's distributed cache as a FUSE file system. A job starts at once, with its\n" +
			"links pointing into the mount, and bytes come from HDFS when they are first read.",
		Example: "  yarnfs push env.tar.gz hdfs://namenode:8020/apps/env.tar.gz\n" +
			"  yarnfs run --archives hdfs://namenode:8020/apps/env.tar.gz#env -- env/bin/python -c 'import numpy'",
		Version: currentVersion(), SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(*cobra.Command, []string) error { return g.checkOverrides() },
	}
	root.PersistentFlags().StringVar(&g.confDir, "conf", os.Getenv("HADOOP_CONF_DIR"), "`DIR` of Hadoop's XML files (default $HADOOP_CONF_DIR)")
	root.PersistentFlags().StringArrayVarP(&g.overrides, "define", "D", nil, "override one configuration `key=value`; may repeat")
	root.PersistentFlags().Lookup("conf").DefValue = "" // the help names the variable, whatever it holds
	root.SetFlagErrorFunc(plainFlagError)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("On one machine:", newRun(g), newPush(g), newIndex(g), newMount(g), newCache(g), newDoctor(g))
	group("Using a cluster:", newSubmit(g), newApps(g), newLogs(g), newKill(g), newMove(g), newPriority(g), newNodes(g), newQueues(g))
	group("Running a cluster:", newDev(g), newResourceManager(g), newNodeManager(g), newToken(g), newSimulate(g))
	root.AddCommand(newVersion(), newMountServer(), newRunInLayers(), newMaster())
	return root
}

func (g *globals) checkOverrides() error {
	for _, o := range g.overrides {
		if _, _, err := hadoopconf.SplitOverride(o); err != nil {
			return usageError{err}
		}
	}
	return nil
}

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Printf("yarnfs %s (%s, %s/%s)\n", currentVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

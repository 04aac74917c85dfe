package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/submit"
	"github.com/yarnfs/yarnfs/internal/cluster/applog"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

type logsFlags struct {
	output
	container, name, owner string
	task                   int64
	list, follow, raw      bool
}

func newLogs(g *globals) *cobra.Command {
	var f logsFlags
	cmd := &cobra.Command{
		Use: "logs APP", Short: "Print an application's logs, running or finished", Args: exactArgs(1),
		Example: "  yarnfs logs application_1700000000000_0001 --task 3 --name stderr",
	}
	f.addFlag(cmd)
	flags := cmd.Flags()
	flags.Lookup("json").Usage = "list the files, as JSON"
	flags.StringVar(&f.container, "container", "", "only those of the container with this `ID`")
	flags.Int64Var(&f.task, "task", -1, "only those of the task with this `INDEX`, or request id")
	flags.StringVar(&f.name, "name", "", "only the files of this name, such as stderr")
	flags.StringVar(&f.owner, "user", "", "whose application it was, if the resource manager has forgotten it (default: yours)")
	flags.BoolVar(&f.list, "list", false, "list the files")
	flags.BoolVar(&f.raw, "raw", false, "leave out the heading of each file")
	flags.BoolVarP(&f.follow, "follow", "f", false, "stream stdout and stderr until the application ends")
	cmd.MarkFlagsMutuallyExclusive("follow", "list")
	cmd.MarkFlagsMutuallyExclusive("follow", "json")
	return onCluster(g, cmd, f.run)
}

func (f *logsFlags) want(file api.LogFile) bool {
	return (f.container == "" || f.container == string(file.Container)) && (f.name == "" || f.name == file.Name) &&
		(f.task < 0 || f.task == file.RequestID && !file.Master)
}

func (f *logsFlags) run(ctx context.Context, c cluster, args []string) error {
	id, err := appID(args[0])
	if err != nil {
		return err
	}
	s, err := submit.Open(ctx, c.Client, c.conf, notify)
	if err != nil {
		return err
	}
	defer s.Close()
	app, unknown := c.App(ctx, id)
	switch {
	case api.Refused(unknown, api.NotFound): // its logs may have outlived its record
		where, err := applog.ReadConfig(s.Conf)
		if err != nil || !where.Enabled {
			return unknown
		}
		app = api.App{ID: id, State: api.AppFinished, LogDir: where.AppDir(cmp.Or(f.owner, s.Cluster.User), id)}
	case unknown != nil:
		return unknown
	case f.follow:
		err := s.Stream(ctx, id, submit.Output{Stdout: os.Stdout, Stderr: os.Stderr, Single: f.container != ""}, f.want)
		if ctx.Err() != nil {
			return &exitError{status: exitInterrupted}
		}
		return err
	}
	found, listing := []api.LogFile{}, f.list || f.json
	err = s.Logs().Each(ctx, app, func(file api.LogFile) bool {
		if f.want(file) {
			found = append(found, file)
		}
		return f.want(file) && !listing && file.Size > 0
	}, f.show)
	switch {
	case err != nil:
		return err
	case len(found) == 0 && unknown != nil:
		return unknown
	case listing:
		return f.print(found, func(row func(...any)) {
			row("CONTAINER", "ROLE", "NAME", "SIZE", "OUTCOME")
			for _, file := range found {
				row(file.Container, roleOf(file), file.Name, size(file.Size), outcomeOf(file.End))
			}
		})
	case len(found) == 0 && app.State.Ended():
		return fmt.Errorf("%s has no such logs: no container of that kind has run, or their time of retention is over", id)
	case len(found) == 0:
		notify(fmt.Sprintf("%s has no such logs yet", id))
	}
	return nil
}

func roleOf(file api.LogFile) string {
	if file.Master {
		return "master"
	}
	return fmt.Sprint("task ", file.RequestID)
}

func outcomeOf(end api.End) string {
	if !end.Known() {
		return "-"
	}
	return fmt.Sprintf("%s (%d)", end.Outcome, end.ExitCode)
}

func (f *logsFlags) show(file api.LogFile, content io.Reader) error {
	if !f.raw {
		fmt.Printf("==> %s (%s) %s <==\n", printable(string(file.Container)), roleOf(file), printable(file.Name))
		defer fmt.Println()
	}
	_, err := io.Copy(os.Stdout, content)
	return err
}

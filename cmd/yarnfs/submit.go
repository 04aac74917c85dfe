package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/submit"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/master"
)

const exitInterrupted = 128 + int(syscall.SIGINT)

type submitFlags struct {
	submit.Request
	resources resourceFlags
	env       []string
	image     string
	detach    bool
}

func newSubmit(g *globals) *cobra.Command {
	var f submitFlags
	cmd := &cobra.Command{
		Use:   "submit [flags] -- CMD [ARGS...]",
		Short: "Run a command in containers on a cluster",
		Long: `Runs CMD, its words unchanged, in each of N containers, which find their number in
$YARNFS_TASK_INDEX (from 0) and N in $YARNFS_TASK_COUNT. It streams their output, and exits with 0
only if all succeed. Ctrl-C kills the application. Local files are uploaded, unless the cluster has
the same bytes from an earlier job.

` + resourceHelp,
		Example:               `  yarnfs submit --rm http://rm:8088 -n 10 --archives env.tar.gz#env --files job.py -- env/bin/python job.py`,
		DisableFlagsInUseLine: true,
		PreRunE:               f.check,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	f.resources.addNames(cmd, resource.FillBackground)
	flags.Lookup("visibility").Usage += "; a local file is private"
	flags.IntVarP(&f.Tasks, "containers", "n", 1, "how many containers run CMD; what does not fit at once runs in waves")
	megabytesVar(cmd, &f.Size.MemoryMB, "memory", 1024, "each container's memory, in `MB` or as 2g")
	flags.Int64Var(&f.Size.VCores, "vcores", 1, "each container's virtual cores")
	flags.IntVar(&f.Retries, "retries", 0, "how often a container that fails is run again; one that is lost with its node is always run again")
	flags.StringVar(&f.Queue, "queue", "", "the queue (default: the scheduler's choice)")
	flags.IntVar(&f.Priority, "priority", 0, "the application's priority under the Capacity scheduler; higher comes first")
	flags.StringSliceVar(&f.Hosts, "hosts", nil, "prefer these hosts, as `A,B`, then their racks")
	flags.StringSliceVar(&f.Racks, "racks", nil, "prefer these racks, as `A,B`")
	flags.BoolVar(&f.Strict, "strict", false, "run on --hosts and --racks only, however long that takes")
	flags.StringVar(&f.Name, "name", "", "the application's name (default: that of CMD)")
	flags.StringVar(&f.image, "image", "", "run CMD in the Docker image `NAME`, which the nodes must allow")
	flags.StringArrayVar(&f.env, "env", nil, "set `NAME=VALUE` in each container, or with NAME alone pass on yours; may repeat")
	flags.StringArrayVar(&f.Launch.Keep, "keep", nil, "keep `PATH` of each working directory until the application ends, for its other containers; may repeat")
	flags.BoolVar(&f.detach, "detach", false, "print the application's id, and return once it is accepted")
	return onCluster(g, cmd, f.run)
}

func (f *submitFlags) check(cmd *cobra.Command, args []string) error {
	if err := checkCommand(cmd, args); err != nil {
		return err
	}
	switch {
	case f.Tasks < 1 || f.Tasks > master.MaxTasks:
		return usagef("-n %d is not from 1 to %d", f.Tasks, master.MaxTasks)
	case f.Size.MemoryMB < 1 || f.Size.VCores < 1:
		return usagef("--memory and --vcores must be at least 1")
	case f.Retries < 0:
		return usagef("--retries %d is negative", f.Retries)
	case f.Strict && len(f.Hosts)+len(f.Racks) == 0:
		return usagef("--strict needs --hosts or --racks")
	case args[0] == "":
		return usagef("the command's name is empty")
	case cmd.Flags().Changed("image") && strings.TrimSpace(f.image) == "":
		return usagef("--image is empty") // as from an unset variable; the job must not run outside its image
	}
	f.Name = cmp.Or(f.Name, path.Base(args[0]))
	f.Launch.Command, f.Launch.Env = args, map[string]string{}
	texts := slices.Concat(args, f.Launch.Keep, []string{f.image})
	for _, pair := range f.env {
		name, value, set := strings.Cut(pair, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if name == "" || !set {
			return usagef("--env %q is neither NAME=VALUE nor a variable that is set", pair)
		}
		f.Launch.Env[name] = value
		texts = append(texts, name+"="+value)
	}
	if f.image != "" {
		f.Launch.Env[api.RuntimeEnv], f.Launch.Env[api.ImageEnv] = api.DockerRuntime, f.image
	}
	if i := slices.IndexFunc(texts, func(text string) bool { return !utf8.ValidString(text) }); i >= 0 {
		return usagef("%.100q is not UTF-8, and would not arrive unchanged; pass it in a file", texts[i])
	}
	for _, kept := range f.Launch.Keep {
		if !filepath.IsLocal(kept) {
			return usagef("--keep %q is not a relative path inside the working directory", kept)
		}
	}
	return nil
}

func (f *submitFlags) run(ctx context.Context, c cluster, _ []string) error {
	err := f.submit(ctx, c)
	if ctx.Err() != nil && err != nil {
		return &exitError{exitInterrupted, err}
	}
	return err
}

func (f *submitFlags) submit(ctx context.Context, c cluster) error {
	s, err := submit.Open(ctx, c.Client, c.conf, notify)
	if err != nil {
		return err
	}
	defer s.Close()
	named, err := f.resources.request(s.Conf)
	if err != nil {
		return err
	}
	f.Resources, f.Launch.Fill = named.Resources, named.Fill
	bars := newProgress()
	id, submission, err := s.Prepare(ctx, f.Request, bars)
	bars.finish(err == nil)
	if err != nil {
		return err
	}
	if err := s.Submit(ctx, id, submission); err != nil {
		return err
	}
	if len(f.Resources) > 0 {
		var cleaning sync.WaitGroup
		defer cleaning.Wait()
		cleaning.Go(func() { s.CleanStaging(ctx) })
	}
	if f.detach {
		_, err := fmt.Println(id)
		return err
	}
	notify("submitted " + string(id))
	watching, stop := untilHangup(ctx)
	defer stop()
	return s.Watch(watching, id, submit.Output{Stdout: os.Stdout, Stderr: os.Stderr, Single: f.Tasks == 1})
}

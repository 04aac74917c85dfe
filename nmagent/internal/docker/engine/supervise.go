package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/fs2"
	"github.com/prometheus/procfs"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/nmagent/internal/process/supervisor"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	exitKilled = 128 + int(syscall.SIGKILL)

	// retryPause lies between the calls to an engine that has gone away.
	retryPause = 250 * time.Millisecond
	// oomEventDelay is how long after a killed command's end the engine may still blame the memory limit.
	oomEventDelay = time.Second
)

// run is one container's life in the engine. But for the channels, its fields do not change once it has started.
type run struct {
	*Job
	self   *supervisor.Self
	engine *client.Client
	output *output
	view   *view

	// handle is the engine's own id of the container.
	handle     string
	stopSignal string
	// process is the container's first. It is empty if that was gone at once, or is out of our sight.
	process     supervisor.Record
	outOfMemory chan struct{}
}

func supervise(job *Job, self *supervisor.Self) {
	stdout, stderr, socket := self.TakeFiles()
	r := &run{Job: job, self: self, output: &output{stdout: stdout, stderr: stderr}, view: newView(), outOfMemory: make(chan struct{})}
	self.End(r.runToEnd(socket))
	// The end comes first, since the exit code goes with the container. The agent makes up for a failure.
	if r.handle != "" {
		_ = remove(context.Background(), r.engine, r.handle)
	}
}

// runToEnd launches the container, and returns how it has ended.
func (r *run) runToEnd(socket *os.File) supervisor.End {
	untilStop, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-r.self.Stop
		cancel()
	}()
	err := r.launch(untilStop)
	switch {
	case err != nil && untilStop.Err() != nil:
		return supervisor.End{Code: exitKilled, Cause: supervisor.Stopped}
	case err != nil:
		return supervisor.End{Code: api.ExitInvalid, Diagnostics: fmt.Sprintf("Could not start the Docker container: %.2000v", err)}
	}
	go r.view.serve(socket, r.process)
	end := r.await()
	r.drain()
	end.Diagnostics += "\n" + r.output.problem()
	return end
}

func (r *run) launch(ctx context.Context) (err error) {
	if r.engine, err = connect(ctx); err != nil {
		return err
	}
	img, err := findImage(ctx, r.engine, r.Image, r.AlwaysPull)
	if err != nil {
		return err
	}
	r.stopSignal = img.stopSignal
	defer Unpin(r.PinsDir)
	mounts, err := r.view.prepare(ctx, r.Job)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	created, err := r.engine.ContainerCreate(ctx, r.request(img, mounts))
	if err != nil {
		return err
	}
	r.handle = created.ID
	if err := checkGroups(ctx, r.engine, r.handle); err != nil {
		return err
	}
	if err := cmp.Or(r.subscribe(ctx), ctx.Err()); err != nil {
		return err
	}
	return r.start()
}

// start outlasts a stop for a while. The command runs before the engine answers, and is then owed its grace.
func (r *run) start() error {
	ctx, cancel := context.WithTimeout(context.Background(), workTimeout)
	defer cancel()
	go func() {
		<-r.self.Stop
		time.AfterFunc(r.KillWait, cancel)
	}()
	_, err := r.engine.ContainerStart(ctx, r.handle, client.ContainerStartOptions{})
	r.process = r.self.RecordPID(r.firstPID(ctx))
	if err != nil { // the engine may have died just after it started the command
		supervisor.KillCommand(r.process)
	}
	return err
}

// subscribe asks for the container's output, and for the news that the kernel has killed a process in it.
// Both outlast ctx, which only bounds the wait for the engine's consent.
func (r *run) subscribe(ctx context.Context) error {
	done := make(chan error, 1)
	go func() {
		filters := client.Filters{}.Add("container", r.handle).Add("event", "oom")
		news := r.engine.Events(context.Background(), client.EventsListOptions{Filters: filters})
		done <- r.output.attach(context.Background(), r.engine, r.handle)
		select {
		case <-news.Messages:
			close(r.outOfMemory)
		case <-news.Err:
		}
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// firstPID returns the container's first process, or 0. Where the engine does not answer it searches.
func (r *run) firstPID(ctx context.Context) int {
	state, err := r.inspect(ctx)
	if err == nil && r.isFirst(state.Pid) {
		return state.Pid
	} else if err == nil && !state.Running {
		return 0
	}
	all, _ := procfs.AllProcs() // without a pid, only the engine can end the command
	for _, p := range all {
		if r.isFirst(p.PID) {
			return p.PID
		}
	}
	return 0
}

// isFirst goes by the cgroup, since the engine may count pids in another namespace.
func (r *run) isFirst(pid int) bool {
	paths, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if !strings.Contains(string(paths), r.handle) {
		return false
	}
	p, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	status, _ := p.NewStatus() // empty if it has ended
	return len(status.NSpids) > 1 && status.NSpids[len(status.NSpids)-1] == 1
}

func (r *run) inspect(ctx context.Context) (*container.State, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	found, err := r.engine.ContainerInspect(ctx, r.handle, client.ContainerInspectOptions{})
	if err == nil && found.Container.State == nil {
		err = errors.New("the engine gives no state")
	}
	return found.Container.State, err
}

// await returns when the command has ended, by itself or not.
func (r *run) await() supervisor.End {
	exited := make(chan supervisor.End, 1)
	go func() { exited <- r.awaitExit() }()
	watch := r.memoryWatch()
	var tick <-chan time.Time
	if watch.Root != 0 && (watch.Virtual > 0 || watch.Events != "") {
		if why := watch.Check(); why != nil { // the count goes with the cgroup, as soon as the command ends
			return r.stop(*why, exited)
		}
		tick = time.Tick(watch.Interval)
	}
	for {
		select {
		case end := <-exited:
			return end
		case <-r.self.Stop:
			return r.stop(supervisor.End{Cause: supervisor.Stopped}, exited)
		case <-r.outOfMemory:
			return r.stop(*supervisor.OutOfMemory(r.Limits.Memory), exited)
		case <-tick:
			if why := watch.Check(); why != nil {
				return r.stop(*why, exited)
			}
		}
	}
}

// memoryWatch reads the kernel's own count of kills, since the engine's news has gaps: containerd listens
// only once the command runs, and a restart of the engine ends the subscription.
func (r *run) memoryWatch() supervisor.MemoryWatch {
	watch := supervisor.MemoryWatch{MemoryLimits: r.Limits.Watch, Root: r.process.PID}
	if r.Limits.Memory == 0 {
		return watch
	}
	if dir, ok := memoryCgroup(r.process.PID, r.handle); ok {
		watch.Physical = r.Limits.Memory
		watch.Events = supervisor.KillCountFile(dir, cgroups.IsCgroup2UnifiedMode())
	}
	return watch
}

// memoryCgroup returns the folder of the memory cgroup of a process in the container.
func memoryCgroup(pid int, handle string) (dir string, ok bool) {
	paths, err := cgroups.ParseCgroupFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	if err != nil {
		return "", false
	}
	root, path := fs2.UnifiedMountpoint, paths[""]
	if !cgroups.IsCgroup2UnifiedMode() {
		path = paths["memory"]
		root, err = cgroups.FindCgroupMountpoint("", "memory")
	}
	// A process that has just ended shows the root cgroup, whose count is not the container's.
	return filepath.Join(root, path), err == nil && strings.Contains(path, handle)
}

// awaitExit rides out a restart of the engine, which a container survives under live-restore.
func (r *run) awaitExit() supervisor.End {
	for {
		waiting := r.engine.ContainerWait(context.Background(), r.handle, client.ContainerWaitOptions{})
		select {
		case result := <-waiting.Result:
			if result.Error == nil {
				return r.exit(int(result.StatusCode))
			}
		case <-waiting.Error:
		}
		r.output.noteGap(errors.New("the Docker engine went away"))
		if !r.rejoin() {
			// The engine's word would not do: 20.10 gives 0 for a container that it has lost track of.
			return supervisor.End{Code: api.ExitLost, Diagnostics: "The container's exit code is lost: it ended while the Docker engine was away."}
		}
	}
}

// rejoin reports whether the container still runs when the engine is back.
func (r *run) rejoin() bool {
	for {
		time.Sleep(retryPause)
		state, err := r.inspect(context.Background())
		switch {
		case errdefs.IsNotFound(err), err == nil && !state.Running, r.process.PID != 0 && !r.process.Runs():
			return false
		case err == nil && r.output.attach(context.Background(), r.engine, r.handle) == nil:
			return true
		}
	}
}

// exit fails the container for any process that the kernel has killed in it, as for a plain process.
func (r *run) exit(code int) supervisor.End {
	state, err := r.inspect(context.Background())
	killed := err == nil && state.OOMKilled
	if !killed && code == exitKilled && !background.IsClosed(r.self.Stop) {
		_ = background.WaitUpTo(context.Background(), r.outOfMemory, oomEventDelay)
	}
	var end supervisor.End
	if killed || background.IsClosed(r.outOfMemory) {
		end = *supervisor.OutOfMemory(r.Limits.Memory)
	}
	end.Code = code
	return end
}

// stop ends the command, also if the engine does not answer.
func (r *run) stop(why supervisor.End, exited <-chan supervisor.End) supervisor.End {
	why.Code = exitKilled
	r.signal(r.stopSignal) // a busy engine must not use up the grace
	select {
	case own := <-exited:
		why.Code = own.Code
		return why
	case <-time.After(r.Grace):
	}
	go r.signal("KILL")
	supervisor.KillCommand(r.process)
	select {
	case <-exited:
	case <-time.After(r.KillWait):
		if r.process.PID == 0 || r.process.Runs() {
			why.Diagnostics += fmt.Sprintf("\nSome processes may still have been there %v after SIGKILL.", r.KillWait)
		}
	}
	return why
}

func (r *run) signal(name string) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	_, _ = r.engine.ContainerKill(ctx, r.handle, client.ContainerKillOptions{Signal: name}) // it may have ended
}

// drain waits for the rest of the output. A disk or an engine that hangs must not hold up a stop.
func (r *run) drain() {
	drained := r.output.drained()
	select {
	case <-drained:
	case <-r.self.Stop:
		_ = background.WaitUpTo(context.Background(), drained, r.KillWait)
	}
}

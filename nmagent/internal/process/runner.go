// Package process runs containers' commands within limits, so that they and their exit codes
// outlive the node agent. Each has a supervisor: this binary again, in a session of its own. That of a
// plain process is in package supervisor, and that of a Docker container in package engine.
//
// A command that runs as another user than the agent can reach neither its supervisor nor its
// record. One that runs as the agent's user has the agent's rights, as under YARN.
//
// # The record, version 1
//
// Each command has the file processes/<container>.json in the state dir, which is not synced. The agent and
// then the supervisor append lines of JSON to it, which together make a supervisor.Record. The first line has
// the format's version, and a record of a newer one is refused.
package process

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/bootid"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/nmagent/internal/process/supervisor"
)

const recordSuffix = ".json"

// Options configure a Runner.
type Options struct {
	Conf *hadoopconf.Config
	// Dir holds the records. It is the Runner's alone.
	Dir string
	// VCores is what the node offers.
	VCores int
	Log    *slog.Logger
}

// Runner is the executor.Executor.
type Runner struct {
	config
	dir     string
	log     *slog.Logger
	cgroups *hierarchy
	bootID  string
	// rebooted says that commands were last started in another boot. Records are not synced, so a reboot
	// may lose one, and a missing record then does not prove that its command never ran.
	rebooted bool
	// MarkBoot notes this boot on disk, so that later runners trust missing records again. Start calls it, and
	// so may an agent that has nothing to recover.
	MarkBoot func() error
	// followed has the ids of the commands whose supervisors this runner waits for.
	followed sync.Map
}

// Open prepares the records and the cgroups. Call it before starting any other child: with
// cgroups v2 the agent must be alone in its cgroup.
func Open(opts Options) (*Runner, error) {
	c, err := readConfig(opts.Conf)
	if err != nil {
		return nil, err
	}
	r := &Runner{config: c, log: opts.Log}
	if r.dir, err = filepath.Abs(opts.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return nil, err
	}
	if err := r.readBoot(); err != nil {
		return nil, err
	}
	if r.cgroups, err = findCgroups(c, r.dir, opts.VCores); err != nil {
		r.log.Warn("cannot use cgroups", "limits", r.Limits(), "error", err)
	} else {
		r.log.Info("containers' limits", "limits", r.Limits())
	}
	return r, nil
}

func (r *Runner) readBoot() error {
	now, err := bootid.Read()
	if err != nil {
		return err
	}
	path := filepath.Join(r.dir, "boot_id")
	last, _ := os.ReadFile(path)
	r.bootID, r.rebooted = now, string(bytes.TrimSpace(last)) != now
	var mu sync.Mutex
	marked := !r.rebooted
	// The file is not written at once: after a crash during recovery, the next agent must still see the reboot.
	// It needs no sync, since a missing or stale file reads as a reboot, which is the safe answer.
	r.MarkBoot = func() error {
		mu.Lock()
		defer mu.Unlock()
		if marked {
			return nil
		}
		err := os.WriteFile(path, []byte(now+"\n"), 0o600)
		marked = err == nil
		return err
	}
	return nil
}

// TryLimits tries the cgroups as Open does. It gives Runner.Limits, and why a controller cannot be used.
func TryLimits(conf *hadoopconf.Config) (limits string, err error) {
	r := &Runner{}
	r.config, _ = readConfig(conf) // a wrong value counts as its default here
	r.cgroups, err = findCgroups(r.config, rand.Text(), 1)
	return r.Limits(), err
}

// Limits says how memory and CPU are limited on this node.
func (r *Runner) Limits() string {
	version := "cgroups v1"
	if r.cgroups.unified {
		version = "cgroups v2"
	}
	memoryBy, cpuBy := "not limited", "not limited"
	if r.cgroups.parents[memory] != "" {
		memoryBy = "limited by " + version
	} else if r.checkPhysical {
		memoryBy = fmt.Sprintf("limited by watching each process tree every %v", r.interval)
	}
	if r.cgroups.parents[cpu] != "" {
		cpuBy = "shared by " + version
	}
	return fmt.Sprintf("memory is %s; CPU is %s", memoryBy, cpuBy)
}

func (r *Runner) recordPath(id string) string   { return filepath.Join(r.dir, id+recordSuffix) }
func (r *Runner) lifelinePath(id string) string { return filepath.Join(r.dir, id+".fifo") }

// Start does not wait for the command's exec: one that fails ends with 127 or 126, as in a shell.
// An id cannot be started again until it is forgotten.
func (r *Runner) Start(spec executor.Spec) (executor.Process, error) {
	p, err := r.start(spec)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", spec.ID, err)
	}
	return p, nil
}

func (r *Runner) start(spec executor.Spec) (_ *command, err error) {
	if err := errors.Join(checkSpec(spec), r.MarkBoot()); err != nil {
		return nil, err
	}
	files := supervisor.Files{Stdout: spec.Stdout, Stderr: spec.Stderr}
	if files.Record, err = os.OpenFile(r.recordPath(spec.ID), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	defer files.Record.Close()
	record := supervisor.Record{Version: supervisor.RecordVersion, BootID: r.bootID, Docker: spec.Docker != nil}
	spawn := r.spawnDocker
	if spec.Docker == nil {
		spawn, record.Cgroups = r.spawnPlain, r.cgroups.of(spec.ID)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, record.Cgroups.Remove(), r.Forget(spec.ID))
		}
	}()
	if err := record.Append(files.Record); err != nil {
		return nil, err
	}
	if files.Lifeline, err = makeLifeline(r.lifelinePath(spec.ID)); err != nil {
		return nil, err
	}
	defer files.Lifeline.Close()
	lifeline, err := openLifeline(r.lifelinePath(spec.ID))
	if err != nil {
		return nil, err
	}
	cmd, err := spawn(spec, files)
	if err != nil {
		lifeline.Close()
		return nil, err
	}
	return r.follow(spec.ID, lifeline, cmd), nil
}

func (r *Runner) spawnPlain(spec executor.Spec, files supervisor.Files) (*exec.Cmd, error) {
	if _, err := r.cgroups.create(spec.ID, spec.MemoryMB<<20, spec.VCores); err != nil {
		return nil, err
	}
	return supervisor.Start(spec.ID, r.job(spec), files)
}

func checkSpec(s executor.Spec) error {
	switch {
	case !filepath.IsLocal(s.ID) || strings.Contains(s.ID, "/") || s.ID == ".":
		return errors.New("the id is not a file name")
	case len(s.Args) == 0 || s.Args[0] == "":
		return errors.New("the command is empty")
	case slices.ContainsFunc(slices.Concat(s.Args, s.Env), func(text string) bool { return strings.Contains(text, "\x00") }):
		return errors.New("the command or its environment holds a NUL byte")
	}
	return nil
}

func (r *Runner) job(spec executor.Spec) supervisor.Job {
	job := supervisor.Job{
		Args: raw(spec.Args), Env: raw(spec.Env), Dir: spec.Dir, Cgroups: r.cgroups.of(spec.ID), Grace: r.grace, KillWait: r.killWait,
		Memory: supervisor.MemoryLimits{
			Interval: r.interval, Events: r.cgroups.events(spec.ID), Virtual: int64(float64(spec.MemoryMB<<20) * r.virtualRatio),
		},
	}
	if r.checkPhysical || job.Memory.Events != "" {
		job.Memory.Physical = spec.MemoryMB << 20
	}
	// Only root may set groups, even to those that it has.
	if u := spec.User; u != nil && (os.Geteuid() == 0 || int(u.UID) != os.Geteuid()) {
		job.Credential = &syscall.Credential{Uid: u.UID, Gid: u.GID, Groups: u.Groups}
	}
	return job
}

func raw(texts []string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}

// Recorded lists the commands that have been started, and not forgotten.
func (r *Runner) Recorded() (ids []string, err error) {
	entries, err := os.ReadDir(r.dir)
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), recordSuffix); ok {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Recover finds a command that an earlier agent started, whether or not it still runs.
func (r *Runner) Recover(id string) (executor.Process, error) {
	// Look at the lifeline before the record. Only once the supervisor is known to be gone is the record final.
	lifeline, err := openLifeline(r.lifelinePath(id))
	if err == nil {
		return r.follow(id, lifeline, nil), nil
	} else if !errors.Is(err, syscall.ENXIO) && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	record, err := r.readRecord(id)
	if err != nil {
		return nil, err
	}
	if sameBoot := record.BootID == r.bootID || record.BootID == "" && !r.rebooted; sameBoot && !record.Starting && record.End == nil {
		if err := errors.Join(record.Cgroups.Remove(), r.Forget(id)); err != nil {
			return nil, err
		}
		return nil, executor.ErrNotStarted
	}
	return r.follow(id, nil, nil), nil
}

// readRecord takes a missing file for an empty one.
func (r *Runner) readRecord(id string) (supervisor.Record, error) {
	data, err := os.ReadFile(r.recordPath(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return supervisor.Record{}, err
	}
	record, err := supervisor.ParseRecord(data)
	if err != nil {
		return record, fmt.Errorf("read %s: %w", r.recordPath(id), err)
	}
	return record, nil
}

// Forget removes the record of a command that has ended. Store its Result first.
func (r *Runner) Forget(id string) error {
	for _, path := range []string{r.socketPath(id), r.lifelinePath(id), r.recordPath(id)} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

package process

import (
	"context"
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/nmagent/internal/docker/engine"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/nmagent/internal/process/supervisor"
)

// socketPath is where the supervisor of a Docker container listens. A plain process has nothing there.
func (r *Runner) socketPath(id string) string { return filepath.Join(r.dir, id+".sock") }

func (r *Runner) pinsPath(id string) string { return filepath.Join(r.dir, id+".mounts") }

func (r *Runner) spawnDocker(spec executor.Spec, files supervisor.Files) (_ *exec.Cmd, err error) {
	job := engine.Job{
		Docker: *spec.Docker, ID: spec.ID, Owner: r.dir, PinsDir: r.pinsPath(spec.ID),
		Args: spec.Args, Env: spec.Env, Dir: spec.Dir, Limits: r.dockerLimits(spec), Grace: r.dockerGrace, KillWait: r.killWait,
	}
	if spec.User != nil {
		job.User = *spec.User
	} else if job.User, err = account.Self(); err != nil {
		return nil, err
	}
	if files.Socket, err = unixsock.Listen(r.socketPath(spec.ID)); err != nil {
		return nil, err
	}
	defer files.Socket.Close()
	return engine.Start(job, files)
}

// dockerLimits are those of a plain process. The engine makes the cgroups, so they hold where the agent can make none.
// They lie below the engine's cgroup. So CPU shares count only among Docker containers, and the node's limit on
// CPU bounds each of them and not their sum.
func (r *Runner) dockerLimits(spec executor.Spec) engine.Limits {
	limits := engine.Limits{
		Swaps: r.swappiness > 0,
		Watch: supervisor.MemoryLimits{Interval: r.interval, Virtual: int64(float64(spec.MemoryMB<<20) * r.virtualRatio)},
	}
	if r.checkPhysical || r.memoryCgroup {
		limits.Memory = spec.MemoryMB << 20
	}
	if r.cpuCgroup {
		own := r.cgroups.limits(cpu, 0, spec.VCores)
		if own.CpuQuota == 0 && r.cpuPercent < 100 {
			own.CpuQuota = r.cgroups.cpuQuota(r.cgroups.nodeVCores).CpuQuota
		}
		limits.CPUShares, limits.CPUQuota, limits.CPUPeriod = int64(own.CpuShares), own.CpuQuota, cpuPeriod
	}
	return limits
}

// Reveal has the supervisor of a Docker container mount further resources in it.
func (r *Runner) Reveal(ctx context.Context, id string, paths []string) error {
	conn, err := unixsock.Dial(ctx, r.socketPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer conn.Close()
	return engine.Reveal(ctx, conn, paths)
}

// clearDocker does what a supervisor that was killed has left undone. SweepDocker makes up for a failure.
func (r *Runner) clearDocker(id string, record supervisor.Record) {
	engine.Unpin(r.pinsPath(id))
	if record.End != nil {
		return
	}
	if err := engine.Remove(context.Background(), id); err != nil {
		r.log.Warn("cannot remove a Docker container yet", "container", id, "error", err)
	}
}

// SweepDocker removes this node's Docker containers that have no supervisor, as after a crash of the engine
// or the machine, or the loss of the records.
func (r *Runner) SweepDocker(ctx context.Context) {
	ids, _ := engine.List(ctx, r.dir) // each launch says why the engine does not answer
	for _, id := range ids {
		if r.isSupervised(id) {
			continue
		}
		if err := engine.Remove(ctx, id); err != nil {
			r.log.Warn("cannot remove a Docker container yet", "container", id, "error", err)
		} else {
			r.log.Info("removed a Docker container that was left behind", "container", id)
		}
	}
}

// isSupervised is true in doubt.
func (r *Runner) isSupervised(id string) bool {
	if _, followed := r.followed.Load(id); followed {
		return true
	}
	lifeline, err := openLifeline(r.lifelinePath(id))
	if err == nil {
		lifeline.Close()
	}
	return !errors.Is(err, syscall.ENXIO) && !errors.Is(err, fs.ErrNotExist)
}

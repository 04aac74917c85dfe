package engine

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/nmagent/internal/process/supervisor"
)

const name = "yarnfs-docker"

// Job is a supervisor's task.
type Job struct {
	executor.Docker
	// ID is the container's, and its name in the engine. Owner tells this node's containers from others.
	ID, Owner string
	// PinsDir is the supervisor's to make and to remove.
	PinsDir string

	Args, Env []string
	Dir       string
	User      account.Account
	Limits    Limits
	// Grace lies between the stop signal and KILL, and KillWait between KILL and giving up.
	Grace, KillWait time.Duration
}

// Limits are zero where there is none.
type Limits struct {
	Memory                         int64
	Swaps                          bool
	CPUShares, CPUQuota, CPUPeriod int64
	// Watch has the interval of the checks, and the limit on virtual memory, which no cgroup knows.
	Watch supervisor.MemoryLimits
}

// Start starts a supervisor, which needs nothing more from this process.
func Start(job Job, files supervisor.Files) (*exec.Cmd, error) {
	return supervisor.Spawn(name, job.ID, job, files)
}

func init() { supervisor.Serve(name, supervise) }

// request describes the container to the engine.
func (j *Job) request(img image, mounts []mount.Mount) client.ContainerCreateOptions {
	config := &container.Config{
		Image: j.Image, Cmd: j.Args, Env: j.environment(img.env), Hostname: j.Hostname,
		User:         fmt.Sprintf("%d:%d", j.User.UID, j.User.GID),
		Labels:       map[string]string{ownerLabel: j.Owner},
		Healthcheck:  &container.HealthConfig{Test: []string{"NONE"}},
		AttachStdout: true, AttachStderr: true,
	}
	if !j.AsBuilt {
		config.WorkingDir = j.Dir
	}
	host := &container.HostConfig{
		// As the first process of its namespace, the command would be spared the signals that it does not handle.
		Init:      new(true),
		LogConfig: container.LogConfig{Type: "none"}, // the supervisor keeps the output
		Mounts:    mounts, Tmpfs: map[string]string{}, Runtime: j.Runtime, Resources: j.Limits.resources(),
		NetworkMode: container.NetworkMode(j.Network),
		UsernsMode:  "host", // the user's files have the node's uids
		CapDrop:     []string{"ALL"}, CapAdd: j.Capabilities,
	}
	if j.NoNewPrivileges {
		host.SecurityOpt = []string{"no-new-privileges"}
	}
	for _, group := range j.User.Groups {
		host.GroupAdd = append(host.GroupAdd, strconv.FormatUint(uint64(group), 10))
	}
	for _, path := range j.Tmpfs {
		host.Tmpfs[filepath.Clean(path)] = "mode=1777" // or it would be like the image's folder, which is root's
	}
	j.publishPorts(config, host)
	return client.ContainerCreateOptions{Name: j.ID, Config: config, HostConfig: host}
}

// publishPorts follows YARN: where none is asked for, those that the image exposes get any free port.
func (j *Job) publishPorts(config *container.Config, host *container.HostConfig) {
	if j.Network == "host" || j.Network == "none" {
		return
	}
	host.PublishAllPorts = len(j.Ports) == 0
	config.ExposedPorts, host.PortBindings = network.PortSet{}, network.PortMap{}
	for _, p := range j.Ports {
		port, _ := network.PortFrom(p.Container, network.TCP) // fails only without a protocol
		config.ExposedPorts[port] = struct{}{}
		host.PortBindings[port] = append(host.PortBindings[port], network.PortBinding{HostIP: p.HostIP, HostPort: strconv.Itoa(int(p.Host))})
	}
}

func (l Limits) resources() container.Resources {
	r := container.Resources{Memory: l.Memory, CPUShares: l.CPUShares}
	if !l.Swaps {
		r.MemorySwap = l.Memory // memory and swap together
		// For cgroups v1 that do not count swap. With v2 the engine drops it.
		r.MemorySwappiness = new(int64(0))
	}
	if l.CPUQuota > 0 {
		r.CPUQuota, r.CPUPeriod = l.CPUQuota, l.CPUPeriod
	}
	return r
}

func (j *Job) environment(ofImage []string) (list []string) {
	// The engine's init then passes a stop on to the command's whole process group, as a plain process gets it.
	merged := map[string]string{"TINI_KILL_PROCESS_GROUP": "1"}
	for _, pair := range slices.Concat(j.Fallbacks, ofImage, j.Env) {
		name, value, _ := strings.Cut(pair, "=")
		merged[name] = value
	}
	if j.ClassPath != "" {
		merged["CLASSPATH"] = strings.TrimSuffix(j.ClassPath+":"+merged["CLASSPATH"], ":")
	}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		list = append(list, name+"="+merged[name])
	}
	return list
}

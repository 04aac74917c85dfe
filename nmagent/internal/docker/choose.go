package docker

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// YARN's variables, beside api.RuntimeEnv and api.ImageEnv.
const (
	dockerEnv      = "YARN_CONTAINER_RUNTIME_DOCKER_"
	networkEnv     = dockerEnv + "CONTAINER_NETWORK"
	hostnameEnv    = dockerEnv + "CONTAINER_HOSTNAME"
	runtimeEnv     = dockerEnv + "CONTAINER_RUNTIME"
	portsEnv       = dockerEnv + "PORTS_MAPPING"
	mountsEnv      = dockerEnv + "MOUNTS"
	tmpfsEnv       = dockerEnv + "TMPFS_MOUNTS"
	asBuiltEnv     = dockerEnv + "RUN_OVERRIDE_DISABLE"
	privilegedEnv  = dockerEnv + "RUN_PRIVILEGED_CONTAINER"
	pidEnv         = dockerEnv + "CONTAINER_PID_NAMESPACE"
	serviceModeEnv = dockerEnv + "SERVICE_MODE"
)

const (
	hostNetwork = "host"
	maxHostname = 64
)

// variables are a container's own.
type variables map[string]string

func (v variables) get(name string) string { return strings.TrimSpace(v[name]) }

func (v variables) isTrue(name string) bool { return strings.EqualFold(v.get(name), "true") }

// Choose returns nil for a launch that runs as a plain process. An error says why it may not run here.
func (p Policy) Choose(id api.ContainerID, launch api.Launch) (*executor.Docker, error) {
	if nodeapi.IsBuiltinMaster(launch) {
		return nil, nil
	}
	switch runtime := cmp.Or(launch.Runtime(), p.defaultRuntime); {
	case runtime == api.DockerRuntime && p.disabled:
		return nil, fmt.Errorf("this node does not allow the runtime %q: %s in container-executor.cfg turns it off", runtime, enabledRule)
	case !slices.Contains(p.runtimes, runtime):
		return nil, notAllowed("runtime", runtime, allowedRuntimesKey, p.runtimes)
	case runtime == api.ProcessRuntime:
		return nil, nil
	}
	env := variables(launch.Env)
	d := &executor.Docker{
		AlwaysPull: p.alwaysPull, AsBuilt: env.isTrue(asBuiltEnv),
		Capabilities: p.capabilities, NoNewPrivileges: p.noNewPrivileges,
	}
	err := cmp.Or(p.badDefaults, refusePrivileges(env), p.chooseImage(d, env), p.chooseNetwork(d, env, id), p.chooseMounts(d, env))
	if err != nil {
		return nil, err
	}
	return d, nil
}

func refusePrivileges(env variables) error {
	switch {
	case env.isTrue(privilegedEnv):
		return errors.New("yarnfs runs no privileged container; unset " + privilegedEnv)
	case env.get(pidEnv) != "":
		return errors.New("every container has a pid namespace of its own; unset " + pidEnv)
	case env.isTrue(serviceModeEnv):
		return errors.New("every container runs as its user; unset " + serviceModeEnv)
	}
	return nil
}

func (p Policy) chooseImage(d *executor.Docker, env variables) error {
	name := cmp.Or(env.get(api.ImageEnv), p.defaultImage)
	if name == "" {
		return fmt.Errorf("no Docker image is named: set %s, or the node's %simage-name", api.ImageEnv, dockerKey)
	}
	image, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return fmt.Errorf("%.300q is not the name of a Docker image, which is [REGISTRY/]NAME[:TAG][@DIGEST]: %.100w", name, err)
	}
	if !p.trusts(image) {
		return notAllowed("image", name, trustedRule, p.trusted)
	}
	d.Image, d.Runtime = reference.TagNameOnly(image).String(), env.get(runtimeEnv)
	if d.Runtime == "" {
		return nil
	}
	return p.engineRuntimes.check("engine runtime", d.Runtime)
}

// trusts looks for a registry, or a path in one, at the start of the name. Docker Hub need not be spelt out,
// and there the names without a slash lie in "library".
func (p Policy) trusts(image reference.Named) bool {
	return len(p.trusted) == 0 || slices.ContainsFunc(p.trusted, func(entry string) bool {
		prefix := strings.TrimSuffix(entry, "/") + "/"
		// Parsed as a name's start, so that Docker Hub's user "a.example" cannot pass for the registry of that name.
		within, err := reference.ParseNormalizedNamed(prefix + "x/x")
		return err == nil && strings.HasPrefix(image.Name(), strings.TrimSuffix(within.Name(), "x/x"))
	})
}

func (p Policy) chooseNetwork(d *executor.Docker, env variables, id api.ContainerID) error {
	d.Network, d.Hostname = cmp.Or(env.get(networkEnv), p.defaultNetwork), env.get(hostnameEnv)
	if err := p.networks.check("network", d.Network); err != nil {
		return err
	}
	switch {
	case d.Hostname != "" && !isHostname(d.Hostname):
		return fmt.Errorf("%s is %.80q; want up to %d letters, digits, dots and dashes", hostnameEnv, d.Hostname, maxHostname)
	case d.Hostname == "" && d.Network != hostNetwork:
		d.Hostname = strings.NewReplacer("container", "ctr", "_", "-").Replace(string(id))
	}
	for _, text := range hadoopconf.SplitList(env.get(portsEnv)) {
		port, ok := parsePort(text)
		if !ok {
			return fmt.Errorf("%s has %.80q; want [[IP:]HOST_PORT]:PORT", portsEnv, text)
		}
		d.Ports = append(d.Ports, port)
	}
	return nil
}

func isHostname(name string) bool {
	const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return len(name) <= maxHostname && strings.Contains(alphanumerics, name[:1]) && strings.Trim(name, alphanumerics+"_.-") == ""
}

func parsePort(text string) (port executor.Port, ok bool) {
	var ipErr error
	parts := strings.Split(text, ":")
	if len(parts) == 3 {
		port.HostIP, ipErr = netip.ParseAddr(parts[0])
		parts = parts[1:]
	}
	if len(parts) != 2 {
		return port, false
	}
	host, hostErr := strconv.ParseUint(cmp.Or(parts[0], "0"), 10, 16)
	inside, insideErr := strconv.ParseUint(parts[1], 10, 16)
	port.Host, port.Container = uint16(host), uint16(inside)
	return port, cmp.Or(ipErr, hostErr, insideErr) == nil && inside > 0
}

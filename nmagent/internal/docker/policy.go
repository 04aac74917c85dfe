// Package docker decides whether a container runs in a Docker image, and on what terms. It follows YARN's
// keys and variables, and does no I/O. Package engine carries the decision out.
package docker

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	runtimeKey = "yarn.nodemanager.runtime.linux."
	dockerKey  = runtimeKey + "docker."
	// ruleKey starts the keys that override those of container-executor.cfg.
	ruleKey = "yarnfs.executor."

	allowedRuntimesKey = runtimeKey + "allowed-runtimes"
	networksKey        = dockerKey + "allowed-container-networks"
	engineRuntimesKey  = dockerKey + "allowed-container-runtimes"

	enabledRule        = "module.enabled"
	networksRule       = "docker.allowed.networks"
	engineRuntimesRule = "docker.allowed.runtimes"
	trustedRule        = "docker.trusted.registries"
	readOnlyRule       = "docker.allowed.ro-mounts"
	readWriteRule      = "docker.allowed.rw-mounts"

	defaultCapabilities = "CHOWN,DAC_OVERRIDE,FSETID,FOWNER,MKNOD,NET_RAW,SETGID,SETUID,SETFCAP,SETPCAP,NET_BIND_SERVICE,SYS_CHROOT,KILL,AUDIT_WRITE"
)

// Policy is what an operator allows.
type Policy struct {
	runtimes       []string
	defaultRuntime string
	// disabled says that container-executor.cfg has taken Docker out of runtimes.
	disabled bool

	defaultImage string
	alwaysPull   bool
	// trusted is empty if any image may run.
	trusted []string

	networks, engineRuntimes allowList
	defaultNetwork           string

	capabilities    []string
	noNewPrivileges bool
	// alwaysSetuid keeps an image's setuid programs working even where the job has mounted over its files.
	alwaysSetuid bool

	// readOnly and readWrite are the folders from which a container may ask for mounts.
	readOnly, readWrite []string
	defaultMounts       []executor.Mount
	defaultTmpfs        []string
	// badDefaults fails each Docker container. As under YARN, it does not keep the node from starting.
	badDefaults error
}

// ReadPolicy calls section, for the [docker] section of container-executor.cfg, only where Docker is allowed.
func ReadPolicy(conf *hadoopconf.Config, section func() (map[string]string, error)) (Policy, error) {
	p := Policy{defaultRuntime: cmp.Or(strings.ToLower(conf.Get(runtimeKey+"type")), api.ProcessRuntime)}
	for _, name := range hadoopconf.SplitList(strings.ToLower(cmp.Or(conf.Get(allowedRuntimesKey), api.ProcessRuntime))) {
		if name == api.ProcessRuntime || name == api.DockerRuntime {
			p.runtimes = append(p.runtimes, name)
		} else {
			conf.Warn(allowedRuntimesKey, "%.80q is passed over, since yarnfs has only the runtimes default and docker", name)
		}
	}
	if !p.AllowsDocker() {
		return p, nil
	}
	rules, err := section()
	if err != nil {
		return p, err
	}
	if slices.Contains([]string{"false", "0"}, strings.ToLower(rules[enabledRule])) {
		p.disabled = true
		p.runtimes = slices.DeleteFunc(p.runtimes, func(name string) bool { return name == api.DockerRuntime })
		return p, nil
	}
	p.badDefaults = p.readMounts(conf, rules)
	err = p.readTerms(conf, rules)
	return p, err
}

func (p *Policy) readTerms(conf *hadoopconf.Config, rules map[string]string) error {
	r := conf.Reader()
	p.defaultImage = conf.Get(dockerKey + "image-name")
	p.alwaysPull = r.Bool(dockerKey+"image-update", false)
	p.trusted = conf.StringsOr(ruleKey+trustedRule, rules[trustedRule])
	p.engineRuntimes = newAllowList(conf.StringsOr(engineRuntimesKey, "runc"), engineRuntimesKey, engineRuntimesRule, rules)

	// In an image that nobody vouches for, a setuid program would make the job root in the node's folders.
	noNewPrivileges := strings.ToLower(rules["docker.no-new-privileges.enabled"])
	p.noNewPrivileges, p.alwaysSetuid = len(p.trusted) == 0 || noNewPrivileges == "true", noNewPrivileges == "false"

	var networkErr, capabilitiesErr error
	networks := conf.StringsOr(networksKey, "host,none,bridge")
	p.networks = newAllowList(networks, networksKey, networksRule, rules)
	p.defaultNetwork = cmp.Or(conf.Get(dockerKey+"default-container-network"), "host")
	if !slices.Contains(networks, p.defaultNetwork) {
		networkErr = conf.Invalid(networksKey, "a list that has the default network, "+p.defaultNetwork)
	}

	capabilities := conf.StringsOr(dockerKey+"capabilities", defaultCapabilities)
	switch {
	case !slices.ContainsFunc(capabilities, func(name string) bool { return strings.EqualFold(name, "none") }):
		p.capabilities = narrow(capabilities, rules["docker.allowed.capabilities"])
	case len(capabilities) > 1:
		capabilitiesErr = conf.Invalid(dockerKey+"capabilities", "either a list of capabilities, or none")
	}
	return errors.Join(r.Err(), networkErr, capabilitiesErr)
}

// allowList has the names that both a key and a rule of container-executor.cfg allow.
type allowList struct {
	names []string
	// setting names the key, and the rule too if that has taken a name out.
	setting string
}

func newAllowList(names []string, key, rule string, rules map[string]string) allowList {
	list := allowList{names: narrow(names, rules[rule]), setting: key}
	if len(list.names) < len(names) {
		list.setting += ", narrowed by " + rule + " in container-executor.cfg,"
	}
	return list
}

func (l allowList) check(what, name string) error {
	if slices.Contains(l.names, name) {
		return nil
	}
	return notAllowed(what, name, l.setting, l.names)
}

// narrow keeps those of names that a rule lists too, if it is set.
func narrow(names []string, rule string) []string {
	listed := hadoopconf.SplitList(rule)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return len(listed) > 0 && !slices.ContainsFunc(listed, func(other string) bool { return strings.EqualFold(name, other) })
	})
}

func (p *Policy) readMounts(conf *hadoopconf.Config, rules map[string]string) error {
	p.readOnly = folders(conf.StringsOr(ruleKey+readOnlyRule, rules[readOnlyRule]))
	p.readWrite = folders(conf.StringsOr(ruleKey+readWriteRule, rules[readWriteRule]))
	p.defaultTmpfs = conf.Strings(dockerKey + "default-tmpfs-mounts")
	var tmpfsErr error
	if checkTmpfs(p.defaultTmpfs) != nil {
		tmpfsErr = conf.Invalid(dockerKey+"default-tmpfs-mounts", "absolute paths, with commas between them")
	}
	readOnlyErr := p.readDefaultMounts(conf, dockerKey+"default-ro-mounts", true)
	readWriteErr := p.readDefaultMounts(conf, dockerKey+"default-rw-mounts", false)
	return errors.Join(tmpfsErr, readOnlyErr, readWriteErr)
}

// folders leaves out the names of volumes, which YARN's lists may have too.
func folders(entries []string) (paths []string) {
	for _, entry := range entries {
		if filepath.IsAbs(entry) {
			paths = append(paths, filepath.Clean(entry))
		}
	}
	return paths
}

func (p *Policy) readDefaultMounts(conf *hadoopconf.Config, key string, readOnly bool) error {
	for _, pair := range conf.Strings(key) {
		source, target, _ := strings.Cut(pair, ":")
		if !filepath.IsAbs(source) || !isTarget(target) {
			return conf.Invalid(key, "SOURCE:TARGET pairs of absolute paths, with commas between them")
		}
		p.defaultMounts = append(p.defaultMounts, executor.Mount{Source: source, Target: filepath.Clean(target), ReadOnly: readOnly})
	}
	return nil
}

// Runtimes lists those that containers may ask for.
func (p Policy) Runtimes() []string { return append([]string{}, p.runtimes...) }

// AllowsDocker reports whether the node needs an engine.
func (p Policy) AllowsDocker() bool { return slices.Contains(p.runtimes, api.DockerRuntime) }

func notAllowed(what, name, key string, allowed []string) error {
	return fmt.Errorf("this node does not allow the %s %.80q: %s allows %s", what, name, key, cmp.Or(strings.Join(allowed, ", "), "none"))
}

// Package sandbox makes the place in which a container runs: its Unix user, its folders and its
// environment. It has no state of its own.
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/nmagent/internal/docker"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/nmagent/internal/health"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	nodeKey          = "yarn.nodemanager."
	defaultWhitelist = "JAVA_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,HADOOP_CONF_DIR,CLASSPATH_PREPEND_DISTCACHE,HADOOP_YARN_HOME,HADOOP_HOME,PATH,LANG,TZ"
)

// Config is what an operator sets.
type Config struct {
	userRules
	// Policy chooses each container's runtime.
	Policy docker.Policy
	// inherited applies where a container sets nothing, and admin whatever it sets.
	inherited, admin map[string]string
	home             string
}

// ReadConfig also reads container-executor.cfg in confDir. With dev, containers run as the agent does.
func ReadConfig(conf *hadoopconf.Config, confDir string, dev bool) (Config, error) {
	c := Config{
		inherited: map[string]string{"PATH": executor.DefaultPath}, admin: readAdminEnv(conf),
		home: cmp.Or(conf.Get(nodeKey+"user-home-dir"), "/home/"),
	}
	for _, name := range conf.StringsOr(nodeKey+"env-whitelist", defaultWhitelist) {
		if value, set := os.LookupEnv(name); set {
			c.inherited[name] = value
		}
	}
	var usersErr, policyErr error
	r := conf.Reader()
	c.userRules, usersErr = readUserRules(conf, r, confDir, dev)
	c.Policy, policyErr = readPolicy(conf, confDir)
	return c, errors.Join(r.Err(), usersErr, policyErr)
}

// Builder makes one node's sandboxes. Containers find its strings in their environment.
type Builder struct {
	Config
	NodeID, NodeURL, Binary, CAFile string
	// RM says where the resource managers are.
	RM *api.Client
	// Gate guards a local dir or a log dir.
	Gate func(dir string) *diskhealth.Gate
}

// Container is what a sandbox is made for.
type Container struct {
	WorkDir
	RunAs  account.Account
	Size   api.Size
	Launch api.Launch
	// Leased answers Launch.Resources.
	Leased []resource.Localized
	// LocalDirs are the good ones. LogDir is the container's own folder, with its stdout and stderr.
	LocalDirs             []string
	LogDir                string
	AppToken, MasterToken string
	// Docker is what Policy has chosen.
	Docker *executor.Docker
}

// Build makes the working directory anew, and returns the command that is to run in it. The caller
// closes the spec's streams, after an error too. A failure of the node's own is health.ErrDisks.
func (b *Builder) Build(c *Container) (executor.Spec, error) {
	localDirs, err := b.makeAppDirs(c)
	if err != nil {
		return executor.Spec{}, fmt.Errorf("%w: %w", health.ErrDisks, err)
	}
	inDocker, err := b.completeDocker(c, localDirs)
	if err != nil {
		return executor.Spec{}, err
	}
	// The rest is done with the job's rights, since its other containers may have put links in its folders.
	env := environment{inherited: b.inherited, forced: b.forcedVariables(c, localDirs), logDir: c.LogDir}
	spec, err := diskhealth.Ask(b.Gate(c.LocalDir), func() (executor.Spec, error) {
		spec := b.bareSpec(c)
		spec.Docker = inDocker
		err := c.RunAs.Do(func() error { return makeWorkDir(&spec, c, env) })
		return spec, err
	})
	if err == nil {
		spec.Stdout, err = b.openStream(c, "stdout")
	}
	if err == nil {
		spec.Stderr, err = b.openStream(c, "stderr")
	}
	if err != nil {
		return spec, health.MarkDiskFailure(fmt.Errorf("make the working directory: %w", err))
	}
	return spec, nil
}

func (b *Builder) bareSpec(c *Container) executor.Spec {
	spec := executor.Spec{ID: string(c.ID), Dir: c.path(), MemoryMB: c.Size.MemoryMB, VCores: int(c.Size.VCores)}
	if b.switches {
		spec.User = &c.RunAs
	}
	return spec
}

func (b *Builder) openStream(c *Container, name string) (*os.File, error) {
	logDir := filepath.Dir(filepath.Dir(c.LogDir))
	return diskhealth.Ask(b.Gate(logDir), func() (file *os.File, err error) {
		err = c.RunAs.Do(func() (err error) {
			file, err = openLog(c.LogDir, name)
			return err
		})
		return file, err
	})
}

// openLog does not hang if the job has put a FIFO there. To a regular file O_NONBLOCK means nothing.
func openLog(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

// makeWorkDir also gives spec its command and environment.
func makeWorkDir(spec *executor.Spec, c *Container, env environment) (err error) {
	if err := errors.Join(workdir.Remove(spec.Dir), os.Mkdir(spec.Dir, 0o700)); err != nil {
		return err
	}
	if env.classPath, err = workdir.Link(spec.Dir, c.Leased); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(spec.Dir, "tmp"), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if len(c.Launch.Tokens) > 0 {
		if err := writeNew(filepath.Join(spec.Dir, nodeapi.TokenFile), c.Launch.Tokens); err != nil {
			return err
		}
	}
	if spec.Docker != nil {
		return setDockerCommand(spec, c.Launch, env)
	}
	if c.Launch.Shell == "" {
		spec.Args, spec.Env = c.Launch.Command, env.list(c.Launch.Env)
		return nil
	}
	spec.Args, spec.Env = []string{"/bin/bash", nodeapi.ScriptFile}, env.base()
	return writeScript(spec.Dir, c.Launch, env)
}

func writeScript(dir string, launch api.Launch, env environment) error {
	return writeNew(filepath.Join(dir, nodeapi.ScriptFile), []byte(env.script(launch.Shell, launch.Env)))
}

func writeNew(name string, content []byte) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}

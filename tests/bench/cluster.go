package main

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/httpd"
)

var readyLine = regexp.MustCompile(`msg=ready .*?url=(\S+)\s`)

// yarnfsCluster is separate daemons over the harness's HDFS, with authentication and log aggregation.
// It ends with its scope.
type yarnfsCluster struct {
	scope  *scope
	url    string
	flags  []string // of a client
	agents []agent
	// managers is empty for a single one.
	managers []*groupMember
}

type agent struct {
	pid int
	dir string
}

// startCluster gives each node 4 GB, 4 vcores and an empty cache.
func (s *scope) startCluster(nodes int) (*yarnfsCluster, error) {
	return s.startClusterOf(1, nodes, noMoreDirs)
}

func noMoreDirs(*scope) ([]string, error) { return nil, nil }

// startClusterOf lets prepare see each node's folder first. It returns more local dirs, which follow cache in there.
func (s *scope) startClusterOf(managers, nodes int, prepare func(node *scope) ([]string, error), agentFlags ...string) (*yarnfsCluster, error) {
	hdfs, err := s.network(false)
	if err != nil {
		return nil, err
	}
	home := path.Join("/bench", filepath.Base(s.dir), "cluster")
	s.onRemove(func() error { return hdfs.Remove(home) })
	if err := errors.Join(hdfs.Mkdir(home, 0o777), s.writeCredentials()); err != nil {
		return nil, err
	}
	define := func(key, value string) string { return "-D" + key + "=" + value }
	shared := []string{
		define("fs.defaultFS", hdfs.URL), define("yarnfs.staging-dir", hdfs.URL+home+"/staging"), define(diskhealth.MaxUtilizationKey, "100"),
		define("yarn.nodemanager.linux-container-executor.nonsecure-mode.limit-users", "true"), // a root agent runs jobs as nobody
		define("yarn.log-aggregation-enable", "true"), define("yarn.nodemanager.remote-app-log-dir", home+"/logs"),
	}
	c := &yarnfsCluster{scope: s}
	manager := slices.Concat([]string{"resourcemanager", define(httpd.SigningKeyKey, filepath.Join(s.dir, "key"))}, shared)
	if managers > 1 {
		err = errors.Join(os.Chmod(s.dir, 0o755), c.startGroup(managers, manager))
	} else {
		_, c.url, err = s.startDaemon(manager...)
	}
	if err != nil {
		return nil, err
	}
	c.flags = []string{"--rm", c.url, define(httpd.TokenFileKey, filepath.Join(s.dir, "user-token"))}
	for range nodes {
		node, err := s.child()
		if err != nil {
			return nil, err
		}
		moreDirs, err := prepare(node)
		if err != nil {
			return nil, err
		}
		var dirFlags []string
		for _, dir := range moreDirs {
			dirFlags = append(dirFlags, "--local-dirs", dir)
		}
		m, err := node.startMountAt(filepath.Join(node.dir, "socket"), dirFlags...)
		if err != nil {
			return nil, err
		}
		pid, _, err := node.startDaemon(slices.Concat([]string{
			"nodemanager", "--rm", c.url, "--socket", m.socket, "--memory", "4096", "--vcores", "4",
			"--local-dirs", filepath.Join(node.dir, "cache"), "--log-dirs", filepath.Join(node.dir, "logs"),
			define(httpd.TokenFileKey, filepath.Join(s.dir, "node-token")),
		}, dirFlags, agentFlags, shared)...)
		if err != nil {
			return nil, err
		}
		c.agents = append(c.agents, agent{pid, node.dir})
	}
	return c, nil
}

func (s *scope) writeCredentials() error {
	user, err := s.output("id", "-un")
	if err != nil {
		return err
	}
	_, key, _ := ed25519.GenerateKey(nil)
	der, keyErr := x509.MarshalPKCS8PrivateKey(key)
	userToken, userErr := httpd.Mint(key, httpd.Caller{Name: user}, 24*time.Hour)
	nodeToken, nodeErr := httpd.Mint(key, httpd.Caller{Name: "*", Node: true}, 24*time.Hour)
	write := func(name string, content []byte) error {
		return os.WriteFile(filepath.Join(s.dir, name), content, 0o600)
	}
	return errors.Join(keyErr, userErr, nodeErr, write("key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
		write("user-token", []byte(userToken)), write("node-token", []byte(nodeToken)))
}

// startDaemon is for one daemon in each scope.
func (s *scope) startDaemon(args ...string) (pid int, url string, err error) {
	log, err := os.Create(filepath.Join(s.dir, "daemon.log"))
	if err != nil {
		return 0, "", err
	}
	defer log.Close()
	// Containers must reach their folders, and the master the agent's binary.
	binary := filepath.Join(s.dir, "yarnfs")
	if err := errors.Join(os.Chmod(s.dir, 0o755), s.run("install", s.yarnfs, binary)); err != nil {
		return 0, "", err
	}
	cmd := exec.Command(binary, append(args, "--listen", "127.0.0.1:0", "--state-dir", filepath.Join(s.dir, "state"))...)
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return 0, "", err
	}
	s.onRemove(func() error {
		defer time.AfterFunc(stopTimeout, func() { _ = cmd.Process.Kill() }).Stop()
		return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())
	})
	err = eventually(func() error {
		text, err := os.ReadFile(log.Name())
		if found := readyLine.FindSubmatch(text); found != nil {
			url = string(found[1])
			return nil
		}
		return errors.Join(fmt.Errorf("yarnfs %s is not ready:\n%s", args[0], text), err)
	})
	return cmd.Process.Pid, url, err
}

// eventually gives the last error of a check that does not pass in time.
func eventually(check func() error) error {
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// client runs a command such as submit, and returns its output.
func (c *yarnfsCluster) client(command string, args ...string) (string, error) {
	return c.scope.output(slices.Concat([]string{c.scope.yarnfs, command}, c.flags, args)...)
}

// clean fails while a node has a file or folder of an application.
func (c *yarnfsCluster) clean() error {
	for _, a := range c.agents {
		left, err := c.scope.output("find", a.dir, "-xdev", "(", "-name", "*application_*", "-o", "-name", "*container_*", ")", "-print", "-quit")
		if err != nil || left != "" {
			return errors.Join(fmt.Errorf("%q is left on disk", left), err)
		}
	}
	return nil
}

package hadooptest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// Master is one JVM that submits applications to stock YARN and is the master of them all, so that a
// container costs no JVM. It is safe for concurrent use.
type Master struct {
	cluster *Cluster
	cmd     *exec.Cmd
	mu      sync.Mutex // one request at a time
	in      io.WriteCloser
	out     *json.Decoder
}

// Launch describes a container. Script is for bash, and its streams go to stdout and stderr in the log directory.
type Launch struct {
	Node      int
	Script    string
	Env       map[string]string
	Resources []YarnResource
}

// Ending is what the ResourceManager has told the master about a container.
type Ending struct {
	Ended       bool
	ExitCode    int
	Diagnostics string
}

// StartMaster starts tests/hadoop/Master.java, whose log is named master.
func (c *Cluster) StartMaster() (*Master, error) {
	log, err := os.Create(filepath.Join(c.Dir, "logs", "master.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := c.command("java", "Master")
	cmd.Stderr = log
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	// The file makes it one of the daemons that end with the cluster.
	err = os.WriteFile(filepath.Join(c.Dir, "master.pid"), fmt.Append(nil, cmd.Process.Pid), 0o644)
	return &Master{cluster: c, cmd: cmd, in: in, out: json.NewDecoder(out)}, err
}

// Close kills the JVM.
func (m *Master) Close() {
	_ = m.cmd.Process.Kill()
	_ = m.cmd.Wait()
	_ = m.cluster.StopDaemon("master")
}

// Submit returns the id of a new application. On a secure cluster its containers get the user's HDFS
// token, and Options.Site must make hdfs a proxy user.
func (m *Master) Submit(user, queue string) (app string, err error) {
	err = m.call(&app, "submit", map[string]any{"User": user, "Queue": queue})
	return app, err
}

// Start returns the id of a container that the NodeManager has accepted.
func (m *Master) Start(app string, launch Launch) (container string, err error) {
	err = m.call(&container, "start", map[string]any{"App": app, "Web": m.cluster.nodeManagerWeb(launch.Node), "Launch": launch})
	return container, err
}

// Ending does not wait for the container.
func (m *Master) Ending(app, container string) (ending Ending, err error) {
	err = m.call(&ending, "ending", map[string]any{"App": app, "Container": container})
	return ending, err
}

// Kill has YARN stop a container.
func (m *Master) Kill(app, container string) error {
	return m.call(nil, "kill", map[string]any{"App": app, "Container": container})
}

// Finish ends an application, and with it its containers.
func (m *Master) Finish(app string) error { return m.call(nil, "finish", map[string]any{"App": app}) }

func (m *Master) call(result any, verb string, request map[string]any) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	request["Verb"] = verb
	reply := struct {
		Result any
		Error  string
	}{Result: result}
	if err := errors.Join(json.NewEncoder(m.in).Encode(request), m.out.Decode(&reply)); err != nil {
		return fmt.Errorf("%s: %w\n%s", verb, err, m.cluster.Log("master"))
	}
	if reply.Error != "" {
		return fmt.Errorf("%s: %s", verb, reply.Error)
	}
	return nil
}

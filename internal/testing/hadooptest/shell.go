package hadooptest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Hadoop's tools, for Shell.Run.
const (
	FsShell            = "org.apache.hadoop.fs.FsShell"
	ECAdmin            = "org.apache.hadoop.hdfs.tools.ECAdmin"
	StoragePolicyAdmin = "org.apache.hadoop.hdfs.tools.StoragePolicyAdmin"
)

// Shell is Hadoop's own client, as the superuser, in a JVM that serves many commands. It is safe for concurrent use.
type Shell struct {
	mu  sync.Mutex
	in  io.Writer
	out *bufio.Reader
}

// Shell starts one that stops when the test ends.
func (c *Cluster) Shell(tb testing.TB) *Shell {
	tb.Helper()
	cmd := c.command("java", filepath.Join(filepath.Dir(c.script), "Shell.java"))
	cmd.Env = append(cmd.Env, "LC_ALL=C.UTF-8")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	Require(tb, err)
	out, err := cmd.StdoutPipe()
	Require(tb, err)
	Require(tb, cmd.Start())
	tb.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &Shell{in: in, out: bufio.NewReader(out)}
}

// Run fails with the tool's output unless that exits with 0.
func (s *Shell) Run(tool string, args ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	command := strings.Join(append([]string{tool}, args...), "\t")
	if _, err := fmt.Fprintln(s.in, command); err != nil {
		return err
	}
	output, err := s.out.ReadString(0)
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	if status, _ := s.out.ReadString('\n'); status != "0\n" {
		return fmt.Errorf("%s: exit status %s%s", command, status, output)
	}
	return nil
}

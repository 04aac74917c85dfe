package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const commandTimeout = 30 * time.Minute

// harness holds what all cases share. Inputs are made when first asked for.
type harness struct {
	ctx      context.Context
	yarnfs   string
	root     *scope
	networks map[bool]*network // by whether it is slow
	measured record
	// shared has the rounds that several cases report on, each a *[][]T.
	shared map[sharedKey]any
	// condaChecked keeps the look at the environment out of timed work.
	condaChecked bool
	// plugged and unplugged are the two clusters of the plug-in's cases.
	plugged, unplugged *stockCluster
}

// scope is an empty directory and the things to undo before it is removed.
type scope struct {
	*harness
	dir      string
	cleanups []func() error
}

func newHarness(ctx context.Context, yarnfs string) (*harness, error) {
	yarnfs, err := filepath.Abs(yarnfs)
	if err != nil {
		return nil, err
	}
	if _, err := exec.LookPath(yarnfs); err != nil {
		return nil, fmt.Errorf("%w; run make build", err)
	}
	// These would point the commands under test at the user's own mount or cluster.
	if err := errors.Join(os.Unsetenv("YARNFS_SOCKET"), os.Unsetenv("HADOOP_CONF_DIR"), os.Unsetenv("YARNFS_TOKEN")); err != nil {
		return nil, err
	}
	h := &harness{ctx: ctx, yarnfs: yarnfs, networks: map[bool]*network{}, measured: newRecord(), shared: map[sharedKey]any{}}
	h.root, err = h.newScope()
	return h, err
}

func (h *harness) newScope() (*scope, error) {
	dir, err := os.MkdirTemp("", "yarnfs-bench-")
	return &scope{harness: h, dir: dir}, err
}

// child is a scope that ends with this one, such as a node's.
func (s *scope) child() (*scope, error) {
	child, err := s.newScope()
	if err == nil {
		s.onRemove(child.remove)
	}
	return child, err
}

func (s *scope) onRemove(cleanup func() error) {
	s.cleanups = append(s.cleanups, cleanup)
}

func (s *scope) remove() error {
	var errs []error
	for _, cleanup := range slices.Backward(s.cleanups) {
		errs = append(errs, cleanup())
	}
	// Cached trees are read-only, and a failed run may have left a mount inside.
	const script = `find "$1" -xdev -type d ! -perm -u+w -exec chmod u+w {} + ; rm -rf --one-file-system "$1"`
	_, err := output(context.Background(), "/", "sh", "-c", script, "sh", s.dir)
	return errors.Join(append(errs, err)...)
}

// inScope gives work a scope that ends with it.
func (h *harness) inScope(work func(*scope) error) error {
	s, err := h.newScope()
	if err != nil {
		return err
	}
	return errors.Join(work(s), s.remove())
}

// timed returns the seconds that work takes, once earlier writes are on disk.
func timed(work func() error) (float64, error) {
	syscall.Sync()
	start := time.Now()
	err := work()
	return time.Since(start).Seconds(), err
}

// run runs a command in the scope's directory.
func (s *scope) run(argv ...string) error {
	_, err := s.output(argv...)
	return err
}

func (s *scope) output(argv ...string) (string, error) {
	return output(s.ctx, s.dir, argv...)
}

func output(ctx context.Context, dir string, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}

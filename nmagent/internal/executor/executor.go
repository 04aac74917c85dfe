// Package executor is how the node agent runs a container's command. Package process implements it,
// for plain processes and for Docker.
package executor

import (
	"context"
	"errors"
	"os"

	"github.com/yarnfs/yarnfs/internal/account"
)

// DefaultPath is the PATH of a command that is given none.
const DefaultPath = "/usr/local/bin:/usr/bin:/bin"

// ErrNotStarted means that a command has certainly never run, so that it may be started.
var ErrNotStarted = errors.New("the container was never started")

// Executor runs commands so that they, and their results, outlive the agent. It knows each by its
// container's id, and is safe for concurrent use on different ids.
type Executor interface {
	// Start refuses an id that is on record.
	Start(Spec) (Process, error)
	// Recover finds a command that an earlier agent started, whether or not it still runs.
	Recover(id string) (Process, error)
	// Reveal lets a running command reach further resources, by their paths. A plain process does already.
	Reveal(ctx context.Context, id string, paths []string) error
	// Recorded lists the commands that have been started, and not forgotten.
	Recorded() ([]string, error)
	// Forget removes the record of a command that has ended. Store its Result first.
	Forget(id string) error
}

// Spec is a command to start.
type Spec struct {
	// ID is the container's.
	ID string
	// Args[0] is looked up in Env's PATH, from Dir.
	Args, Env []string
	Dir       string
	// Stdout and Stderr stay the caller's to close.
	Stdout, Stderr *os.File
	// User is nil for the agent's own.
	User     *account.Account
	MemoryMB int64
	VCores   int
	// Docker is nil for a plain process.
	Docker *Docker
}

// Process is a container's command with all that it starts.
type Process interface {
	// Done is closed when all of that has ended.
	Done() <-chan struct{}
	// Result waits for the end.
	Result() Result
	// Stop ends the command, even if the agent dies meanwhile. It does not wait.
	Stop()
}

// Result is how a command ended.
type Result struct {
	// Code is the exit status, 128 + n after signal n, or one of api.ExitPhysicalMemory,
	// ExitVirtualMemory and ExitLost. It is ExitInvalid if Docker could not start the command.
	Code int
	// Diagnostics is empty if the command exited or was stopped, and nothing was amiss.
	Diagnostics string
	// Stopped says that a Stop, by this agent or an earlier one, came before its own end.
	Stopped bool
}

// Package cpu tells whether the machine has a free core, so that work behind the jobs leaves them theirs.
package cpu

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
)

const (
	// On a machine without a free core, background work rests this many times as long as it has worked.
	restFactor    = 15
	maxRest       = time.Second
	coreCheckWait = 20 * time.Millisecond
)

// Rest keeps background work from taking a core that a job wants. Giving its thread a lower priority would not
// do: that counts only within a cgroup, and a starved thread may have claimed chunks that a read needs.
func Rest(ctx context.Context, worked time.Duration) error { return rest(ctx, worked, coreIsFree) }

func rest(ctx context.Context, worked time.Duration, coreIsFree func() bool) error {
	end := time.Now().Add(min(restFactor*worked, maxRest))
	for time.Now().Before(end) && !coreIsFree() {
		if err := background.Sleep(ctx, coreCheckWait); err != nil {
			return err
		}
	}
	return nil
}

// loadFile stays open, since it is read up to a thousand times a second.
var loadFile = sync.OnceValues(func() (*os.File, error) { return os.Open("/proc/loadavg") })

// coreIsFree reports whether every thread that can run now has a core, the caller's included.
func coreIsFree() bool { return SpareCores() >= 0 }

// SpareCores returns how many more cores there are than threads that can run now, the caller's included.
func SpareCores() int {
	var text [128]byte
	file, _ := loadFile() // without it, a core counts as free
	n, _ := file.ReadAt(text[:], 0)
	// The fourth field is "runnable/all".
	before, _, _ := bytes.Cut(text[:n], []byte("/"))
	runnable, _ := strconv.Atoi(string(before[bytes.LastIndexByte(before, ' ')+1:]))
	return runtime.NumCPU() - runnable
}

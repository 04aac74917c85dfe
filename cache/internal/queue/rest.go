package queue

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
)

const (
	// On a machine without a free core, the fill rests this many times as long as it has worked.
	restFactor    = 15
	maxRest       = time.Second
	coreCheckWait = 20 * time.Millisecond
)

// Rest keeps the fill from taking a core that a job wants. Giving its thread a lower priority would not
// do: that counts only within a cgroup, and a starved thread may have claimed chunks that a read needs.
func Rest(ctx context.Context, worked time.Duration, coreIsFree func() bool) error {
	end := time.Now().Add(min(restFactor*worked, maxRest))
	for time.Now().Before(end) && !coreIsFree() {
		if err := background.Sleep(ctx, coreCheckWait); err != nil {
			return err
		}
	}
	return nil
}

// CoreIsFree reports whether every thread that can run now has a core, the caller's included.
func CoreIsFree() bool {
	text, _ := os.ReadFile("/proc/loadavg")
	var average float64
	var runnable int
	_, _ = fmt.Sscanf(string(text), "%f %f %f %d/", &average, &average, &average, &runnable)
	return runnable <= runtime.NumCPU()
}

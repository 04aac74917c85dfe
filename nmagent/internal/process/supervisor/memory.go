package supervisor

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// MemoryLimits say what is checked at each Interval.
type MemoryLimits struct {
	Interval time.Duration
	// Physical and Virtual are bytes for the whole tree. Zero is no limit.
	Physical, Virtual int64
	// Events is the cgroup's file that counts oom_kill. With it, the kernel enforces Physical.
	Events string
}

// KillCountFile returns the file in which a memory cgroup counts its out-of-memory kills.
func KillCountFile(cgroupDir string, unified bool) string {
	if unified {
		return filepath.Join(cgroupDir, "memory.events")
	}
	return filepath.Join(cgroupDir, "memory.oom_control")
}

// MemoryWatch holds the processes below Root to the limits.
type MemoryWatch struct {
	MemoryLimits
	Root int
	seen map[int]bool // the pids of the last check
}

// usage follows YARN: a child that has just been forked seems to double its parent's memory, so
// processes count against the limit from their second check, and at once only against twice that.
type usage struct{ all, old int64 }

func (u *usage) add(bytes int64, old bool) {
	u.all += bytes
	if old {
		u.old += bytes
	}
}

func (u usage) exceeds(limit int64) bool { return limit > 0 && (u.old > limit || u.all/2 > limit) }

// Check returns the reason to end the command, if there is one.
func (w *MemoryWatch) Check() *End {
	limit := w.Physical
	if w.Events != "" {
		limit = 0
	}
	if kill := w.kernelKill(); kill != nil || limit == 0 && w.Virtual == 0 {
		return kill
	}
	var physical, virtual usage
	seen := map[int]bool{}
	for _, p := range descendants(w.Root) {
		seen[p.PID] = true
		physical.add(int64(p.ResidentMemory()), w.seen[p.PID])
		virtual.add(int64(p.VirtualMemory()), w.seen[p.PID])
	}
	w.seen = seen
	const text = "Container is running beyond %s memory limits: %d MB of %d MB used. Killing container."
	switch {
	case virtual.exceeds(w.Virtual):
		return &End{Cause: VirtualMemory, Diagnostics: fmt.Sprintf(text, "virtual", virtual.all>>20, w.Virtual>>20)}
	case physical.exceeds(limit):
		return &End{Cause: PhysicalMemory, Diagnostics: fmt.Sprintf(text, "physical", physical.all>>20, limit>>20)}
	}
	return nil
}

// kernelKill fails the container for any process that the kernel has killed in it. The command
// may not have noticed, as in a pipeline, and would pass off a part of its work as the whole.
func (w *MemoryWatch) kernelKill() *End {
	if w.Events == "" {
		return nil
	}
	events, _ := os.ReadFile(w.Events)
	for line := range strings.Lines(string(events)) {
		if count, ok := strings.CutPrefix(line, "oom_kill "); ok && count != "0\n" {
			return OutOfMemory(w.Physical)
		}
	}
	return nil
}

// OutOfMemory is the end of a container in which the kernel has killed a process.
func OutOfMemory(limit int64) *End {
	return &End{Cause: PhysicalMemory, Diagnostics: fmt.Sprintf(
		"Container is running beyond physical memory limits: the kernel killed a process for lack of memory, with a limit of %d MB.", limit>>20)}
}

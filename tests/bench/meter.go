package main

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/yarnfs/yarnfs/mount"
)

const memoryInterval = 25 * time.Millisecond

// usage is what one run cost, in seconds, bytes and calls. cpu is that of the job and of all that serves it
// on the node. sent is by the DataNode's count, and calls by the NameNode's.
type usage struct {
	time, cpu, sent, calls float64
	peaks
}

// peaks are the largest resident sets: of all the node's processes together, and of the server alone.
type peaks struct{ memory, serverMemory float64 }

func (p peaks) max(other peaks) peaks {
	return peaks{max(p.memory, other.memory), max(p.serverMemory, other.serverMemory)}
}

// then is the cost of u followed by next.
func (u usage) then(next usage) usage {
	return usage{u.time + next.time, u.cpu + next.cpu, u.sent + next.sent, u.calls + next.calls, u.max(next.peaks)}
}

// meter says what belongs to the node's side of a run.
type meter struct {
	// daemons were started before, and count with their descendants.
	daemons []int
	// remote says that the commands which the work starts are clients on another machine.
	remote bool
	// network is nil if the work does not use HDFS.
	network *network
}

// measure counts the CPU time of each command that the work starts and waits for.
func (m meter) measure(work func() error) (u usage, err error) {
	var before traffic
	if m.network != nil {
		if before, err = m.network.traffic(); err != nil {
			return u, err
		}
	}
	node, err := findFamily(m.daemons)
	if err != nil {
		return u, err
	}
	cpuTime := func() float64 {
		if m.remote {
			return node.daemonsCPU()
		}
		return node.daemonsCPU() + childrenCPU()
	}
	node.adopts = !m.remote
	cpuBefore := cpuTime()

	stop, peak := make(chan struct{}), make(chan peaks)
	go func() { peak <- node.watchMemory(stop) }()
	start := time.Now()
	err = work()
	u.time = time.Since(start).Seconds()
	close(stop)
	u.peaks, u.cpu = <-peak, cpuTime()-cpuBefore

	if m.network != nil && err == nil {
		u.sent, u.calls, err = m.network.since(before)
	}
	return u, err
}

func childrenCPU() float64 {
	var children syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &children) // fails only for bad arguments
	return time.Duration(children.Utime.Nano() + children.Stime.Nano()).Seconds()
}

// family follows some processes and their descendants through /proc.
type family struct {
	roots   []int
	daemons []procfs.Proc
	member  map[int]bool // of every process seen so far
	adopts  bool         // our own new children
}

func findFamily(roots []int) (*family, error) {
	f := &family{roots: roots, member: map[int]bool{}}
	if f.daemons = f.scan(); len(f.daemons) < len(roots) {
		return nil, errors.New("a daemon has ended")
	}
	return f, nil
}

// scan returns the living members. It reads each stranger only once, to stay cheap.
func (f *family) scan() []procfs.Proc {
	all, _ := procfs.AllProcs()
	parents := map[int]int{}
	for _, p := range all {
		if _, seen := f.member[p.PID]; !seen {
			if stat, err := p.Stat(); err == nil {
				parents[p.PID] = stat.PPID
			}
		}
	}
	var belongs func(pid int) bool
	belongs = func(pid int) bool {
		if parent, isNew := parents[pid]; isNew {
			delete(parents, pid)
			f.member[pid] = slices.Contains(f.roots, pid) || f.adopts && parent == os.Getpid() || belongs(parent)
		}
		return f.member[pid]
	}
	return slices.DeleteFunc(all, func(p procfs.Proc) bool { return !belongs(p.PID) })
}

// daemonsCPU includes the children that they have waited for.
func (f *family) daemonsCPU() (total float64) {
	const ticksPerSecond = 100
	for _, p := range f.daemons {
		if stat, err := p.Stat(); err == nil {
			total += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
		}
	}
	return total
}

// watchMemory samples the members' peak resident sets until stop is closed.
func (f *family) watchMemory(stop <-chan struct{}) (peak peaks) {
	ticker := time.NewTicker(memoryInterval)
	defer ticker.Stop()
	for {
		select {
		case <-stop:
			return peak
		case <-ticker.C:
		}
		peak = peak.max(f.sampleMemory())
	}
}

func (f *family) sampleMemory() (now peaks) {
	for _, p := range f.scan() {
		status, err := p.NewStatus()
		if err != nil {
			continue
		}
		now.memory += float64(status.VmHWM)
		// The server's helpers have the same command, and are smaller.
		if argv, _ := p.CmdLine(); len(argv) > 1 && argv[1] == mount.ServerCommand {
			now.serverMemory = max(now.serverMemory, float64(status.VmHWM))
		}
	}
	return now
}

package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"
)

// The subjects of the conditions that a reader needs to repeat the figures.
const (
	aboutProcessor  = "Processor"
	aboutMemory     = "Memory"
	aboutKernel     = "Kernel"
	aboutFileSystem = "File system"
	aboutBinary     = "Build"
	aboutRatarmount = "ratarmount"
	aboutFiles      = "Entries in the environment"
	aboutTree       = "Its size unpacked"
	aboutTarGz      = "Its size as a tar.gz"
)

// subjects has them in the order of the page.
var subjects = []string{aboutProcessor, aboutMemory, aboutKernel, aboutFileSystem, aboutBinary, aboutRatarmount, aboutFiles, aboutTree, aboutTarGz}

func (h *harness) note(subject, fact string) {
	if h.measured.Conditions[subject] != fact {
		h.measured.Conditions[subject] = fact
		fmt.Printf("%s: %s\n", subject, fact)
	}
}

func (h *harness) noteMachine() {
	ask := func(argv ...string) string {
		answer, err := output(context.Background(), h.root.dir, argv...)
		if err != nil {
			return "unknown"
		}
		return answer
	}
	processor, memory := fmt.Sprint(runtime.NumCPU(), " cores"), "unknown"
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
			processor += " of " + cpus[0].ModelName
		}
		if info, err := proc.Meminfo(); err == nil && info.MemTotalBytes != nil {
			memory = humanize.IBytes(*info.MemTotalBytes)
		}
	}
	version, _, _ := strings.Cut(ask(h.yarnfs, "version"), " (go")
	h.note(aboutProcessor, processor)
	h.note(aboutMemory, memory)
	h.note(aboutKernel, ask("uname", "-sr"))
	h.note(aboutFileSystem, ask("findmnt", "-nfo", "FSTYPE", "-T", "."))
	h.note(aboutBinary, version)
}

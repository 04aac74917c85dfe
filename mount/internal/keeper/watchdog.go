package keeper

import (
	"syscall"

	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

// The keeper watches the server, and systemd watches the two together. Each of them feeds systemd's
// watchdog, so that it restarts the unit only when both are stuck.
//
// The keeper does not probe through the mount: were it killed with a request in flight, that thread
// would hold /dev/fuse open, and wait for ever.

// checkPulse counts ticks and not time, so that a pause of the whole machine is nobody's fault.
func (k *keeper) checkPulse() {
	if k.stopDeadline != nil || k.memory.PulsesLeft.Load() == 0 || k.memory.PulsesLeft.Add(^uint32(0)) != 0 {
		return
	}
	k.memory.Failures.Add(1)
	k.log.Error("the server is stuck, and is replaced", "pid", k.server.pid, "key", handoff.HangTimeoutKey)
	k.stopServer(syscall.SIGABRT) // which has it log its stacks
	k.server.signal(syscall.SIGCONT)
}

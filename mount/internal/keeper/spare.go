package keeper

import (
	"os"
	"time"

	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

// Between two servers the keeper alone would hold the mount. So before it stops one, it starts a spare: a
// stand-in that waits for the keeper's death. It kills that once the next server is ready.

func (k *keeper) startSpare() {
	if k.spare != nil || !k.served {
		return
	}
	cmd := standInCommand(k.executable, k.held)
	if err := k.shield.without(cmd.Start); err != nil {
		k.log.Warn("until the next server starts, the keeper alone holds the mount", "error", err)
		return
	}
	k.spare = cmd
}

func (k *keeper) endSpare() {
	if k.spare != nil {
		_ = k.spare.Process.Kill()
		_ = k.spare.Wait()
		k.spare = nil
	}
}

// awaitNeed returns at once in a stand-in that a server has started.
func awaitNeed(held holdings) {
	for handoff.Keeper.Holder(held.memory) == os.Getppid() {
		time.Sleep(keeperCheckInterval)
	}
}

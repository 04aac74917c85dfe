package containers

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

func TestAContainerWithoutResourcesNeedsNoMount(t *testing.T) {
	n := newNode(t)
	id, command := n.run(func(l *api.Launch) { l.Resources = nil })
	n.TendLeases()
	command.end(exit(0))
	n.wantEnd(id, 0)
	check.Equal(t, "calls to the mount", n.count("lease")+n.count("release"), 0)
}

func TestARenewalRestoresALostLease(t *testing.T) {
	n := newNode(t)
	id, command := n.run()
	_, _ = n.leases.Release(t.Context(), string(id))
	n.TendLeases()
	check.Equal(t, "the resources", fmt.Sprint(n.held(id)), "[1]")
	command.end(exit(0))
	n.wantEnd(id, 0)
	n.TendLeases()
	n.wantNothingLeft(id)
}

func TestAFailedReleaseIsRepeated(t *testing.T) {
	n := newNode(t)
	id, command := n.run()
	n.fail("release", control.ErrUnreachable)
	command.end(exit(0))
	n.wantEnd(id, 0)
	n.await(id, "is cleaned", func(r Record) bool { return r.Cleaned })
	n.crash()
	n.mend("release")
	n.boot()
	check.Equal(t, "resources held", len(n.held(id)), 1)
	n.TendLeases()
	n.wantNothingLeft(id)
	check.Equal(t, "leased", n.Find(id).Record().Leased, false)
}

func TestMoreResourcesForARunningContainer(t *testing.T) {
	n := newNode(t)
	id, command := n.run(func(l *api.Launch) { l.Resources = nil })
	localize := func(link string) error { return n.Find(id).Localize(t.Context(), []api.LocalResource{file(link)}) }
	n.on("lease", func(context.Context) error {
		check.Equal(t, "stored as leased before the call", n.stored(id).Leased, true)
		return nil
	})
	check.OK(t, localize("more"))
	check.Equal(t, "the link is there", exists(n.path(id, "more")), true)

	n.fail("lease", control.ErrUnreachable)
	check.Equal(t, "without a mount it is worth another try", api.Refused(localize("other"), api.Unavailable), true)
	n.fail("lease", errBroken)
	check.Equal(t, "a bad resource is refused", api.Refused(localize("other"), api.BadRequest), true)
	check.Equal(t, "the state", n.Find(id).Record().State, api.Running)

	command.end(exit(0))
	n.wantEnd(id, 0, "localization of more resources failed: it is broken")
	check.Equal(t, "an ended container is refused", api.Refused(localize("late"), api.Conflict), true)
	n.wantNothingLeft(id)
}

// Sharing uses the agent's HDFS client, which is closed once the work has stopped.
func TestSharingEndsWithTheAgent(t *testing.T) {
	n := newNode(t)
	var ended atomic.Bool
	n.on("share", func(ctx context.Context) error {
		<-ctx.Done()
		n.opts.Store.Put("slow", "end", 1)
		n.opts.Store.Flush()
		check.OK(n.t, n.Sync())
		ended.Store(true)
		return nil
	})
	n.run()
	n.awaitCall("share")
	n.opts.Work.Stop(nil)
	check.Equal(t, "sharing has ended", ended.Load(), true)
}

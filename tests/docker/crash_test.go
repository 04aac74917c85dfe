package docker

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// lostFiles kills the mount's server and wipes the cache. The container must find its resources again, as a
// process does: in a layer that is rebuilt, and in the mount in place of a tree on the disk. The application also has
// layers from earlier cases by now, which cannot be rebuilt.
func (s *suite) lostFiles(t *testing.T) {
	r := s.For(t).Rig
	lazy := script(`gate; cat lazy/f`)
	lazy.Fill = resource.FillNone
	paused := s.start(t, lazy, archive(r, "lazy", resource.Private)).atGate()
	stats, err := s.node.Mount.Stats(t.Context())
	rig.Check(t, err)
	rig.Check(t, syscall.Kill(stats.ServerPID, syscall.SIGKILL))
	paused.pass()
	wantText(t, paused.wantEnd(0), "lazy")

	whole := script(`gate; until touch private/new && cat private/f public/f >read; do sleep 0.1; done; cat read`)
	whole.Fill = resource.FillEager
	k := s.start(t, whole, archive(r, "private", resource.Private), archive(r, "public", resource.Public)).atGate()
	r.Wipe(filepath.Join(s.node.LocalDir, "yarnfs"))
	k.pass()
	wantText(t, k.wantEnd(0), "private", "public")
}

func (k *task) record() string {
	return filepath.Join(k.app.node.StateDir, "processes", string(k.ID)+".json")
}

func (k *task) killSupervisor() {
	k.t.Helper()
	for pid, command := range k.app.node.Processes() {
		if command == "yarnfs-docker "+string(k.ID) {
			rig.Check(k.t, syscall.Kill(pid, syscall.SIGKILL))
			return
		}
	}
	k.t.Fatalf("%s has no supervisor", k.ID)
}

func (s *suite) crashedAgent(t *testing.T) {
	ends := s.start(t, script(`gate; echo meanwhile; exit 7`))
	lasts := s.start(t, script(`gate; cat added/f; gate`))
	orphan, forgotten := s.start(t, script(`gate`)), s.start(t, script(`gate`))
	for _, k := range []*task{ends, lasts, orphan, forgotten} {
		k.atGate()
	}
	s.node.Signal(syscall.SIGKILL)
	s.node.Wait()
	orphan.killSupervisor()
	forgotten.killSupervisor()
	rig.Check(t, os.Remove(forgotten.record()))
	ends.pass()
	rig.Eventually(t, "the removal of a container that has ended", func() bool { return !ends.inEngine() })

	s.node.Start()
	wantText(t, ends.wantEnd(7), "meanwhile")
	orphan.wantEnd(api.ExitLost, "its supervisor was killed")
	forgotten.wantEnd(api.ExitLost)
	_, err := lasts.node.Localize(t.Context(), lasts.ID, []api.LocalResource{archive(s.For(t).Rig, "added", resource.Private)})
	rig.Check(t, err)
	lasts.pass()
	lasts.atGate().stop()
	wantText(t, lasts.wantEnd(api.ExitKilledByMaster), "added")
	awaitEmpty(t, s.engine)
}

// crashedEngine relies on live-restore, under which containers outlive the engine.
func (s *suite) crashedEngine(t *testing.T) {
	lasts := s.start(t, script(`gate; until [ -e passed ]; do echo later; sleep 0.05; done; exit 9`))
	orphan, ends, stopped := s.start(t, script(`gate`)), s.start(t, script(`gate`)), s.start(t, script(`gate`))
	greedy := s.start(t, script("gate; "+hog+"; gate"))
	for _, k := range []*task{lasts, orphan, ends, stopped, greedy} {
		k.watched().atGate()
	}
	s.engine.Kill()
	orphan.killSupervisor()
	ends.pass()
	stopped.stop()
	orphan.wantEnd(api.ExitLost, "its supervisor was killed")
	ends.wantEnd(api.ExitLost, "engine was away")
	stopped.wantEnd(api.ExitKilledByMaster)
	greedy.pass()
	greedy.wantEnd(api.ExitPhysicalMemory, "physical memory", "64 MB")
	rig.Check(t, s.engine.Resume())
	lasts.pass()
	rig.Eventually(t, "more output", func() bool { return strings.Contains(lasts.log("stdout"), "later") })
	lasts.pass()
	lasts.wantEnd(9, "output may be missing")
	awaitEmpty(t, s.engine)
}

package layer

import (
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/bootid"
	"github.com/yarnfs/yarnfs/mount/internal/kernel"
)

const (
	tendInterval = 2 * time.Second
	// restFactor keeps the measuring of large layers to a small part of a core.
	restFactor = 50
	// longestRest is for a sweep that took long only because it waited for a disk.
	longestRest = time.Minute
	// Bytecode may keep one part in this many of the cache's target, also while jobs hold more than the target.
	// Otherwise every job on a busy node would compile its modules anew.
	bytecodeShare = 10
)

// Resume takes up the layers that an earlier server left. newMount says that the kernel's mount is new,
// so that those which lay on the old one are dead.
func (s *Set) Resume(cache Cache, newMount bool) error {
	bootID, err := bootid.Read()
	if err != nil {
		return err
	}
	s.cache, s.bootID = cache, bootID
	s.newMount = newMount
	s.disks = newDisks(s.localDirs, cache)
	points, _ := os.ReadDir(kernel.LayersRoot(s.mountPoint)) // there may be none
	for _, point := range points {
		s.strays.add(point.Name()) // until its record is found
	}
	s.takeUpUnread()
	for _, key := range s.jobKeys() { // before a new lease can take the id of one that has ended
		s.settle(key)
	}
	return nil
}

// takeUpUnread takes up what lies on the unread disks that answer, and returns the layers that are new to the set.
func (s *Set) takeUpUnread() (found []*layer) {
	records := s.readUnread()
	slices.SortFunc(records, func(a, b record) int { return b.Created.Compare(a.Created) })
	for _, r := range records {
		if r.Bytecode != nil {
			s.bytecode.takeUp(r.Bytecode, r.Created)
		}
		if r.Layer != nil && s.takeUp(r.Layer) {
			found = append(found, r.Layer)
		}
	}
	return found
}

// takeUp makes a layer its job's oldest, unless the job has one of that name.
func (s *Set) takeUp(l *layer) bool {
	j := s.lockJob(l.Job)
	defer s.unlockJob(l.Job, j)
	if i := slices.IndexFunc(j.layers, func(known *layer) bool { return known.Name == l.Name }); i >= 0 {
		if j.layers[i].folder != l.folder { // it has been rebuilt on another disk
			s.discard(l.folder)
		}
		return false
	}
	if s.newMount && l.LowerDir == "" {
		_ = s.unmount(l) // if it stays, so does the error that its next user gets
	}
	s.strays.remove(l.Name)
	s.bytecode.lend(l.Bytecode)
	s.insert(j, 0, l)
	return true
}

// Remount follows Resume, once the server answers the kernel. It brings back the layers that are not
// mounted, with their changes, so that the links of a job that has outlasted the last mount lead somewhere.
func (s *Set) Remount() {
	var all []*layer
	s.eachJob(func(j *job) {
		s.mend(j)
		all = append(all, j.layers...)
	})
	if err := s.mount(all); err != nil {
		s.log.Warn("some layers are mounted only at their jobs' next leases", "error", err)
	}
}

// remountLate is Remount for a layer whose disk did not answer then.
func (s *Set) remountLate(l *layer) {
	j := s.lockJob(l.Job)
	defer s.unlockJob(l.Job, j)
	if s.closed.Load() || !slices.Contains(j.layers, l) {
		return
	}
	if err := s.mount([]*layer{l}); err != nil {
		s.log.Warn("a layer is mounted only at its job's next lease", "error", err)
	}
}

// Record comes before the end of a server. It rewrites the records that have been lost, as with a wiped folder,
// so that the next server knows whose those layers are.
func (s *Set) Record() { s.eachJob(func(j *job) { s.mend(j) }) }

// eachJob calls work with the job locked.
func (s *Set) eachJob(work func(*job)) {
	for _, key := range s.jobKeys() {
		j := s.lockJob(key)
		work(j)
		s.unlockJob(key, j)
	}
}

// Close unmounts every layer, at the end of the mount. Those of applications that go on keep their changes.
func (s *Set) Close() {
	s.endTrials()
	for _, key := range s.jobKeys() {
		s.settle(key)
	}
	s.bytecode.sweep()
	kernel.UnmountLayers(s.mountPoint)
}

// Tend removes what is no longer needed, mends what is lost, and measures the rest, for as long as the server runs.
func (s *Set) Tend() {
	_ = s.Problem() // so that the first lease need not wait for the answer
	for {
		began := time.Now()
		s.Sweep()
		s.mendUntil(time.After(min(max(tendInterval, restFactor*time.Since(began)), longestRest)))
	}
}

// mendUntil does not leave a lost tree to the next sweep, since running jobs cannot read it meanwhile.
func (s *Set) mendUntil(due <-chan time.Time) {
	for {
		select {
		case <-s.treeChanged:
			s.eachJob(s.mendAndMount)
		case <-due:
			return
		}
	}
}

// Sweep is one round of Tend.
func (s *Set) Sweep() {
	found := s.takeUpUnread()
	var changed int64
	for _, key := range s.jobKeys() {
		for _, l := range s.settle(key) {
			changed += s.measure(l.folder)
		}
	}
	s.eachJob(s.mendAndMount)
	for _, l := range found {
		s.remountLate(l)
	}
	s.strays.sweep(&s.place)
	kept := s.charge(changed)
	if kept == 0 {
		return
	}
	// The cache has evicted what it can. Bytecode is all else that can go.
	totals := s.cache.Totals()
	if excess := min(totals.ChargedBytes-totals.TargetBytes, kept-totals.TargetBytes/bytecodeShare); excess > 0 {
		s.bytecode.shed(excess)
		s.charge(changed)
	}
}

// charge counts the jobs' changes and the bytecode against the cache's target. It returns the bytecode's part.
func (s *Set) charge(changed int64) (kept int64) {
	s.bytecode.sweep()
	kept = s.bytecode.measure()
	s.bytes.Store(changed + kept)
	s.cache.ChargeLayers(changed + kept)
	return kept
}

// Settle removes a job's layers if it has ended.
func (s *Set) Settle(key cacheapi.Job) { s.settle(key) }

// SettleApplication does that for each user's application of this name.
func (s *Set) SettleApplication(app string) {
	for _, key := range s.jobKeys() {
		if key.App == app {
			s.settle(key)
		}
	}
}

// settle also removes the layers whose resources have all been evicted. It returns those that stay.
func (s *Set) settle(key cacheapi.Job) []*layer {
	j := s.lockJob(key)
	defer s.unlockJob(key, j)
	ended := !s.cache.Knows(key)
	for _, l := range slices.Clone(j.layers) {
		if ended || !slices.ContainsFunc(slices.Collect(maps.Keys(l.Members)), s.isCached) {
			s.end(j, l)
		}
	}
	return slices.Clone(j.layers)
}

// end leaves a layer that is still being mounted to the next sweep. Its helper may be waiting for this
// server to start.
func (s *Set) end(j *job, l *layer) {
	unlock, err := ask(s.disk(l.LocalDir), func() (func(), error) { return lockFolder(l.path(), unix.LOCK_NB) })
	if errors.Is(err, unix.EWOULDBLOCK) {
		return
	} else if err == nil {
		defer unlock()
	}
	if err := s.bytecode.keep(l); err != nil {
		s.log.Warn("a job's bytecode is not kept", "layer", l.Name, "error", err)
	}
	s.drop(j, l)
	s.remove(l)
}

func (p *place) isCached(id uint64) bool {
	_, err := p.cache.Listing(id)
	return err == nil
}

// remove unmounts a layer, and has its changes deleted.
func (s *Set) remove(l *layer) {
	defer s.bytecode.giveBack(l.Bytecode)
	if err := s.unmount(l); err != nil {
		s.log.Warn("a layer stays mounted for now", "error", err)
		s.strays.add(l.Name)
	}
	s.discard(l.folder)
}

// Package layer lets jobs write in their resources, as they may under YARN. A layer is an overlayfs whose
// lower folder is a scope, in the mount or on a disk. It takes one job's changes, and goes with that job.
//
// A layer serves only the resources that it was mounted for, since the kernel does not notice a change
// below it in what it has looked at. One request needs a layer for each scope and disk, however many
// resources it names. The job's later leases find those resources in the same layers.
//
// Layers are mounts like any other, so they outlive the server. A record in each one's folder tells the
// next server whose it is.
package layer

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/overlay"
	"github.com/yarnfs/yarnfs/mount/control"
)

// maxLayersPerReader keeps one user from filling the kernel's table of mounts.
const maxLayersPerReader = 10_000

// Cache is what layers need of the cache.
type Cache interface {
	Listing(id uint64) (cacheapi.Listing, error)
	// TreeIfHere gives nil where it would need the source.
	TreeIfHere(id uint64) filetree.Tree
	Knows(job cacheapi.Job) bool
	Leases() []cacheapi.Lease
	DirsWithRoom() []string
	DiscardLayer(localDir, name string)
	ChargeLayers(bytes int64)
}

// Options describes a Set.
type Options struct {
	MountPoint string
	LocalDirs  []string
	Log        *slog.Logger
}

// Set is a mount's layers. It is safe for concurrent use.
type Set struct {
	place
	bytecode *bytecodeShelf
	strays   strayMounts
	bytes    atomic.Int64

	mu       sync.Mutex // guards only memory
	jobs     map[cacheapi.Job]*job
	byReader map[uint32]int
	// onDisk has the layers that lie on each resource's tree on a disk.
	onDisk map[uint64][]*layer
}

// job is the layers of one job.
type job struct {
	mu     sync.Mutex // held across the making and the removal of its layers; taken before Set.mu
	layers []*layer   // oldest first
	ended  bool       // it has left Set.jobs
}

// New returns a set that can be told of Unlinked at once, and does the rest after Resume.
func New(opts Options) *Set {
	s := &Set{
		place: place{mountPoint: opts.MountPoint, localDirs: opts.LocalDirs, log: opts.Log},
		jobs:  map[cacheapi.Job]*job{}, byReader: map[uint32]int{}, onDisk: map[uint64][]*layer{},
	}
	s.bytecode = newBytecodeShelf(&s.place)
	s.trials.byDisk = map[string]trial{}
	return s
}

// lockJob adds the job if it has no layer yet.
func (s *Set) lockJob(key cacheapi.Job) *job {
	for {
		s.mu.Lock()
		j := s.jobs[key]
		if j == nil {
			j = new(job)
			s.jobs[key] = j
		}
		s.mu.Unlock()
		j.mu.Lock()
		if !j.ended {
			return j
		}
		j.mu.Unlock()
	}
}

func (s *Set) unlockJob(key cacheapi.Job, j *job) {
	if len(j.layers) == 0 {
		j.ended = true
		s.mu.Lock()
		delete(s.jobs, key)
		s.mu.Unlock()
	}
	j.mu.Unlock()
}

func (s *Set) jobKeys() []cacheapi.Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.jobs))
}

func (s *Set) add(j *job, l *layer) {
	j.layers = append(j.layers, l)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byReader[l.Job.Reader]++
	for id := range l.Members {
		if l.LowerDir != "" {
			s.onDisk[id] = append(s.onDisk[id], l)
		}
	}
}

func (s *Set) drop(j *job, l *layer) {
	same := func(other *layer) bool { return other == l }
	j.layers = slices.DeleteFunc(j.layers, same)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byReader[l.Job.Reader]--
	if s.byReader[l.Job.Reader] == 0 {
		delete(s.byReader, l.Job.Reader)
	}
	for id := range l.Members {
		s.onDisk[id] = slices.DeleteFunc(s.onDisk[id], same)
		if len(s.onDisk[id]) == 0 {
			delete(s.onDisk, id)
		}
	}
}

// Count returns the number of layers, and the bytes that they and the kept bytecode held when last measured.
func (s *Set) Count() (layers int, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.byReader {
		layers += n
	}
	return layers, s.bytes.Load()
}

// Unlinked is cacheapi.Options.Unlinked. A layer would go on showing the old files, and keep their room.
func (s *Set) Unlinked(id uint64) {
	s.mu.Lock()
	layers := slices.Clone(s.onDisk[id])
	s.mu.Unlock()
	for _, l := range layers {
		if target := s.target(l); isMounted(target) {
			_ = overlay.Forget(target) // it fails only if the layer has just gone
		}
	}
}

// find returns the job's layer that serves a resource as it now is, or nil.
func (j *job) find(lower cacheapi.Lower) *layer {
	for _, l := range slices.Backward(j.layers) {
		if member, found := l.Members[lower.ID]; found {
			if l.LowerDir == "" || l.LowerDir == lower.LocalDir && member.Epoch == lower.Epoch {
				return l
			}
			return nil
		}
	}
	return nil
}

// Cover is cacheapi.Cover. It fails if the calling process would not see the layers.
func (s *Set) Cover(key cacheapi.Job, owner cacheapi.Owner, lowers []cacheapi.Lower, callerPID int) ([]string, error) {
	j := s.lockJob(key)
	defer s.unlockJob(key, j)
	s.dropUnusable(j)
	if err := s.addMissing(j, key, owner, lowers); err != nil {
		return nil, err
	}
	paths := make([]string, len(lowers))
	var used []*layer
	for i, lower := range lowers {
		l := j.find(lower)
		paths[i] = filepath.Join(s.target(l), fmt.Sprint(lower.ID), lower.Name)
		if !slices.Contains(used, l) {
			used = append(used, l)
		}
	}
	if err := s.mount(used); err != nil || os.Geteuid() != 0 {
		return paths, err
	}
	return paths, s.checkSeenBy(callerPID, used[0])
}

// dropUnusable forgets the layers whose changes are lost, as with their disk. Those stay mounted, as
// strays, for the jobs that read through them.
func (s *Set) dropUnusable(j *job) {
	for _, l := range slices.Clone(j.layers) {
		if _, err := os.Lstat(l.upper()); err != nil {
			s.drop(j, l)
			s.bytecode.giveBack(l.Bytecode)
			s.strays.add(l.Name)
		}
	}
}

// group is what the resources of one layer have in common. One that has bytecode is alone in its layer.
type group struct {
	scope, lowerDir string
	bytecode        *folder
}

func (s *Set) addMissing(j *job, key cacheapi.Job, owner cacheapi.Owner, lowers []cacheapi.Lower) (err error) {
	groups, seen := map[group]map[uint64]member{}, map[uint64]bool{}
	for _, lower := range lowers {
		if seen[lower.ID] || j.find(lower) != nil {
			continue
		}
		seen[lower.ID] = true
		g := group{lower.Scope, lower.LocalDir, s.bytecode.borrow(key, lower.ID)}
		if groups[g] == nil {
			groups[g] = map[uint64]member{}
		}
		groups[g][lower.ID] = member{Name: lower.Name, Epoch: lower.Epoch}
	}
	for g, members := range groups {
		l := &layer{Job: key, Owner: owner, Scope: g.scope, LowerDir: g.lowerDir, Members: members, Bytecode: g.bytecode}
		err = cmp.Or(err, s.checkLimit(key.Reader))
		if err == nil {
			err = s.create(l)
		}
		if err == nil {
			s.add(j, l)
		} else {
			s.remove(l)
		}
	}
	return err
}

func (s *Set) checkLimit(reader uint32) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byReader[reader] >= maxLayersPerReader {
		return fmt.Errorf("%w layers: uid %d has %d; end some applications", cacheapi.ErrTooMany, reader, maxLayersPerReader)
	}
	return nil
}

// Describe returns a job's layers, for a caller who mounts them.
func (s *Set) Describe(key cacheapi.Job) (all []control.Layer) {
	j := s.lockJob(key)
	defer s.unlockJob(key, j)
	for _, l := range j.layers {
		all = append(all, s.describe(l))
	}
	return all
}

// Package layer lets jobs write in their resources, as they may under YARN. A layer is an overlayfs whose
// lower folder is a scope, in the mount or on a disk. It takes one job's changes, and goes with that job.
//
// A layer serves only the resources that it was mounted for, since the kernel does not notice a change
// below it in what it has looked at. One request needs a layer for each scope and disk, however many
// resources it names. The job's later leases find those resources in the same layers.
//
// Layers are mounts like any other, so they outlive the server. A record in each one's folder tells the
// next server whose it is.
//
// All work on a disk goes behind that disk's gate. Only the lock of one job, or of that disk, is held meanwhile.
//
// # A layer's folder, version 1
//
// A layer has the folder <local-dir>/yarnfs/layers/<name>, with the job's changes in upper/ and overlayfs's own
// files in work/. It is mounted below <mount-point>-rw. Bytecode that is kept has such a folder too. In each,
// record.json is the JSON of type record, with the format's version and the boot id. A folder whose record is
// missing, or is of another version or boot, is deleted.
package layer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/filetree"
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
	Totals() resource.Totals
	Gate(localDir string) *diskhealth.Gate
	HasTree(id uint64, localDir string, epoch int64) bool
}

// Options describes a Set.
type Options struct {
	MountPoint string
	LocalDirs  []string
	// Private is set for the mount of `yarnfs run`.
	Private bool
	Log     *slog.Logger
}

// Set is a mount's layers. It is safe for concurrent use.
type Set struct {
	place
	bytecode *bytecodeSet
	strays   strayMounts
	bytes    atomic.Int64
	// newMount is Resume's. It also holds for the layers of a disk that is read later.
	newMount bool
	// treeChanged wakes Tend.
	treeChanged chan struct{}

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
	// unusable has those that mend last found on a disk that hangs, or could not rebuild.
	unusable []*layer
	ended    bool // it has left Set.jobs
}

// New returns a set that can be told of Unlinked at once, and does the rest after Resume.
func New(opts Options) *Set {
	s := &Set{
		place: place{mountPoint: opts.MountPoint, localDirs: opts.LocalDirs, private: opts.Private, log: opts.Log},
		jobs:  map[cacheapi.Job]*job{}, byReader: map[uint32]int{}, onDisk: map[uint64][]*layer{},
		treeChanged: make(chan struct{}, 1),
	}
	s.bytecode = newBytecodeSet(&s.place)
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

// insert puts a layer before the one at index i.
func (s *Set) insert(j *job, i int, l *layer) {
	j.layers = slices.Insert(j.layers, i, l)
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
		background.Wake(s.treeChanged)
		if errors.Is(s.forget(l), diskhealth.ErrHung) {
			go diskhealth.Insist(context.Background(), func() error { return s.forget(l) }) //nolint:errcheck // the layer may have gone
		}
	}
}

// find returns the job's layer that serves a resource as it now is, or nil.
func (j *job) find(lower cacheapi.Lower) *layer {
	for _, l := range slices.Backward(j.layers) {
		if member, found := l.Members[lower.ID]; found {
			sameTree := l.LowerDir == "" || l.LowerDir == lower.LocalDir && member.Epoch == lower.Epoch
			if sameTree && !slices.Contains(j.unusable, l) {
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
	layers, err := s.cover(j, key, owner, lowers)
	// Each try passes over the disks that the ones before have found to hang.
	for tries := 0; errors.Is(err, diskhealth.ErrHung) && tries < len(s.localDirs); tries++ {
		layers, err = s.cover(j, key, owner, lowers)
	}
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(lowers))
	for i, lower := range lowers {
		paths[i] = filepath.Join(s.target(layers[i]), fmt.Sprint(lower.ID), lower.Name)
	}
	if os.Geteuid() != 0 {
		return paths, nil
	}
	return paths, s.checkSeenBy(callerPID, layers[0])
}

// cover returns a mounted layer for each of lowers.
func (s *Set) cover(j *job, key cacheapi.Job, owner cacheapi.Owner, lowers []cacheapi.Lower) ([]*layer, error) {
	s.mendAndMount(j)
	lowers = slices.Clone(lowers)
	for i, lower := range lowers {
		if lower.LocalDir != "" && !s.cache.HasTree(lower.ID, lower.LocalDir, lower.Epoch) { // since the cache chose it
			lowers[i].LocalDir, lowers[i].Epoch = "", 0
		}
	}
	if err := s.addMissing(j, key, owner, lowers); err != nil {
		return nil, err
	}
	layers := make([]*layer, len(lowers))
	var used []*layer
	for i, lower := range lowers {
		layers[i] = j.find(lower)
		if !slices.Contains(used, layers[i]) {
			used = append(used, layers[i])
		}
	}
	return layers, s.mount(used)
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
			s.insert(j, len(j.layers), l)
		} else {
			s.bytecode.giveBack(l.Bytecode)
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

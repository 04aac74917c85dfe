package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// A layer's folder, its bytecode or its trees may be deleted under it, as when the cache is wiped. Running jobs'
// links lead to its target, so it is rebuilt under the same name, and mounted over its old self.

var errChangesGone = errors.New("the layer's changes are gone")

// mendAndMount needs the job's lock.
func (s *Set) mendAndMount(j *job) {
	if err := s.mount(s.mend(j)); err != nil {
		s.log.Warn("a rebuilt layer is mounted only at its job's next lease", "error", err)
	}
}

// mend returns the layers that it has rebuilt, which have yet to be mounted. It needs the job's lock.
func (s *Set) mend(j *job) (rebuilt []*layer) {
	j.unusable = nil
	if s.closed.Load() {
		return nil
	}
	for i, l := range slices.Clone(j.layers) {
		next, err := s.rebuildIfLost(l)
		if err != nil { // the next sweep tries again
			j.unusable = append(j.unusable, l)
			continue
		}
		if next == l {
			continue
		}
		s.log.Warn("a layer has lost files, and is rebuilt", "layer", l.Name, "user", l.Job.User, "app", l.Job.App)
		s.drop(j, l)
		s.insert(j, i, next)
		if next.Bytecode == nil {
			s.bytecode.giveBack(l.Bytecode)
		}
		rebuilt = append(rebuilt, next)
	}
	return rebuilt
}

// rebuildIfLost returns l itself if it lacks nothing. The job's changes stay if they are still there.
func (p *place) rebuildIfLost(l *layer) (*layer, error) {
	next := *l
	folderErr := p.check(l.folder)
	if errors.Is(folderErr, diskhealth.ErrHung) {
		return nil, folderErr
	}
	if os.Geteuid() != 0 { // the overlay is in its caller's namespace, where we cannot mount over it
		if folderErr != nil {
			return l, p.recordAgain(l)
		}
		return l, nil
	}
	if l.Bytecode != nil {
		if err := p.check(*l.Bytecode); errors.Is(err, diskhealth.ErrHung) {
			return nil, err
		} else if err != nil {
			next.Bytecode = nil
		}
	}
	lost := folderErr != nil || next.Bytecode != l.Bytecode
	if p.mustLeaveTrees(l, lost) {
		next.LowerDir = ""
	} else if !lost {
		return l, nil
	}
	next.Work = workDir + "-" + randomName() // the overlay that is mounted still uses the old one
	if err := p.layOutAgain(next); !errors.Is(err, errChangesGone) {
		return &next, err
	}
	if err := p.create(&next); err != nil {
		return nil, err
	}
	if next.folder != l.folder {
		p.discard(l.folder)
	}
	return &next, nil
}

// layOutAgain takes a copy, since the work may outlast the call.
func (p *place) layOutAgain(l layer) error {
	return p.besideChanges(&l, func(began time.Time) error { return p.layOut(&l, began) })
}

func (p *place) recordAgain(l *layer) error {
	return p.besideChanges(l, func(began time.Time) error { return p.writeRecord(l.folder, record{Created: began, Layer: l}) })
}

// besideChanges does work in a layer's folder, or fails with errChangesGone.
func (p *place) besideChanges(l *layer, work func(began time.Time) error) error {
	began := time.Now()
	return p.disk(l.LocalDir).write(func() error {
		if _, err := os.Lstat(l.upper()); errors.Is(err, fs.ErrNotExist) {
			return errChangesGone
		} else if err != nil {
			return err
		}
		return work(began)
	})
}

// mustLeaveTrees reports whether a layer has to lie on the mount from now on. One that is mounted stays on a tree
// that the cache has given up but left in place, as on a disk that has failed. Later containers then get
// another layer.
func (p *place) mustLeaveTrees(l *layer, rebuilding bool) bool {
	if l.LowerDir == "" {
		return false
	}
	for id, m := range l.Members {
		current := p.cache.HasTree(id, l.LowerDir, m.Epoch)
		if current && !rebuilding || !p.isCached(id) {
			continue
		}
		if !current && (rebuilding || !isMounted(p.target(l))) || !p.treeExists(l, id) {
			return true
		}
	}
	return false
}

// treeExists is false for the symlink that the cache leaves in place of a lost tree. A disk that hangs
// has lost nothing so far.
func (p *place) treeExists(l *layer, id uint64) bool {
	top := filepath.Join(cacheapi.DiskRoot(l.LowerDir), l.Scope, fmt.Sprint(id), l.Members[id].Name)
	info, err := ask(p.disk(l.LowerDir), func() (fs.FileInfo, error) { return os.Lstat(top) })
	if errors.Is(err, diskhealth.ErrHung) {
		return true
	}
	return err == nil && info.Mode().Type() != fs.ModeSymlink
}

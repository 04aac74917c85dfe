package workdir

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/sharedfs"
)

const (
	// relayPrefix is not under $TMPDIR, which may differ between the nodes.
	relayPrefix   = "/tmp/yarnfs-links-"
	recordsPrefix = ".yarnfs-links-"

	// A record is a symlink, since that is made with its content in one step. Its target is the name of what was made.
	linkRecord, dirRecord = "link-", "dir-"
	// The target of a job's record is an entry of its environment. The record stays only if its run is killed.
	jobRecord = "job-"
	// The target of tokenRecord makes the relay's name one that no other user can foresee.
	tokenRecord = "token"
	// holderSuffix names a symlink in the relay whose target says which lease keeps a link's resource in place.
	holderSuffix = ".holder"
)

// ErrRelayTaken means that other runs on this node have a link of the same name lead to something else.
var ErrRelayTaken = errors.New("other runs on this node use that link for another resource, mount or --app")

// Kept is a working directory that is the user's own. Runs on many nodes may use it at once.
//
// A resource has another path on each node, and a symlink has one target. So a link leads to the relay: a folder
// with the same path on every node, in which a second symlink leads to the resource. The directory's last run
// removes the links, and each node's last run its relay.
//
// While the links exist, other users can learn the relay's name, and make that folder on a node where this user
// has no run. A run refuses such a folder, but a program that follows a link without a run cannot know.
type Kept struct {
	// Dir is absolute, and has no symlinks.
	Dir string
	// Relay is the folder that the links lead through. Join sets it.
	Relay string
}

func digest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// ID is the same for all of this user's runs in the directory.
func (k *Kept) ID() string { return fmt.Sprintf("%d-%s", os.Geteuid(), digest(k.Dir)) }

// records returns the folder that lists what runs have made in the directory.
func (k *Kept) records() string { return filepath.Join(k.Dir, fmt.Sprint(recordsPrefix, os.Geteuid())) }

// Join must come before Link. The links stay until all who have joined have left, or been killed with their jobs.
// The job is what this process starts next, and mark is an entry that only its environment has.
// A run must hold its lease from before it joins until it has left, so that what the relay leads to always has a holder.
func (k *Kept) Join(ctx context.Context, mark string) (leave func() error, err error) {
	records := &share{
		dir: k.records(), check: func() error { return checkOwnAsShown(k.records()) },
		clear: k.removeLinks, inUse: k.hasJobHere, unlocked: sharedfs.Of(k.Dir).LocalLocks,
	}
	if err := records.join(ctx); err != nil {
		return nil, err
	}
	relay, err := k.joinRelay(ctx)
	if err != nil {
		return nil, errors.Join(err, records.leave())
	}
	leave = func() error {
		_ = os.Remove(filepath.Join(k.records(), jobRecord+digest(mark))) // or the last run does
		err := errors.Join(relay.leave(), records.leave())
		if err == nil && records.unlocked {
			return fmt.Errorf("the links stay in %s, since its file system has no locks that would show the runs on other nodes", k.Dir)
		}
		return err
	}
	if err := errors.Join(k.record(jobRecord, mark), records.passOn(), relay.passOn()); err != nil {
		return nil, errors.Join(err, leave())
	}
	return leave, nil
}

// joinRelay also removes the relays that killed runs have left on this node under earlier tokens.
func (k *Kept) joinRelay(ctx context.Context) (*share, error) {
	token, err := ensureSymlink(rand.Text(), filepath.Join(k.records(), tokenRecord))
	if err != nil {
		return nil, err
	}
	prefix := relayPrefix + k.ID() + "-"
	k.Relay = prefix + digest(token)
	found, _ := filepath.Glob(prefix + "*")
	for _, dir := range found {
		if old := k.relayAt(dir); dir != k.Relay && old.join(ctx) == nil {
			_ = old.leave()
		}
	}
	relay := k.relayAt(k.Relay)
	return relay, relay.join(ctx)
}

func (k *Kept) relayAt(dir string) *share {
	return &share{
		dir: dir, check: func() error { return CheckOwn(dir) }, inUse: k.hasJobHere,
		clear: func() error { return takeSymlinks(dir, func(_, _ string) error { return nil }) },
	}
}

// hasJobHere finds a job on this node that has outlived its run, as the mount does for the job's lease.
// Such a job may hold no lock: Python's subprocess, for one, closes the descriptors that a child would inherit.
func (k *Kept) hasJobHere() bool {
	marks := map[string]bool{}
	records, _ := os.ReadDir(k.records())
	for _, record := range records {
		if !strings.HasPrefix(record.Name(), jobRecord) {
			continue
		}
		if mark, err := os.Readlink(filepath.Join(k.records(), record.Name())); err == nil {
			marks[mark] = true
		}
	}
	if len(marks) == 0 {
		return false
	}
	processes, _ := procfs.AllProcs()
	return slices.ContainsFunc(processes, func(p procfs.Proc) bool {
		environment, _ := p.Environ()
		return slices.ContainsFunc(environment, func(entry string) bool { return marks[entry] })
	})
}

// Link makes the resources' links, and returns the paths that belong on the class path. Runs with the same
// holder must keep each other's paths to a resource valid: they have the same mount and application.
func (k *Kept) Link(holder string, resources []resource.Localized) (classPath []string, err error) {
	root, err := os.OpenRoot(k.Dir + "/.") // as in Enter
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return link(k.Dir, resources, func(l symlink, r resource.Localized) error {
		if isSource(filepath.Join(k.Dir, l.name), r.Resource) {
			return nil
		}
		relayed := filepath.Join(k.Relay, digest(l.name))
		if err := relay(relayed, l.target, digest(fmt.Sprint(holder, " ", r.ID))); err != nil {
			return err
		}
		return k.place(root, l.name, relayed)
	})
}

// isSource is true for `--files data.csv` in the directory that has data.csv, which then needs no link.
func isSource(name string, r resource.Resource) bool {
	location, err := r.Location()
	if err != nil || location.Scheme != "file" || r.Type != resource.File {
		return false
	}
	source, sourceErr := os.Stat(location.Path)
	there, err := os.Stat(name)
	return sourceErr == nil && err == nil && os.SameFile(source, there)
}

// relay leaves the symlink of an earlier run as it is, so that the run's files do not change under it.
func relay(name, target, holder string) error {
	found, err := ensureSymlink(holder, name+holderSuffix)
	if err != nil {
		return err
	} else if found != holder {
		return ErrRelayTaken
	}
	if found, err = ensureSymlink(target, name); err != nil || found == target {
		return err
	}
	if _, err := os.Lstat(found); err == nil {
		return nil
	}
	// That run has ended, and its layer has gone with it.
	draft := fmt.Sprint(name, ".", os.Getpid())
	return errors.Join(os.Symlink(target, draft), os.Rename(draft, name))
}

// ensureSymlink makes a symlink unless there is one, and returns the target that it has.
func ensureSymlink(target, name string) (found string, err error) {
	if err := os.Symlink(target, name); !errors.Is(err, fs.ErrExist) {
		return target, err
	}
	return os.Readlink(name)
}

// place records each thing before it makes it, so that nothing is forgotten if the run is killed.
func (k *Kept) place(root *os.Root, name, target string) error {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, err := root.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
			if err := k.record(dirRecord, dir); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(k.record(linkRecord, name), root.MkdirAll(path.Dir(name), 0o755)); err != nil {
		return err
	}
	if err := root.Symlink(target, name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if found, _ := root.Readlink(name); found != target {
		return fmt.Errorf("%s exists already, and is left as it is; give the resource another #name", filepath.Join(k.Dir, name))
	}
	return nil
}

func (k *Kept) record(kind, name string) error {
	_, err := ensureSymlink(name, filepath.Join(k.records(), kind+digest(name)))
	return err
}

// removeLinks spares whatever has taken a link's place, and a folder that has anything else in it.
func (k *Kept) removeLinks() error {
	root, err := os.OpenRoot(k.Dir + "/.")
	if err != nil {
		return err
	}
	defer root.Close()
	var dirs []string
	err = takeSymlinks(k.records(), func(record, name string) error {
		if strings.HasPrefix(record, dirRecord) {
			dirs = append(dirs, name)
		} else if strings.HasPrefix(record, linkRecord) && leadsToRelay(root, name) {
			return root.Remove(name)
		}
		return nil
	})
	slices.Sort(dirs)
	for _, dir := range slices.Backward(dirs) {
		if info, err := root.Lstat(dir); err == nil && info.IsDir() {
			_ = root.Remove(dir)
		}
	}
	return err
}

func leadsToRelay(root *os.Root, name string) bool {
	target, _ := root.Readlink(name)
	return strings.HasPrefix(target, fmt.Sprint(relayPrefix, os.Geteuid(), "-"))
}

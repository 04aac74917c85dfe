package workdir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/sharedfs"
)

const (
	// relayPrefix is not under $TMPDIR, which may differ between the nodes.
	relayPrefix   = "/tmp/yarnfs-links-"
	recordsPrefix = ".yarnfs-links-"

	// A record is a symlink, since that is made with its content in one step. Its target is the name of what was made.
	linkRecord, dirRecord = "link-", "dir-"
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
type Kept struct {
	// Dir is absolute, and has no symlinks.
	Dir string
}

func digest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// ID is the same for all of this user's runs in the directory.
func (k Kept) ID() string { return fmt.Sprintf("%d-%s", os.Geteuid(), digest(k.Dir)) }

// Relay returns the folder that the links lead through.
func (k Kept) Relay() string { return relayPrefix + k.ID() }

// records returns the folder that lists what runs have made in the directory.
func (k Kept) records() string { return filepath.Join(k.Dir, fmt.Sprint(recordsPrefix, os.Geteuid())) }

// Join must come before Link. The links stay until all who have joined have left, or been killed.
// A run must hold its lease from before it joins until it has left, so that what the relay leads to always has a holder.
func (k Kept) Join() (leave func() error, err error) {
	records := &share{dir: k.records(), check: k.checkRecords, clear: k.removeLinks, unlocked: sharedfs.Of(k.Dir).LocalLocks}
	if err := records.join(); err != nil {
		return nil, err
	}
	relay := &share{dir: k.Relay(), check: func() error { return CheckOwn(k.Relay()) }, clear: k.clearRelay}
	if err := relay.join(); err != nil {
		return nil, errors.Join(err, records.leave())
	}
	return func() error {
		err := errors.Join(relay.leave(), records.leave())
		if err == nil && records.unlocked {
			return fmt.Errorf("the links stay in %s, since its file system has no locks that would show the runs on other nodes", k.Dir)
		}
		return err
	}, nil
}

// checkRecords does not ask for the owner, whom a network file system may show as another.
func (k Kept) checkRecords() error {
	info, err := os.Lstat(k.records())
	if err == nil && !info.IsDir() {
		return syscall.ENOTDIR
	}
	return err
}

// Link makes the resources' links, and returns the paths that belong on the class path. Runs with the same
// holder must keep each other's paths to a resource valid: they have the same mount and application.
func (k Kept) Link(holder string, resources []resource.Localized) (classPath []string, err error) {
	root, err := os.OpenRoot(k.Dir + "/.") // as in Enter
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return link(k.Dir, resources, func(l symlink, r resource.Localized) error {
		if isSource(filepath.Join(k.Dir, l.name), r.Resource) {
			return nil
		}
		relayed := filepath.Join(k.Relay(), digest(l.name))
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
func (k Kept) place(root *os.Root, name, target string) error {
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

func (k Kept) record(kind, name string) error {
	_, err := ensureSymlink(name, filepath.Join(k.records(), kind+digest(name)))
	return err
}

// removeLinks spares whatever has taken a link's place, and a folder that has anything else in it.
func (k Kept) removeLinks() error {
	root, err := os.OpenRoot(k.Dir + "/.")
	if err != nil {
		return err
	}
	defer root.Close()
	var dirs []string
	err = takeSymlinks(k.records(), func(record, name string) error {
		if strings.HasPrefix(record, dirRecord) {
			dirs = append(dirs, name)
		} else if target, _ := root.Readlink(name); strings.HasPrefix(target, fmt.Sprint(relayPrefix, os.Geteuid(), "-")) {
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

func (k Kept) clearRelay() error {
	return takeSymlinks(k.Relay(), func(_, _ string) error { return nil })
}

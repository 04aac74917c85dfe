// Package staging puts local files where nodes can read them, under their SHA-256, and keeps the
// shared cache of public files.
//
// Both are areas: folders of entries that appear and vanish in one rename, and never change between.
// Use is recorded beside them, as claims, so a file keeps the timestamp that nodes know it by.
//
// The folders are laid out as follows:
//
//	<staging-dir>/                       mode 1777, made by the resource manager
//	  <user>/private/<sha256>/<name>     for the user alone
//	  <user>/public/<sha256>/<name>      for PUBLIC resources
//	  <user>/*/.claims/<sha256>.<app>    a claim, which is an empty file
//	<shared-cache>/a/b/c/<abc...>/<name> YARN's layout, which only the daemons' user may write
//	<shared-cache>/.claims/
//
// YARN's own shared cache manager knows nothing of these claims, so it must not clean the same root.
package staging

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"regexp"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	claimsDir = ".claims"
	// scratchDir holds entries on their way in or out.
	scratchDir = ".scratch"
	// lockName exists while a cleaner takes entries out. It gives up after lockTime, and a lock that
	// is twice as old is a dead cleaner's.
	lockName = ".cleaning"
	lockTime = 30 * time.Second

	sharedDepth = 3
	sumLength   = 64
)

var entryName = regexp.MustCompile(`^[0-9a-f]{64}(-[0-9a-f]{16})?$`)

// area is a user's private or public staging folder, or the shared cache.
type area struct {
	fs                remote.Files
	url               string
	depth             int // of one-digit folders above an entry
	dirMode, fileMode fs.FileMode
}

func sharedArea(as remote.Files, url string) area { return area{as, url, sharedDepth, 0o755, 0o555} }

func (a area) entry(name string) string {
	parts := make([]string, 0, a.depth+1)
	for _, digit := range name[:a.depth] {
		parts = append(parts, string(digit))
	}
	return remote.Join(a.url, append(parts, name)...)
}

func (a area) claimURL(sum string, app api.AppID) string {
	return remote.Join(a.url, claimsDir, sum+"."+string(app))
}

// claim keeps the entries of sum while app lives. It makes the claim, and then waits until no cleaner has
// the lock. A cleaner reads the claims after it has locked. So either the cleaner sees this claim, or it
// has finished, and an entry that the caller finds afterwards stays.
func (a area) claim(ctx context.Context, sum string, app api.AppID) error {
	if err := a.fs.Touch(ctx, a.claimURL(sum, app), 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for start := time.Now(); ; {
		lock, err := a.fs.Stat(ctx, remote.Join(a.url, lockName))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil || max(time.Since(lock.ModTime), time.Since(start)) > 2*lockTime {
			return err
		}
		if err := background.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

func (a area) scratch() string { return remote.Join(a.url, scratchDir, rand.Text()) }

// add has fill write an entry in a folder of its own, and gives it the name that fill returns. If
// another has been quicker, that one's entry stands: a rename replaces no folder that has files.
func (a area) add(ctx context.Context, fill func(dir string) (name string, err error)) error {
	temp := a.scratch()
	if _, err := a.fs.MakeDir(ctx, remote.Join(temp, ".."), 0o700); err != nil {
		return err
	}
	if _, err := a.fs.MakeDir(ctx, temp, a.dirMode); err != nil {
		return err
	}
	defer a.fs.Discard(ctx, temp)
	name, err := fill(temp)
	if err != nil {
		return err
	}
	if _, err := a.fs.MakeDir(ctx, remote.Join(a.entry(name), ".."), a.dirMode); err != nil {
		return err
	}
	if err := a.fs.Rename(ctx, temp, a.entry(name)); err != nil {
		if other, _ := a.fs.List(ctx, a.entry(name)); len(other) == 0 {
			return err
		}
	}
	return nil
}

// onlyWritableBy reports whether only owner can have written a file.
func onlyWritableBy(file remote.File, owner string) bool {
	return file.Owner == owner && file.Mode&0o022 == 0 // the group bits also cap what an ACL grants
}

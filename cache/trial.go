package cache

import (
	"errors"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// DiskTrial is how a local dir would serve.
type DiskTrial struct {
	resource.Disk
	// DirectPublic and DirectPrivate say whether complete resources of that kind would leave the mount.
	DirectPublic, DirectPrivate bool
}

// VetDisk says why this user's mount would refuse what a local dir already holds.
func VetDisk(localDir string) error { return disk.Vet(localDir) }

// TryDisk tries a local dir for the jobs of reader, beside any mount that uses it, and leaves nothing there.
func TryDisk(localDir string, rules diskhealth.Rules, reader uint32) (trial DiskTrial, err error) {
	err = disk.Try(localDir, func(d *disk.Disk) error {
		space, err := d.Space()
		trial.Disk = volume.Describe(localDir, space.Free, rules.Check(space, false), err)
		public, private := d.Folder("filecache/1", "trial"), d.Folder("usercache/trial/filecache/2", "trial")
		if err := errors.Join(public.Create(reader), private.Create(reader)); err != nil {
			return err
		}
		trial.DirectPublic, trial.DirectPrivate = public.Readable(reader), private.Readable(reader)
		return nil
	})
	return trial, err
}

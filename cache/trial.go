package cache

import (
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// DiskTrial is how a local dir would serve.
type DiskTrial struct {
	resource.Disk
	// Direct says whether complete resources that get no layer would leave the mount.
	Direct bool
}

// VetDisk says why this user's mount would refuse what a local dir already holds.
func VetDisk(localDir string) error { return disk.Vet(localDir) }

// TryDisk tries a local dir for the jobs of reader, beside any mount that uses it, and leaves nothing there.
func TryDisk(localDir string, rules diskhealth.Rules, reader uint32) (trial DiskTrial, err error) {
	err = disk.Try(localDir, func(d *disk.Disk) error {
		space, err := d.Space()
		trial.Disk = volume.Describe(localDir, space.Free, rules.Check(space.Space, false), err)
		public := d.Folder("filecache/1", "trial")
		if err := public.Create(false); err != nil {
			return err
		}
		trial.Direct = public.Readable(reader)
		return nil
	})
	return trial, err
}

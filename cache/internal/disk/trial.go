package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Vet says why Open would leave a local dir alone. It takes no lock, since a server may be about to.
func Vet(localDir string) error {
	d, err := openUnlocked(localDir)
	if err != nil {
		return ignoreMissing(err)
	}
	defer d.Close()
	_, err = d.checkVersion()
	return err
}

// Try hands use a scratch layout in a local dir, or in the nearest of its parents that exists.
func Try(localDir string, use func(*Disk) error) error {
	scratch, err := os.MkdirTemp(localDir, ".yarnfs-trial-")
	if parent := filepath.Dir(localDir); errors.Is(err, fs.ErrNotExist) && parent != localDir {
		return Try(parent, use)
	} else if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := MakeRoot(scratch, false); err != nil {
		return err
	}
	d, err := Open(scratch, nil)
	if err != nil {
		return err
	}
	defer d.Close()
	if err := errors.Join(os.Chmod(scratch, 0o755), os.Chmod(d.path, 0o755), d.LayOut(), d.Probe()); err != nil { // whatever the umask
		return err
	}
	return use(d)
}

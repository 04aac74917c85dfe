package workdir

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const othersWrite = 0o022

func owner(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// CheckOwn fails unless dir is a directory of this user's, which is not a given under /tmp.
func CheckOwn(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || owner(info) != os.Geteuid() || info.Mode()&othersWrite != 0 {
		return fmt.Errorf("it must be a directory that belongs to uid %d, and that no other can write", os.Geteuid())
	}
	return nil
}

// checkOwnAsShown is CheckOwn for any file system. A network's may show this user's folders with another owner
// or mode, so dir also passes if it looks like one that is made beside it now.
func checkOwnAsShown(dir string) error {
	refusal := CheckOwn(dir)
	if refusal == nil {
		return nil
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	sample, err := os.MkdirTemp(filepath.Dir(dir), filepath.Base(dir)+"-")
	if err != nil {
		return refusal
	}
	defer os.Remove(sample)
	own, err := os.Lstat(sample)
	if err != nil || !info.IsDir() || owner(info) != owner(own) || info.Mode()&^own.Mode()&othersWrite != 0 {
		return refusal
	}
	return nil
}

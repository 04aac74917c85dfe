package e2e

import (
	"archive/zip"
	"bytes"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// zipWithAWrongByte stores a member of 8 MiB, which is served by range, and a sound one after it.
func zipWithAWrongByte() []byte {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for _, member := range []struct {
		name string
		size int
	}{{"big", 8 << 20}, {"sound", 4}} {
		content, _ := w.CreateHeader(&zip.FileHeader{Name: member.name})
		_, _ = content.Write(bytes.Repeat([]byte("word"), member.size/4))
	}
	_ = w.Close()
	packed.Bytes()[1000]++
	return packed.Bytes()
}

func TestMemberWithAWrongCRC(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	mount := r.Mount(rig.MountOptions{Define: []string{"yarnfs.fill.delay=1"}})

	t.Run("is never read to its end", func(t *testing.T) {
		job := mount.Run("--fill", "none", "--archives", r.File("whole.zip", zipWithAWrongByte())+"#a").Hold()
		for range 2 {
			job.Bash("cat a/big >/dev/null").Run().Want(1, "Input/output error")
		}
		rig.Mentions(t, job.Finish().Want(0).Stderr, `member "big"`, "CRC is")
	})

	t.Run("leaves the kernel's pages once it is known", func(t *testing.T) {
		archive := r.File("part.zip", zipWithAWrongByte())
		job := mount.Run("--fill", "none", "--archives", archive+"#a").Hold()
		readStart := "head -c 4096 a/big >/dev/null"
		job.Bash(readStart).Output()
		_, err := mount.Client.Lease(mount.Context(), "fill", control.LeaseRequest{Renew: []uint64{mount.Resource("part.zip").ID}})
		rig.Check(t, err)
		rig.Eventually(t, "the cached bytes to give an error", func() bool { return job.Bash(readStart).Run().Status != 0 })
		if state := mount.Resource("part.zip").State; state != resource.Failed {
			t.Errorf("the resource is %s", state)
		}
		rig.Mentions(t, job.Bash("cat a/sound").Output(), "word")
		_, err = mount.Client.Release(mount.Context(), "fill")
		rig.Check(t, err)
		job.Finish().Want(0)
	})
}

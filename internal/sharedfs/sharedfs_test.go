package sharedfs

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestKindIsThatOfTheInnermostMount(t *testing.T) {
	mounts, err := mountinfo.GetMountsFromReader(strings.NewReader(`1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 0:40 / /home rw - autofs auto.home rw,fd=7
3 2 0:41 / /home rw - nfs4 filer:/home rw,vers=4.2,local_lock=none
4 3 0:42 / /home/alice/tmp rw - tmpfs tmpfs rw
5 1 0:43 / /old rw - nfs filer:/old rw,vers=3,nolock,local_lock=all
6 1 0:44 / /scratch rw - lustre mds@tcp:/fs rw,localflock
7 1 0:45 / /bee rw - beegfs beegfs_nodev rw,cfgFile=/etc/beegfs/beegfs-client.conf
8 1 0:46 / /ssh rw - fuse.sshfs alice@login: rw,user_id=1000
`), nil)
	check.OK(t, err)
	for path, want := range map[string]Kind{
		"/": {}, "/homely": {}, "/home/alice/tmp/x": {},
		"/home": {Shared: true}, "/home/alice/.cache": {Shared: true},
		"/bee/x": {Shared: true, LocalLocks: true}, "/ssh/x": {Shared: true, LocalLocks: true},
		"/old/x": {Shared: true, LocalLocks: true}, "/scratch/x": {Shared: true, LocalLocks: true},
	} {
		check.Equal(t, path, kindAt(path, mounts), want)
	}
}

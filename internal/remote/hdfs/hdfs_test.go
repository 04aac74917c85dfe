package hdfs

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

var filesPut atomic.Uint32

// putFile stores bytes that no other file has, on every DataNode.
func putFile(tb testing.TB, c *hadooptest.Cluster, fsys remote.ReadWriter, size int) (remote.Info, []byte) {
	tb.Helper()
	name, data := testDir(tb)+"/file", remotetest.RandomBytes(byte(filesPut.Add(1)), size)
	check.OK(tb, c.Put(name, data))
	check.Eventually(tb, "a reader has each replica to turn to", func() bool {
		replicated, err := c.Replicated(name)
		check.OK(tb, err)
		return replicated
	})
	return remotetest.Stat(tb, fsys, name), data
}

func TestUploadIntoAFolderThatIsDeleted(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir), c.URL, remotetest.Me(t))
	for _, sizes := range [][2]int{{0, kib}, {200 * kib, 0}} { // written before and after the deletion
		dir := testDir(t) + "/staging"
		check.OK(t, fsys.MkdirAll(t.Context(), dir, 0o700))
		w, err := fsys.Create(t.Context(), dir+"/index", 0o600)
		check.OK(t, err)
		_, err = w.Write(make([]byte, sizes[0]))
		check.OK(t, err)
		check.OK(t, fsys.RemoveAll(t.Context(), dir))
		_, err = w.Write(make([]byte, sizes[1]))
		remotetest.WantError(t, errors.Join(err, w.Close()), nil, "does not exist")
		_, err = fsys.Stat(t.Context(), dir)
		remotetest.WantError(t, err, fs.ErrNotExist)
	}
}

func TestNothingIsSentForAnEndedContext(t *testing.T) {
	c := sharedCluster(t)
	backend := newBackend(t, c.ConfDir)
	fsys := openFS(t, backend, c.URL, remotetest.Me(t))
	file, _ := putFile(t, c, fsys, kib)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 30 {
		remotetest.Stat(t, fsys, file.Path) // leaves a connection that needs no dial
		before := backend.NameNodeCalls()
		remotetest.WantError(t, fsys.RemoveAll(ended, file.Path), context.Canceled)
		remotetest.WantError(t, fsys.CheckRead(ended, file), context.Canceled)
		if sent := backend.NameNodeCalls() - before; sent != 0 {
			t.Fatalf("%d calls were sent", sent)
		}
	}
}

func TestRangesAreCheap(t *testing.T) {
	c := sharedCluster(t)
	backend := newBackend(t, c.ConfDir)
	fsys := openFS(t, backend, c.URL, remotetest.Me(t))
	file, data := putFile(t, c, fsys, 4*mib)
	check.OK(t, fsys.CheckRead(t.Context(), file))
	one, two := c.DataNodeProxy(1), c.DataNodeProxy(2)
	check.OK(t, remotetest.CheckRangeIs(t, fsys, file, data, 0, 1))
	calls, dials, sent := backend.NameNodeCalls(), one.Accepted()+two.Accepted(), one.Forwarded()+two.Forwarded()

	const count, length = 100, 10 * kib
	for i := range int64(count) {
		check.OK(t, remotetest.CheckRangeIs(t, fsys, file, data, i*997*kib%(file.Size-length), length))
	}
	dials = one.Accepted() + two.Accepted() - dials
	if dials > count/4 {
		t.Errorf("%d ranges took %d connections", count, dials)
	}
	sent = one.Forwarded() + two.Forwarded() - sent
	if sent > count*length*12/10 {
		t.Errorf("the DataNodes sent %d bytes for %d", sent, count*length)
	}
	remotetest.ReadRandomRanges(t, fsys, file, data, 10)
	calls = backend.NameNodeCalls() - calls
	if calls != 0 {
		t.Errorf("ranges of an open file took %d NameNode calls", calls)
	}
}

func TestIdleConnectionsClose(t *testing.T) {
	c := sharedCluster(t)
	backend, nameNode := newBackend(t, c.ConfDir), c.NameNodeProxy()
	fsys := openFS(t, backend, "hdfs://"+nameNode.Addr(), remotetest.Me(t))
	file, data := putFile(t, c, fsys, mib)
	remotetest.WantContent(t, fsys, file, data)
	calls := backend.NameNodeCalls()
	check.Eventually(t, "all connections close", func() bool {
		return nameNode.Open()+c.DataNodeProxy(1).Open()+c.DataNodeProxy(2).Open() == 0
	})
	calls = backend.NameNodeCalls() - calls
	if calls != 0 {
		t.Errorf("an idle backend made %d NameNode calls", calls)
	}
}

func TestReadsFollowARename(t *testing.T) {
	s := hdfsSubject(t)
	file := remotetest.Write(t, s, s.Dir+"/file", []byte("old"))
	check.OK(t, s.Rename(t.Context(), file.Path, s.Dir+"/moved"))
	remotetest.Write(t, s, file.Path, []byte("new"))
	remotetest.WantContent(t, s, file, []byte("old"))
	check.OK(t, s.Verify(t.Context(), file))
}

func TestAnInodeOfAnotherNameserviceIsNeverRead(t *testing.T) {
	s := hdfsSubject(t)
	h, file := s.ReadWriter.(*hdfsFS), remotetest.Write(t, s, s.Dir+"/file", []byte("old"))
	check.OK(t, s.CheckRead(t.Context(), file))
	check.OK(t, s.Rename(t.Context(), file.Path, s.Dir+"/moved"))
	check.OK(t, s.CheckRead(t.Context(), file))
	for _, version := range h.backend.pools.Keys() {
		h.backend.pools.Put(version, "the pool of another nameservice")
	}
	remotetest.WantError(t, s.CheckRead(t.Context(), file), remote.ErrChanged)
}

func TestReadsFollowARenameWhoseOldPathIsClosed(t *testing.T) {
	s := hdfsSubject(t)
	check.OK(t, s.MkdirAll(t.Context(), s.Dir+"/env", 0o755))
	file := remotetest.Write(t, s, s.Dir+"/env/file", []byte("old"))
	check.OK(t, errors.Join(s.Rename(t.Context(), s.Dir+"/env", s.Dir+"/old"), s.MkdirAll(t.Context(), s.Dir+"/env", 0o700)))
	remotetest.WantContent(t, s.AsStranger(t), file, []byte("old"))
}

func TestAMoveIntoAClosedFolderIsAChange(t *testing.T) {
	s := hdfsSubject(t)
	file := remotetest.Write(t, s, s.Dir+"/file", []byte("old"))
	check.OK(t, s.MkdirAll(t.Context(), s.Dir+"/trash", 0o700))
	check.OK(t, s.Rename(t.Context(), file.Path, s.Dir+"/trash/file"))
	remotetest.WantError(t, s.AsStranger(t).Verify(t.Context(), file), remote.ErrChanged, "moved into a folder that is closed")
}

func TestTheCounterOfAZoneCarriesAsHadoopsDoes(t *testing.T) {
	key, err := aes.NewCipher(make([]byte, 32))
	check.OK(t, err)
	zone := &zoneCipher{block: key, iv: append(bytes.Repeat([]byte{0xff}, 15), 0xfe)}
	whole := make([]byte, 100)
	cipher.NewCTR(key, zone.iv).XORKeyStream(whole, whole)
	for offset := range whole {
		part := make([]byte, len(whole)-offset)
		zone.streamAt(int64(offset)).XORKeyStream(part, part)
		check.Equal(t, fmt.Sprint("the key stream from ", offset), string(part), string(whole[offset:]))
	}
}

func TestSnapshotOutlivesItsFile(t *testing.T) {
	s := hdfsSubject(t)
	live := remotetest.Write(t, s, s.Dir+"/file", []byte("kept"))
	check.OK(t, sharedCluster(t).Do(func(client *hdfs.Client) error {
		allowErr := client.AllowSnapshots(s.Dir)
		_, err := client.CreateSnapshot(s.Dir, "one")
		return errors.Join(allowErr, err)
	}))
	check.OK(t, s.RemoveAll(t.Context(), live.Path))
	file := remotetest.Stat(t, s, s.Dir+"/.snapshot/one/file")
	remotetest.WantContent(t, s, file, []byte("kept"))
	check.OK(t, s.Verify(t.Context(), file))
}

func TestFileUnderConstructionIsClamped(t *testing.T) {
	s, data := hdfsSubject(t), remotetest.RandomBytes(1, mib+300*kib)
	check.OK(t, sharedCluster(t).Do(func(client *hdfs.Client) error {
		w, err := client.CreateFile(s.Dir+"/growing", 1, remotetest.BlockSize, 0o644)
		check.OK(t, err)
		_, err = w.Write(data[:mib+100*kib])
		check.OK(t, errors.Join(err, w.Hsync()))
		_, err = w.Write(data[mib+100*kib:])
		check.OK(t, errors.Join(err, w.Sync()))

		file := remotetest.Stat(t, s, s.Dir+"/growing")
		if file.Size == 0 || file.Size >= int64(len(data)) {
			t.Fatalf("the NameNode knows of %d bytes", file.Size)
		}
		remotetest.WantContent(t, s, file, data[:file.Size])
		_, err = remotetest.ReadRange(t, s, file, 0, file.Size+1)
		remotetest.WantError(t, err, fs.ErrInvalid)
		return hadooptest.CloseFile(client, s.Dir+"/growing", w)
	}))
}

func TestHDFSACL(t *testing.T) {
	s := hdfsSubject(t)
	check.OK(t, sharedCluster(t).Do(func(client *hdfs.Client) error {
		return client.ModifyAclEntries(s.Dir, []hdfs.AclEntry{{Scope: hdfs.AclDefaultScope, Type: hdfs.AclUserEntry, Name: remotetest.Stranger.User, Permissions: 4}})
	}))
	remotetest.CheckInheritedACLIsDropped(t, s, s.AsStranger(t))
}

// Package remotetest is the contract that every backend of package remote must pass, with the helpers
// that the backends' own tests share.
package remotetest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing"
	"testing/iotest"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// Subject is a file system under test, with the means to change it behind the source's back.
type Subject struct {
	remote.ReadWriter
	Dir        string // empty, and open to the stranger
	URL        string
	AsStranger func(*testing.T) remote.ReadWriter
	Append     func(name string, data []byte) error
	Truncate   func(name string, size int64) error // nil where files cannot be truncated
	// Encrypted is set if Dir lies in an encryption zone.
	Encrypted bool
	// User is the ReadWriter's name, if that is not this process's.
	User string
	// Put and Get, where set, write and read with the file system's own client, which is then the oracle.
	Put func(name string, data []byte) error
	Get func(name string) ([]byte, error)
}

func (s Subject) put(t *testing.T, name string, data []byte) remote.Info {
	t.Helper()
	if s.Put == nil {
		return Write(t, s, name, data)
	}
	check.OK(t, s.Put(name, data))
	return Stat(t, s, name)
}

// Stranger has no account, and owns nothing.
var Stranger = remote.Identity{User: "stranger", UID: 54321, GID: 54321}

var contract = map[string]func(*testing.T, Subject){
	"stat describes a file": func(t *testing.T, s Subject) {
		file := s.put(t, s.Dir+"/a b%20é", []byte("hello"))
		if file.Path != s.Dir+"/a b%20é" || file.Size != 5 || file.Mode != 0o644 || file.Owner != cmp.Or(s.User, Me(t).User) ||
			file.Group == "" || file.FileID == 0 || file.ModTime.IsZero() || file.HasACL || file.Encrypted != s.Encrypted {
			t.Errorf("got %+v", file)
		}
		if again := Stat(t, s, s.Dir+"//./a b%20é"); again != file {
			t.Errorf("got %+v, then %+v", file, again)
		}
		if root := Stat(t, s, "/"); !root.Mode.IsDir() || root.Path != "/" {
			t.Errorf("the root is %+v", root)
		}
		check.OK(t, s.CheckRead(t.Context(), file))
		check.OK(t, s.Verify(t.Context(), file))
	},
	"bad paths are named": func(t *testing.T, s Subject) {
		file := s.put(t, s.Dir+"/file", nil)
		for _, name := range []string{s.Dir + "/missing", s.Dir + "/missing/child", file.Path + "/child"} {
			_, err := s.Stat(t.Context(), name)
			WantError(t, err, fs.ErrNotExist, s.URL+name)
			_, err = s.List(t.Context(), name)
			WantError(t, err, fs.ErrNotExist, s.URL+name)
		}
		_, err := s.Stat(t.Context(), "relative")
		WantError(t, err, fs.ErrInvalid, "relative")
		_, err = s.List(t.Context(), file.Path)
		WantError(t, err, fs.ErrInvalid, "not a directory")
		WantError(t, s.CheckRead(t.Context(), Stat(t, s, s.Dir)), remote.ErrUnsupported, "directory")
	},
	"list agrees with stat": func(t *testing.T, s Subject) {
		const count = 25 // several pages on the test cluster
		for i := range count - 1 {
			check.OK(t, s.MkdirAll(t.Context(), fmt.Sprintf("%s/dir%d/below", s.Dir, i), 0o755))
		}
		s.put(t, s.Dir+"/file", []byte("x"))
		children, err := s.List(t.Context(), s.Dir)
		if err != nil || len(children) != count {
			t.Fatalf("got %d children, %v", len(children), err)
		}
		for name, info := range children {
			if want := Stat(t, s, s.Dir+"/"+name); info != want {
				t.Errorf("listed %+v, want %+v", info, want)
			}
		}
	},
	"random ranges": func(t *testing.T, s Subject) {
		data := RandomBytes(1, 5*mib+123)
		ReadRandomRanges(t, s, s.put(t, s.Dir+"/file", data), data, 150)
	},
	"tiny reads": func(t *testing.T, s Subject) {
		data := RandomBytes(2, mib+2000)
		file := s.put(t, s.Dir+"/file", data)
		for _, offset := range []int64{0, 777, mib - 1000, mib} {
			r, err := s.ReadRange(t.Context(), file, offset, 2000)
			check.OK(t, err)
			check.OK(t, errors.Join(iotest.TestReader(r, data[offset:offset+2000]), r.Close()))
		}
	},
	"ranges stay inside the file": func(t *testing.T, s Subject) {
		data := []byte("0123456789")
		file := s.put(t, s.Dir+"/file", data)
		check.OK(t, CheckRangeIs(t, s, file, data, 10, 0))
		for _, r := range [][2]int64{{-1, 1}, {0, -1}, {0, 11}, {11, 0}, {1<<63 - 1, 1}} {
			_, err := s.ReadRange(t.Context(), file, r[0], r[1])
			WantError(t, err, fs.ErrInvalid, file.Path)
		}
	},
	"an empty write makes an empty file": func(t *testing.T, s Subject) {
		file := Write(t, s, s.Dir+"/file", []byte{})
		WantContent(t, s, s.put(t, s.Dir+"/other", []byte{}), nil)
		check.OK(t, s.CheckRead(t.Context(), file))
		WantContent(t, s, file, nil)
	},
	"a replacement is never read": func(t *testing.T, s Subject) {
		old := s.put(t, s.Dir+"/file", []byte("old"))
		s.put(t, s.Dir+"/next", []byte("new"))
		check.OK(t, s.Rename(t.Context(), s.Dir+"/next", old.Path))
		wantChanged(t, s, old)
		WantContent(t, s, Stat(t, s, old.Path), []byte("new"))
	},
	"append is a change": func(t *testing.T, s Subject) {
		file := s.put(t, s.Dir+"/file", []byte("old"))
		check.OK(t, s.Append(file.Path, []byte("more")))
		wantChanged(t, s, file)
		WantContent(t, s, Stat(t, s, file.Path), []byte("oldmore"))
	},
	"what is written is read back": func(t *testing.T, s Subject) {
		data := RandomBytes(6, 2*mib+77)
		file := Write(t, s, s.Dir+"/file", data)
		WantContent(t, s, file, data)
		if s.Get == nil {
			return
		}
		got, err := s.Get(file.Path)
		check.OK(t, err)
		check.Equal(t, "the file system's own client reads the same", bytes.Equal(got, data), true)
	},
	"a rewrite to the same size is a change, even for an open file": func(t *testing.T, s Subject) {
		if s.Truncate == nil {
			t.Skip("a file cannot be rewritten here")
		}
		data := RandomBytes(3, 2*mib)
		file := s.put(t, s.Dir+"/file", data)
		WantContent(t, s, file, data)
		check.OK(t, s.Truncate(file.Path, mib))
		check.OK(t, s.Append(file.Path, RandomBytes(4, mib)))
		wantChanged(t, s, file)
	},
	"deletion is a change": func(t *testing.T, s Subject) {
		file := s.put(t, s.Dir+"/file", []byte("old"))
		check.OK(t, s.RemoveAll(t.Context(), file.Path))
		wantChanged(t, s, file)
		WantError(t, s.CheckRead(t.Context(), file), fs.ErrNotExist)
	},
	"each user has their own rights": func(t *testing.T, s Subject) {
		stranger, data := s.AsStranger(t), []byte("secret")
		file := s.put(t, s.Dir+"/file", data)
		WantContent(t, stranger, file, data)
		check.OK(t, s.SetAccess(t.Context(), file.Path, 0o600, "", ""))
		file = Stat(t, stranger, file.Path)
		WantContent(t, s, file, data)
		WantError(t, stranger.CheckRead(t.Context(), file), fs.ErrPermission, file.Path)
		_, err := ReadRange(t, stranger, file, 0, 1)
		WantError(t, err, fs.ErrPermission)
		_, err = stranger.Create(t.Context(), s.Dir+"/new", 0o644)
		WantError(t, err, fs.ErrPermission)
		WantError(t, stranger.RemoveAll(t.Context(), file.Path), fs.ErrPermission)
		WantError(t, stranger.Rename(t.Context(), file.Path, s.Dir+"/new"), fs.ErrPermission)
		WantError(t, stranger.MkdirAll(t.Context(), s.Dir+"/a/b", 0o755), fs.ErrPermission)
		WantError(t, stranger.SetAccess(t.Context(), file.Path, 0o644, "", ""), fs.ErrPermission)

		check.OK(t, s.SetAccess(t.Context(), file.Path, 0o600, "54321", "54321"))
		if file = Stat(t, s, file.Path); file.Owner != "54321" || file.Group != "54321" || file.Mode != 0o600 {
			t.Errorf("got %+v", file)
		}
	},
	"a closed directory hides an open file": func(t *testing.T, s Subject) {
		stranger := s.AsStranger(t)
		check.OK(t, s.MkdirAll(t.Context(), s.Dir+"/closed", 0o700))
		file := s.put(t, s.Dir+"/closed/file", nil)
		_, err := stranger.Stat(t.Context(), file.Path)
		WantError(t, err, fs.ErrPermission)
		_, err = stranger.List(t.Context(), s.Dir+"/closed")
		WantError(t, err, fs.ErrPermission)
		WantError(t, stranger.CheckRead(t.Context(), file), fs.ErrPermission)
	},
	"writing": func(t *testing.T, s Subject) {
		ctx, name := t.Context(), s.Dir+"/a/b/file"
		_, err := s.Create(ctx, name, 0o666)
		WantError(t, err, fs.ErrNotExist)
		check.OK(t, s.MkdirAll(ctx, s.Dir+"/a/b", 0o755))
		check.OK(t, s.MkdirAll(ctx, s.Dir+"/a/b", 0o755))
		w, err := s.Create(ctx, name, 0o666)
		check.OK(t, err)
		check.OK(t, w.Close())
		if mode := Stat(t, s, name).Mode; mode != 0o666 {
			t.Errorf("got the mode %v", mode)
		}
		_, err = s.Create(ctx, name, 0o666)
		WantError(t, err, fs.ErrExist, name)
		WantError(t, s.MkdirAll(ctx, name, 0o755), fs.ErrExist)
		check.OK(t, s.RemoveAll(ctx, name))
		check.OK(t, s.RemoveAll(ctx, name)) // a missing file is no error
		WantError(t, s.Rename(ctx, name, name+"2"), fs.ErrNotExist)
		check.OK(t, s.RemoveAll(ctx, s.Dir+"/a/b"))
	},
	"calls end with their context": func(t *testing.T, s Subject) {
		file := s.put(t, s.Dir+"/file", RandomBytes(5, mib))
		ctx, cancel := context.WithCancel(t.Context())
		r, err := s.ReadRange(ctx, file, 0, file.Size)
		check.OK(t, err)
		defer r.Close()
		w, err := s.Create(ctx, s.Dir+"/new", 0o644)
		check.OK(t, err)
		_, err = w.Write(make([]byte, 200*kib))
		check.OK(t, err)
		cancel()
		_, err = io.ReadAll(r)
		WantError(t, err, context.Canceled)
		WantError(t, w.Close(), context.Canceled)
		_, err = s.Stat(ctx, file.Path)
		WantError(t, err, context.Canceled)
		WantError(t, s.CheckRead(ctx, file), context.Canceled)
	},
}

func wantChanged(t *testing.T, fsys remote.ReadWriter, file remote.Info) {
	t.Helper()
	WantError(t, fsys.Verify(t.Context(), file), remote.ErrChanged, file.Path)
	_, err := ReadRange(t, fsys, file, 0, file.Size)
	WantError(t, err, remote.ErrChanged, file.Path)
	WantError(t, fsys.CheckRead(t.Context(), file), remote.ErrChanged, file.Path)
}

// Run holds a backend to what remote.Reader and remote.Writer promise.
func Run(t *testing.T, newSubject func(*testing.T) Subject) {
	for name, test := range contract {
		t.Run(name, func(t *testing.T) { test(t, newSubject(t)) })
	}
}

// CheckInheritedACLIsDropped needs a directory whose default ACL lets the stranger read.
func CheckInheritedACLIsDropped(t *testing.T, s Subject, stranger remote.ReadWriter) {
	w, err := s.Create(t.Context(), s.Dir+"/file", 0o640)
	check.OK(t, err)
	check.OK(t, w.Close())
	file := Stat(t, s, s.Dir+"/file")
	if !file.HasACL || file.Mode != 0o640 {
		t.Errorf("got %+v", file)
	}
	check.OK(t, stranger.CheckRead(t.Context(), file))
	check.OK(t, s.SetAccess(t.Context(), file.Path, 0o640, "", ""))
	if file = Stat(t, s, file.Path); file.HasACL || file.Mode != 0o640 {
		t.Errorf("got %+v", file)
	}
	WantError(t, stranger.CheckRead(t.Context(), file), fs.ErrPermission)
}

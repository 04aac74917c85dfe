// Package prepare makes a file ready for lazy use, with its owner's own login and without a cache: it
// uploads the file, checks an archive, and publishes its index.
package prepare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// Prepared describes a file that has been made ready.
type Prepared struct {
	URL       string `json:"url"`
	Timestamp int64  `json:"timestamp"`
	Size      int64  `json:"size"`
	// Replication is that of a file that was pushed, where its file system has replicas.
	Replication int `json:"replication,omitempty"`
	// Entries and UnpackedBytes are 0 for a file that is no archive.
	Entries       int   `json:"entries"`
	UnpackedBytes int64 `json:"unpacked_bytes"`
	// IndexURL is empty where none is needed. UpToDate says that the index was there already.
	IndexURL string   `json:"index_url,omitempty"`
	UpToDate bool     `json:"up_to_date,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Pack is set where a start pack was recorded.
	Pack *resource.Pack `json:"pack,omitempty"`
}

// Preparer works with one identity's rights.
type Preparer struct {
	Limits   archive.Limits
	files    remote.Files
	trust    sidecar.Trust
	progress remote.Progress
	keepOld  time.Duration
}

// New reads the keys that a node would apply. progress may be nil.
func New(conf *hadoopconf.Config, files remote.Files, progress remote.Progress) (*Preparer, error) {
	if progress == nil {
		progress = func(string, int64) func(int) { return func(int) {} }
	}
	keys := conf.Reader()
	p := &Preparer{
		Limits:   archive.ReadLimits(keys),
		files:    files,
		trust:    sidecar.Trust{ServiceUsers: conf.Strings(account.ServiceUsersKey)},
		progress: progress,
		keepOld:  keys.Duration(keepOldKey, 24*time.Hour, time.Second),
	}
	return p, keys.Err()
}

// open finds a file that can be read. As under YARN, the name in its URL decides its format.
func (p *Preparer) open(ctx context.Context, location string) (a sidecar.Archive, err error) {
	src, name, err := p.files.At(remote.Join(location))
	if err != nil {
		return a, err
	}
	file, err := src.Stat(ctx, name)
	if err != nil {
		return a, err
	}
	if file.Mode.IsDir() {
		return a, fmt.Errorf("%s is a directory, and a file is needed", src.URL(name))
	}
	if src, file, err = src.Behind(file); err != nil { // its index lies beside the real file
		return a, err
	}
	return sidecar.Archive{FS: src, File: file, Format: archive.FormatOf(path.Base(name))}, src.CheckRead(ctx, file)
}

// Index checks an archive, and publishes its index if it needs one and has none that is good.
func (p *Preparer) Index(ctx context.Context, location string) (*Prepared, error) {
	a, err := p.open(ctx, location)
	if err != nil {
		return nil, err
	}
	if a.Format == archive.Plain {
		return nil, fmt.Errorf("%s is not an archive: its name ends in none of %s", location, archive.Suffixes())
	}
	if a.Format.NeedsPass() {
		if ix, _ := p.trust.LoadIndex(ctx, a, p.Limits); ix != nil {
			done := describe(location, a, ix)
			done.UpToDate = true
			return done, nil
		}
	}
	ix, err := p.index(ctx, a, a)
	return describe(location, a, ix), err
}

// IndexCopy is Index for an archive that has just been uploaded. It reads the bytes from original.
func (p *Preparer) IndexCopy(ctx context.Context, original remote.File, location string) error {
	target, err := p.open(ctx, location)
	if err != nil || target.Format == archive.Plain {
		return err
	}
	src, _, err := p.files.At(original.URL)
	if err == nil {
		_, err = p.index(ctx, sidecar.Archive{FS: src, File: original.Info, Format: target.Format}, target)
	}
	return err
}

// LacksIndex reports whether the archive called name needs an index, and has none among its siblings.
func LacksIndex(name string, siblings map[string]remote.File) bool {
	_, found := siblings[sidecar.Index.Path(name)]
	return !found && archive.FormatOf(name).NeedsPass()
}

// index reads from, and publishes the index for target, which has the same bytes.
func (p *Preparer) index(ctx context.Context, from, target sidecar.Archive) (*archive.Index, error) {
	encoded, err := scratchFile()
	if err != nil {
		return nil, err
	}
	defer encoded.Close()
	ix, err := p.makeIndex(ctx, from, target.File, encoded)
	if err != nil {
		return nil, err
	}
	return ix, p.publish(ctx, target, encoded)
}

func scratchFile() (*os.File, error) {
	f, err := os.CreateTemp("", "yarnfs-index-")
	if err == nil {
		_ = os.Remove(f.Name())
	}
	return f, err
}

func (p *Preparer) makeIndex(ctx context.Context, from sidecar.Archive, target remote.Info, encoded io.Writer) (*archive.Index, error) {
	if from.Format.NeedsPass() {
		from.FS = from.FS.Counted(p.progress("index", from.File.Size))
	}
	ix, err := from.MakeIndex(ctx, target, archive.Options{Limits: p.Limits, Encoded: encoded})
	return ix, remote.OpError("index", from.FS.URL(from.File.Path), err)
}

func (p *Preparer) publish(ctx context.Context, a sidecar.Archive, encoded *os.File) error {
	if !a.Format.NeedsPass() {
		return nil
	}
	_, err := encoded.Seek(0, io.SeekStart)
	if err == nil {
		err = p.trust.Publish(ctx, a.FS, a.File, sidecar.Index, encoded, nil)
	}
	return remote.OpError("publish the index of", a.FS.URL(a.File.Path), err)
}

func describe(location string, a sidecar.Archive, ix *archive.Index) *Prepared {
	done := &Prepared{URL: remote.Join(location), Timestamp: a.File.ModTime.UnixMilli(), Size: a.File.Size}
	if ix != nil {
		done.Entries, done.UnpackedBytes, done.Warnings = ix.Len()-1, ix.Size(), ix.Warnings()
	}
	if a.Format.NeedsPass() {
		done.IndexURL = a.FS.URL(sidecar.Index.Path(a.File.Path))
	}
	return done
}

// Push uploads a file, with its index where it needs one. A target that is a directory, or ends in
// a slash, gets the file under its own name. A damaged archive replaces nothing, and a file that is
// replaced stays readable for the jobs that have it.
func (p *Preparer) Push(ctx context.Context, local, target string) (*Prepared, error) {
	from, err := p.open(ctx, local)
	if err != nil {
		return nil, err
	}
	found, err := p.files.Stat(ctx, remote.Join(target))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if found.Mode.IsDir() || strings.HasSuffix(target, "/") {
		_, name, _ := p.files.At(local) // it has been opened
		target = remote.Join(target, path.Base(name))
	}
	return p.upload(ctx, from, target)
}

func (p *Preparer) upload(ctx context.Context, from sidecar.Archive, target string) (*Prepared, error) {
	dst, name, err := p.files.Follow(ctx, remote.Join(target))
	if err == nil {
		err = dst.MkdirAll(ctx, path.Dir(name), 0o755)
	}
	if err != nil {
		return nil, err
	}
	body, err := from.FS.Counted(p.progress("upload", from.File.Size)).ReadRange(ctx, from.File, 0, from.File.Size)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	from.Format = archive.FormatOf(path.Base(name))
	var ix *archive.Index
	var uploaded remote.Info
	var encoded *os.File
	defer func() { _ = encoded.Close() }() // it may be nil
	examine := func(temp string) (err error) {
		if uploaded, err = dst.Stat(ctx, temp); err != nil || from.Format == archive.Plain {
			return errors.Join(err, from.FS.Verify(ctx, from.File))
		}
		if encoded, err = scratchFile(); err == nil {
			ix, err = p.makeIndex(ctx, from, uploaded, encoded)
		}
		return err
	}
	old := &handover{dst: dst, name: name, keep: p.keepOld}
	err = dst.Replace(ctx, name, from.File.Mode.Perm()&0o755, body, func(temp string) error {
		if err := examine(temp); err != nil {
			return err
		}
		return old.setAside(ctx, uploaded)
	})
	if err != nil {
		return nil, errors.Join(err, old.undo(ctx))
	}
	stored := sidecar.Archive{FS: dst, Format: from.Format}
	if stored.File, err = dst.Stat(ctx, name); err != nil {
		return nil, err
	}
	warnings := old.finish(ctx, stored.File)
	done := describe(target, stored, ix)
	if stored.Format.NeedsPass() && stored.File.Version() != uploaded.Version() { // a rename changes a local file's ctime
		done, err = p.Index(ctx, target)
	} else {
		err = p.publish(ctx, stored, encoded)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is uploaded, but its index is not: %w", target, err)
	}
	// This comes last, or it might take the room in a quota that the index needs.
	if done.Replication, err = dst.Replicate(ctx, name); err != nil {
		return nil, err
	}
	done.Warnings = append(done.Warnings, warnings...)
	return done, nil
}

// Package prepare makes a file ready for lazy use, with its owner's own login and without a cache: it
// uploads the file, checks an archive, and publishes its index.
package prepare

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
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
	Limits archive.Limits
	// Warn, if set, is given the warnings of IndexCopy.
	Warn func(warning string)

	files    remote.Files
	trust    sidecar.Trust
	progress remote.Progress
	keepOld  time.Duration
	// byPath says that the NameNode has an authoriser that goes by paths.
	byPath bool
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
		byPath:   sidecar.AuthorisedByPath(conf),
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

// PolicyWarning tells what a policy on an archive's path leaves open, where the cluster has such policies.
func (p *Preparer) PolicyWarning(location string) []string {
	if !p.byPath || remote.IsLocal(location) {
		return nil
	}
	return []string{"HDFS authorises by path here (" + sidecar.AuthoriserKey + "). A policy that names a single file does not cover " +
		"its index and start pack (.NAME.yarnfs-*) or its old versions (.yarnfs-old-*/), which show its content"}
}

// IndexCopy is Index for an archive that has just been uploaded. It reads the bytes from original.
func (p *Preparer) IndexCopy(ctx context.Context, original remote.File, location string) error {
	target, err := p.open(ctx, location)
	if err != nil || target.Format == archive.Plain {
		return err
	}
	src, _, err := p.files.At(original.URL)
	if err != nil {
		return err
	}
	ix, err := p.index(ctx, sidecar.Archive{FS: src, File: original.Info, Format: target.Format}, target)
	if err == nil && p.Warn != nil {
		for _, w := range warningsOf(ix) {
			p.Warn(original.URL + ": " + w)
		}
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
	done := &Prepared{}
	done.locate(location, a)
	if ix != nil {
		done.count(ix)
	}
	return done
}

func (done *Prepared) locate(location string, a sidecar.Archive) {
	done.URL, done.Timestamp, done.Size = remote.Join(location), a.File.ModTime.UnixMilli(), a.File.Size
	if a.Format.NeedsPass() {
		done.IndexURL = a.FS.URL(sidecar.Index.Path(a.File.Path))
	}
}

func (done *Prepared) count(ix *archive.Index) {
	done.Entries, done.UnpackedBytes, done.Warnings = ix.Len()-1, ix.Size(), warningsOf(ix)
}

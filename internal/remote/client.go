package remote

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

const (
	uploadBuffer   = 1 << 20
	cleanupTimeout = 10 * time.Second
)

// Client has the Backend of each scheme.
type Client map[scheme.Scheme]Backend

// FS is one file system, as one identity sees it.
type FS struct {
	Reader
	Writer
	Scheme scheme.Scheme
	host   string
}

// Open returns the file system that u lies on. It is cheap, does no I/O and needs no closing.
func (c Client) Open(u *url.URL, who Identity) (FS, error) {
	kind, err := scheme.Find(u.Scheme)
	if err != nil {
		return FS{}, fmt.Errorf("%s: %w", u.Redacted(), err)
	}
	return openOn(c[kind], kind, u, who)
}

func openOn(backend Backend, kind scheme.Scheme, u *url.URL, who Identity) (FS, error) {
	opened, err := backend.Open(u, who)
	return FS{opened, opened, kind, u.Host}, err
}

// URL returns the URL of a path on this file system.
func (f FS) URL(path string) string {
	return (&url.URL{Scheme: f.Scheme.Name, Host: f.host, Path: path}).String()
}

// ReadAt fills p from this version of a file, or fails.
func (f FS) ReadAt(ctx context.Context, file Info, p []byte, offset int64) error {
	body, err := f.ReadRange(ctx, file, offset, int64(len(p)))
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.ReadFull(body, p)
	return err
}

// Write makes a file with exactly these permissions, and with what content writes. It gives
// fs.ErrExist if the name is taken. After any other failure it removes the file.
func (f FS) Write(ctx context.Context, name string, perm fs.FileMode, content func(io.Writer) error) error {
	file, err := f.Create(ctx, name, perm)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, uploadBuffer)
	err = content(w)
	if err == nil {
		err = w.Flush()
	}
	err = cmp.Or(err, file.Close())
	if err != nil {
		f.Discard(ctx, name)
	}
	return err
}

// UploadPath returns a fresh, hidden name beside target, for what is to take its place.
func UploadPath(target string) string { return path.Join(path.Dir(target), uploadPrefix+rand.Text()) }

// Replace writes content under a temporary name, lets check examine that file, and then renames it
// to target. So readers see the old file or the whole new one.
func (f FS) Replace(ctx context.Context, target string, perm fs.FileMode, content io.Reader, check func(temp string) error) error {
	temp := UploadPath(target)
	err := f.Write(ctx, temp, perm, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
	if err != nil {
		return err
	}
	err = check(temp)
	if err == nil {
		err = f.Rename(ctx, temp, target)
	}
	if err != nil {
		f.Discard(ctx, temp)
	}
	return err
}

// Discard tries briefly to delete a leftover, even after ctx has ended.
func (f FS) Discard(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = f.RemoveAll(ctx, name)
}

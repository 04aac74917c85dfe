package keeper

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/yarnfs/yarnfs/internal/unixsock"
)

// controlSocket is held by the keeper, so that clients queue while one server replaces another. It
// gets its name only when the mount is ready.
type controlSocket struct {
	file       *os.File
	path, temp string
	info       os.FileInfo
}

func listen(path string) (*controlSocket, error) {
	if err := clearStaleSocket(path); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	s := &controlSocket{path: path, temp: filepath.Join(filepath.Dir(path), fmt.Sprintf(".yarnfs-%d.sock", os.Getpid()))}
	_ = os.Remove(s.temp)
	var err error
	if s.file, err = unixsock.Listen(s.temp); err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	// Anyone may ask a root mount, which knows from the kernel who it is. Another serves one user.
	mode := fs.FileMode(0o600)
	if os.Geteuid() == 0 {
		mode = 0o666
	}
	if err = os.Chmod(s.temp, mode); err == nil {
		s.info, err = os.Lstat(s.temp)
	}
	return s, err
}

// publishedSocket is for one that another keeper has made. It has no info if nothing is at the path.
func publishedSocket(file *os.File, path string) *controlSocket {
	s := &controlSocket{file: file, path: path}
	if info, err := os.Lstat(path); err == nil {
		s.info = info
	}
	return s
}

func clearStaleSocket(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; give another --socket", path)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second) // its queue may be full
	defer cancel()
	conn, err := unixsock.Dial(ctx, path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	} else if err == nil {
		_ = conn.Close()
	}
	return errors.Join(fmt.Errorf("another mount is listening on %s; send that one SIGHUP to reload it, or give another --socket", path), err)
}

func (s *controlSocket) publish() error {
	s.removeOffer() // of a stand-in that was killed with its server
	return os.Rename(s.temp, s.path)
}

func (s *controlSocket) removeOffer() {
	if s.path != "" {
		_ = os.Remove(s.path + adoptionSuffix)
	}
}

func (s *controlSocket) remove() {
	if s.temp == "" {
		s.removeOffer()
	}
	for _, name := range []string{s.temp, s.path} {
		if now, err := os.Lstat(name); err == nil && os.SameFile(now, s.info) {
			_ = os.Remove(name)
		}
	}
	_ = s.file.Close()
}

package logs

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/workdir"
)

// trashPrefix starts the name of an application's folder while it is being deleted.
const trashPrefix = ".yarnfs-deleted-"

var errFoundLate = errors.New("more logs were found during the upload, on a disk that had hung")

// removeUploaded keeps all the logs if the application has more containers than were uploaded.
func (s *Store) removeUploaded(app *application, uploaded int) error {
	s.mu.Lock()
	if app.ended && len(app.containers) > uploaded {
		s.mu.Unlock()
		return errFoundLate
	}
	dirs := s.forget(app)
	s.mu.Unlock()
	s.removeFolders(dirs)
	return nil
}

func (s *Store) removeExpired(app *application) {
	s.mu.Lock()
	dirs := s.forget(app)
	s.mu.Unlock()
	s.removeFolders(dirs)
}

// forget returns the folders to delete, which are none if the application has come back. It needs mu.
func (s *Store) forget(app *application) (dirs []string) {
	if s.apps[app.id] != app || !app.ended {
		return nil
	}
	delete(s.apps, app.id)
	for _, c := range app.containers {
		delete(s.containers, c.ID)
	}
	return app.dirs
}

func (s *Store) removeFolders(dirs []string) {
	for _, dir := range dirs {
		trash := filepath.Join(filepath.Dir(dir), trashPrefix+rand.Text())
		s.nowOrLater(func() error { return s.removeFolder(dir, trash) })
	}
}

// removeFolder renames first, since the deletion may end late, when the application has come back.
// It fails only if the disk hangs.
func (s *Store) removeFolder(dir, trash string) error {
	err := s.gateOf(dir).Do(func() error {
		if os.Rename(dir, trash) != nil { // as on a full disk
			return workdir.Remove(dir)
		}
		return nil
	})
	if s.warnUnlessHung(dir, err) != nil {
		return err
	}
	s.nowOrLater(func() error { return s.removeTrash(trash) })
	return nil
}

// removeTrash fails only if the disk hangs.
func (s *Store) removeTrash(trash string) error {
	err := s.gateOf(trash).DoLong(func() error { return workdir.Remove(trash) })
	return s.warnUnlessHung(trash, err)
}

// warnUnlessHung returns only the error that is worth another try.
func (s *Store) warnUnlessHung(dir string, err error) error {
	if err == nil || errors.Is(err, diskhealth.ErrHung) {
		return err
	}
	s.opts.Log.Warn("logs were not deleted", "dir", dir, "error", err)
	return nil
}

func isTrash(dir string) bool { return strings.HasPrefix(filepath.Base(dir), trashPrefix) }

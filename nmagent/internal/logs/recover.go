package logs

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// leftFolder is an application's folder, as an earlier agent has left it.
type leftFolder struct {
	dir        string
	lines      []journalLine
	finishedAt time.Time // zero unless its logs were left to expire
}

// Recover takes over the logs that an earlier agent has left in the log dirs, and leaves other folders
// alone. running has the containers that may still write. A dir that hangs is read once it answers.
func (s *Store) Recover(running map[api.ContainerID]bool) {
	s.mu.Lock()
	s.unread, s.inherited = len(s.opts.Dirs), maps.Clone(running)
	s.mu.Unlock()
	var tried sync.WaitGroup
	for _, logDir := range s.opts.Dirs {
		tried.Go(func() { s.nowOrLater(func() error { return s.recoverDir(logDir) }) })
	}
	tried.Wait()
}

// recoverDir fails only if the dir hangs.
func (s *Store) recoverDir(logDir string) error {
	found, err := diskhealth.Ask(s.opts.Gate(logDir), func() ([]leftFolder, error) { return readLogDir(logDir), nil })
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, folder := range found {
		if isTrash(folder.dir) {
			s.later(func() error { return s.removeTrash(folder.dir) })
		} else {
			s.adopt(folder)
		}
	}
	s.unread--
	if s.unread == 0 {
		clear(s.endedEarly)
		clear(s.finishedEarly)
	}
	return nil
}

// adopt needs mu.
func (s *Store) adopt(folder leftFolder) {
	id := api.AppID(filepath.Base(folder.dir))
	inUse := s.apps[id] != nil && !s.apps[id].ended && s.apps[id].created
	for _, line := range folder.lines {
		c := s.containers[line.ID]
		if c == nil {
			c = s.add(folder.dir, line.Container)
			c.ended = !s.inherited[c.ID]
			c.announce()
		}
		if line.ExitCode != nil {
			c.how = api.NewEnd(*line.ExitCode, line.Reason)
		} else if how, ended := s.endedEarly[c.ID]; ended {
			s.noteEnd(c, how)
		}
	}
	if folder.finishedAt.IsZero() && s.finishedEarly[id] {
		folder.finishedAt = time.Now()
	}
	if app := s.apps[id]; app != nil && !inUse && !folder.finishedAt.IsZero() {
		app.ended = true
		s.expireAt(app, folder.finishedAt.Add(s.retain))
	}
}

func readLogDir(logDir string) (found []leftFolder) {
	entries, _ := os.ReadDir(logDir) // a bad disk is for the health check to report
	for _, entry := range entries {
		dir := filepath.Join(logDir, entry.Name())
		if _, err := api.ParseAppID(entry.Name()); err == nil && checkOwn(dir) == nil {
			found = append(found, readAppFolder(dir))
		} else if isTrash(dir) && checkOwn(dir) == nil {
			found = append(found, leftFolder{dir: dir})
		}
	}
	return found
}

func readAppFolder(dir string) leftFolder {
	folder := leftFolder{dir: dir}
	journal, _ := os.ReadFile(filepath.Join(dir, journalName)) // without one the folder is another's
	for line := range bytes.Lines(journal) {
		var c journalLine
		if json.Unmarshal(line, &c) != nil {
			continue // torn by a crash
		}
		if id, _ := c.ID.Owner(); string(id) == filepath.Base(dir) {
			folder.lines = append(folder.lines, c)
		}
	}
	if mark, err := os.Stat(filepath.Join(dir, finishedName)); err == nil && len(folder.lines) > 0 {
		folder.finishedAt = mark.ModTime()
	}
	return folder
}

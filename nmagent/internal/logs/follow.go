package logs

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// chunkSize is how much of one log is sent before the others have their turn.
	chunkSize = 128 << 10
	keepAlive = 15 * time.Second
	// gatherPause lets a job's many small writes go out as one chunk.
	gatherPause = 2 * time.Millisecond
	// unwatchedPause is for containers that the kernel has no watch left for, or whose disk hangs.
	unwatchedPause = 250 * time.Millisecond
)

// follower is one caller of the follow route. Store.mu guards due and queued.
type follower struct {
	wake   chan struct{}
	gone   chan struct{}
	due    []*container
	queued map[*container]bool

	sent   map[position]int64
	buffer []byte
}

type position struct {
	container api.ContainerID
	name      string
}

func (f *follower) enqueue(c *container) {
	if !f.queued[c] {
		f.queued[c], f.due = true, append(f.due, c)
	}
	background.Wake(f.wake)
}

// announce has each follower look at the container again. It needs Store.mu.
func (c *container) announce() {
	for f := range c.app.followers {
		f.enqueue(c)
	}
}

// watch asks for one event at the next write in a running container's folder. So output that nobody
// follows, or that comes faster than it is sent, costs the agent nothing.
func (s *Store) watch(c *container) (ended bool) {
	// The path is followed outside the lock, since that may wait for the disk.
	dir, err := diskhealth.Ask(c.gate, func() (*os.File, error) { return os.OpenFile(c.dir, unix.O_PATH, 0) })
	defer dir.Close() //nolint:staticcheck // closing nil is harmless
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.ended {
		return true
	}
	var watch int
	if err == nil {
		watch, err = unix.InotifyAddWatch(s.eventsFD, fmt.Sprint("/proc/self/fd/", dir.Fd()), unix.IN_MODIFY|unix.IN_MOVED_TO|unix.IN_ONESHOT)
	}
	if err == nil {
		c.watch, s.watches[watch] = watch, c
	} else {
		s.poll(c)
	}
	return false
}

// poll has the followers look at the container again soon. It needs mu.
func (s *Store) poll(c *container) {
	if c.polled {
		return
	}
	c.polled = true
	time.AfterFunc(unwatchedPause, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		c.polled = false
		c.announce()
	})
}

func (s *Store) readEvents() {
	buffer := make([]byte, 16<<10)
	for {
		n, err := s.events.Read(buffer)
		if err != nil {
			return
		}
		s.mu.Lock()
		for event := buffer[:n]; len(event) > 0; event = event[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(event[12:]):] {
			watch := int(int32(binary.NativeEndian.Uint32(event)))
			if overflow := watch < 0; overflow {
				for _, c := range s.watches {
					c.announce()
				}
			} else if c := s.watches[watch]; c != nil {
				delete(s.watches, watch)
				c.announce()
			}
		}
		s.mu.Unlock()
	}
}

// ServeFollow answers api.NodeClient.Follow. It errs only before it has sent anything.
func (s *Store) ServeFollow(w http.ResponseWriter, r *http.Request, id api.AppID) error {
	var request api.FollowRequest
	if err := httpd.Decode(w, r, &request); err != nil {
		return err
	}
	f := &follower{
		wake: make(chan struct{}, 1), gone: make(chan struct{}), queued: map[*container]bool{},
		sent: map[position]int64{}, buffer: make([]byte, chunkSize),
	}
	for _, file := range request.From {
		if file.Size < 0 {
			return api.Errorf(api.BadRequest, "the size of %.100q is negative", file.Name)
		}
		f.sent[position{file.Container, file.Name}] = file.Size
	}
	s.mu.Lock()
	app := s.apps[id]
	if app == nil {
		s.mu.Unlock()
		return noLogs(id)
	}
	app.followers[f] = true
	for _, c := range app.containers {
		f.enqueue(c)
	}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(app.followers, f)
		close(f.gone)
	}()
	w.Header().Set("Content-Type", "application/x-ndjson")
	if err := s.stream(w, r, app, f); err != nil {
		// A stream without its last chunk tells the caller to come again.
		s.opts.Log.Debug("following ended early", "app", id, "cause", err)
	}
	return nil
}

func (s *Store) stream(w http.ResponseWriter, r *http.Request, app *application, f *follower) error {
	out, control := json.NewEncoder(w), http.NewResponseController(w)
	for {
		s.mu.Lock()
		due, ended, deleted := f.due, app.ended, s.apps[app.id] != app
		f.due = nil
		clear(f.queued)
		s.mu.Unlock()
		switch {
		case deleted:
			return noLogs(app.id)
		case ended && len(due) == 0:
			return out.Encode(api.LogChunk{Last: true})
		}
		backlog := false
		for _, c := range due {
			more, err := f.send(out, c, s.watch(c))
			if errors.Is(err, diskhealth.ErrHung) {
				s.mu.Lock()
				s.poll(c)
				s.mu.Unlock()
			} else if err != nil {
				return err
			}
			if more {
				backlog = true
				s.mu.Lock()
				f.enqueue(c)
				s.mu.Unlock()
			}
		}
		if err := control.Flush(); err != nil {
			return err
		}
		if backlog || ended {
			continue
		}
		time.Sleep(gatherPause)
		select {
		case <-f.wake:
		case <-time.After(keepAlive):
			if err := out.Encode(api.LogChunk{}); err != nil {
				return err
			}
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
}

// send passes on the next chunk of each stream, and reports whether there is more already.
func (f *follower) send(out *json.Encoder, c *container, ended bool) (more bool, err error) {
	for _, name := range streams {
		at := position{c.ID, name}
		offset := f.sent[at]
		size, err := diskhealth.Ask(c.gate, func() (int64, error) { return c.size(name) })
		if errors.Is(err, diskhealth.ErrHung) {
			return false, err
		}
		if err != nil || size == offset && (!ended || size == 0) {
			continue
		}
		if size < offset {
			offset = 0 // as after `echo > /dev/stderr`, which truncates
		}
		file, err := c.open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return false, err
		}
		n, err := file.ReadAt(f.buffer, offset)
		_ = file.Close()
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		f.sent[at], more = offset+int64(n), more || n == chunkSize
		if err := out.Encode(api.LogChunk{LogFile: c.describe(name, f.sent[at]), Data: f.buffer[:n], Last: ended && n < chunkSize}); err != nil {
			return false, err
		}
	}
	return more, nil
}

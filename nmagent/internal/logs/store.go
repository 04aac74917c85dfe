// Package logs keeps the applications' logs on one node: it makes their folders, serves them, and
// aggregates or deletes them after the application's end.
//
// An application's folder is the agent's. Each container's folder in it is its user's, so nothing
// in there is trusted.
//
// # On disk, version 1
//
// A container's logs are the regular files at the top of <log-dir>/<application>/<container>/ that belong to
// its user. Beside the containers' folders, .containers-v1 has a line of JSON for each, from which a restarted
// agent knows them. A second line adds exit_code, and perhaps reason, when the container ends. Release bb5cd59
// wrote no such second line. The format's version is in the file's name, so the file of a newer one is not
// read. internal/cluster/applog describes the aggregated logs.
//
// A follower goes by offsets. So a log that a job truncates, as with `echo > /dev/stderr`, loses what had not
// been sent.
package logs

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/applog"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// journalName, in an application's folder, has a journalLine for each container there, and one for
	// its end. Its name carries the format's version.
	journalName = ".containers-v1"
	// finishedName is made when the logs are left to expire.
	finishedName    = ".finished"
	parallelUploads = 4
)

// streams are the logs that a container's output goes to.
var streams = [...]string{"stdout", "stderr"}

// Options are what a Store needs.
type Options struct {
	Conf  *hadoopconf.Config
	Files remote.Client
	// Dirs are the log dirs, and Node is this node's id.
	Dirs []string
	Node string
	// Gate guards a log dir.
	Gate func(dir string) *diskhealth.Gate
	Log  *slog.Logger
}

// Container says whose logs are in a folder.
type Container struct {
	ID        api.ContainerID `json:"id"`
	RequestID int64           `json:"request_id"`
	Master    bool            `json:"master,omitempty"`
	// User is the application's. UID and GID are the process's.
	User string `json:"user"`
	UID  uint32 `json:"uid"`
	GID  uint32 `json:"gid"`
}

// Store is safe for concurrent use.
type Store struct {
	opts        Options
	aggregation applog.Config
	retain      time.Duration
	uploads     *semaphore.Weighted
	events      *os.File // inotify
	eventsFD    int
	watching    sync.WaitGroup
	chores      *background.Group
	opened      time.Time

	mu         sync.Mutex // guards these maps, and what changes in their values; never held across I/O
	apps       map[api.AppID]*application
	containers map[api.ContainerID]*container
	watches    map[int]*container
	// unread counts the log dirs that Recover has still to read. For their sake inherited has the last
	// agent's containers that still run, and endedEarly and finishedEarly the containers and the applications
	// that have ended meanwhile.
	unread        int
	inherited     map[api.ContainerID]bool
	endedEarly    map[api.ContainerID]api.End
	finishedEarly map[api.AppID]bool
}

type application struct {
	id         api.AppID
	user       string
	dirs       []string
	containers []*container
	followers  map[*follower]bool
	// created says that this agent has made a folder for it.
	created bool
	ended   bool
	expiry  *time.Timer
}

type container struct {
	Container
	app   *application
	dir   string
	gate  *diskhealth.Gate
	ended bool
	how   api.End // zero until it is known
	watch int
	// polled means that a timer stands in for the watch.
	polled bool
}

// Open returns a Store that knows no logs until Recover.
func Open(opts Options) (*Store, error) {
	aggregation, err := applog.ReadConfig(opts.Conf)
	keys := opts.Conf.Reader()
	retain := time.Duration(keys.ClampedInt("yarn.nodemanager.log.retain-seconds", 10800, 0, 1<<32)) * time.Second
	if err := cmp.Or(err, keys.Err()); err != nil {
		return nil, err
	}
	s := &Store{
		opts: opts, aggregation: aggregation, retain: retain, uploads: semaphore.NewWeighted(parallelUploads),
		apps: map[api.AppID]*application{}, containers: map[api.ContainerID]*container{}, watches: map[int]*container{},
		endedEarly: map[api.ContainerID]api.End{}, finishedEarly: map[api.AppID]bool{},
		chores: background.NewGroup(), opened: time.Now(),
	}
	if s.eventsFD, err = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err != nil {
		return nil, fmt.Errorf("cannot watch logs (see fs.inotify.max_user_instances): %w", err)
	}
	s.events = os.NewFile(uintptr(s.eventsFD), "inotify")
	s.watching.Go(s.readEvents)
	return s, nil
}

// Close leaves the logs for the next Store.
func (s *Store) Close() error {
	s.chores.Stop(nil)
	s.mu.Lock()
	for _, app := range s.apps {
		if app.expiry != nil {
			app.expiry.Stop()
		}
	}
	s.eventsFD = -1
	s.mu.Unlock()
	defer s.watching.Wait()
	return s.events.Close()
}

// later does a chore in the background, as soon as its disk answers.
func (s *Store) later(chore func() error) {
	s.chores.Go(func() { _ = diskhealth.Insist(s.chores.Context(), chore) }) // or the next agent does it
}

// nowOrLater is for a chore that fails only if its disk hangs.
func (s *Store) nowOrLater(chore func() error) {
	if chore() != nil {
		s.later(chore)
	}
}

// gateOf is for an application's folder.
func (s *Store) gateOf(appDir string) *diskhealth.Gate { return s.opts.Gate(filepath.Dir(appDir)) }

// add needs mu.
func (s *Store) add(appDir string, c Container) *container {
	id, _ := c.ID.Owner()
	app := s.apps[id]
	if app == nil {
		app = &application{id: id, user: c.User, followers: map[*follower]bool{}}
		s.apps[id] = app
	}
	if !slices.Contains(app.dirs, appDir) {
		app.dirs = append(app.dirs, appDir)
	}
	if s.containers[c.ID] == nil {
		s.containers[c.ID] = &container{Container: c, app: app, dir: filepath.Join(appDir, string(c.ID)), gate: s.gateOf(appDir)}
		app.containers = append(app.containers, s.containers[c.ID])
	}
	return s.containers[c.ID]
}

// Create makes a container's folder in logDir, with an empty stdout and stderr. A repeat gives the
// first folder.
func (s *Store) Create(logDir string, c Container) (string, error) {
	if _, err := api.ParseContainerID(string(c.ID)); err != nil {
		return "", err
	}
	s.mu.Lock()
	known := s.containers[c.ID]
	s.mu.Unlock()
	id, _ := c.ID.Owner()
	appDir := filepath.Join(logDir, string(id))
	if known != nil {
		appDir = filepath.Dir(known.dir)
	}
	if err := s.gateOf(appDir).Do(func() error { return makeFolders(appDir, c) }); err != nil {
		return "", fmt.Errorf("make the log folder of %s: %w", c.ID, err)
	}
	dir, marked := s.begin(appDir, c)
	for _, folder := range marked {
		_ = s.gateOf(folder).Do(func() error { return os.Remove(filepath.Join(folder, finishedName)) }) // it may be missing
	}
	return dir, nil
}

// begin notes a container that is about to write. It returns its folder, and those of its application
// that are marked as finished and no longer are.
func (s *Store) begin(appDir string, c Container) (dir string, marked []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	added := s.add(appDir, c)
	app := added.app
	if app.expiry != nil { // a node that was lost has come back to a running application
		app.expiry.Stop()
		app.expiry = nil
		marked = slices.Clone(app.dirs)
	}
	added.ended, app.ended, app.created = false, false, true
	added.announce()
	return added.dir, marked
}

// Ended says that a container writes no more, and how it has ended. It may be repeated.
func (s *Store) Ended(id api.ContainerID, how api.End) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.inherited, id)
	if c := s.containers[id]; c != nil {
		s.noteEnd(c, how)
		s.end(c)
	} else if s.unread > 0 {
		s.endedEarly[id] = how
	}
}

// end needs mu.
func (s *Store) end(c *container) {
	if c.ended {
		return
	}
	c.ended = true
	if s.watches[c.watch] == c {
		delete(s.watches, c.watch)
		_, _ = unix.InotifyRmWatch(s.eventsFD, uint32(c.watch)) // it may just have fired
	}
	c.announce()
}

// Owner gives the user of an application, or "" if it has no logs here.
func (s *Store) Owner(id api.AppID) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if app := s.apps[id]; app != nil {
		return app.user
	}
	return ""
}

// Unfinished gives the applications that still await Finish, with their users.
func (s *Store) Unfinished() map[api.AppID]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	users := map[api.AppID]string{}
	for id, app := range s.apps {
		if app.expiry == nil {
			users[id] = app.user
		}
	}
	return users
}

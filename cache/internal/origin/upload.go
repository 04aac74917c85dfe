package origin

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// upload is the publishing of a sidecar, behind a job.
type upload struct {
	user string // whose rights it uses
	done chan struct{}
}

// MayPublish reports whether other nodes would use a sidecar that who publishes.
// A node publishes nothing beside a local file. There, only `yarnfs push` and `yarnfs index` do.
func (o *Origin) MayPublish(who remote.Identity) bool {
	return !remote.IsLocal(o.spec.SourceURL()) && o.env.Trust.MayPublish(who, o.spec.Source)
}

// Publisher returns a lessee who MayPublish.
func (o *Origin) Publisher() (remote.Identity, bool) {
	return o.env.Leases.FindLessee(o.spec.ID, o.MayPublish)
}

// Upload runs publish in the background, with who's rights, and logs its failure. No job depends on it.
func (o *Origin) Upload(kind sidecar.Kind, who remote.Identity, publish func(remote.FS) error) {
	done := make(chan struct{})
	started := o.env.Work.Go(func() {
		defer close(done)
		src, err := o.Open(who)
		if err == nil {
			err = publish(src)
		}
		if err != nil {
			o.env.Log.Log(context.Background(), LevelOf(err), "the "+kind.String()+" was not published", "url", o.spec.URL, "error", err)
		}
	})
	if started {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.uploads == nil {
			o.uploads = map[sidecar.Kind]upload{}
		}
		o.uploads[kind] = upload{who.User, done}
	}
}

// AwaitUpload waits for the upload of a sidecar, if that uses this user's rights. The empty user is any.
func (o *Origin) AwaitUpload(ctx context.Context, kind sidecar.Kind, user string) {
	o.mu.Lock()
	u, found := o.uploads[kind]
	o.mu.Unlock()
	if found && (user == "" || user == u.user) {
		_ = background.Wait(ctx, u.done)
	}
}

// LevelOf spares a warning where work behind a job finds its source deleted. That is usual: jobs remove
// their staging folders as they end, and their leases last a little longer.
func LevelOf(err error) slog.Level {
	if errors.Is(err, fs.ErrNotExist) {
		return slog.LevelDebug
	}
	return slog.LevelWarn
}

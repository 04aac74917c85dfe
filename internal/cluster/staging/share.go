package staging

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const maxSeen = 10_000

// Share is for a node that has localized a container's resources. It claims those that come from the
// shared cache, and copies in the PUBLIC files that ask for it, reading with who's rights.
func (s *Service) Share(ctx context.Context, app api.AppID, who remote.Identity, resources []api.LocalResource) {
	if s.shared == "" {
		return
	}
	shared := sharedArea(s.own, s.shared)
	for _, res := range resources {
		var err error
		switch {
		case strings.HasPrefix(res.URL, s.shared+"/"):
			if entry := path.Base(path.Dir(res.URL)); entryName.MatchString(entry) && s.firstTime(app, res) {
				err = shared.claim(ctx, entry[:sumLength], app)
			}
		case res.ShouldBeUploaded && res.Visibility == resource.Public && s.firstTime(app, res):
			err = s.upload(ctx, shared, s.own.As(who), res.Resource)
		}
		if err != nil && ctx.Err() == nil {
			s.log.Warn("the shared cache was not updated", "app", app, "url", res.URL, "error", err)
		}
	}
}

func (s *Service) firstTime(app api.AppID, res api.LocalResource) bool {
	seen, _ := s.seen.ContainsOrAdd(fmt.Sprint(app, " ", res.URL, " ", res.Timestamp), struct{}{})
	return !seen
}

// upload names the entry by the bytes that it has copied itself, and makes its own index of them.
func (s *Service) upload(ctx context.Context, shared area, user remote.Files, res resource.Resource) (err error) {
	if err := s.uploading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.uploading.Release(1)
	u, err := res.Location()
	if err != nil {
		return err
	}
	file, err := publicFile(ctx, user, u.String(), res.Timestamp)
	if err != nil {
		return err
	}
	if err := s.prepareShared(ctx); err != nil {
		return err
	}
	// Of all the nodes that start this job, only the one that makes this mark reads the whole file.
	mark := remote.Join(shared.url, scratchDir, fmt.Sprintf("%x", sha256.Sum256([]byte(file.URL+" "+file.Version()))))
	if _, err := s.own.MakeDir(ctx, remote.Join(mark, ".."), 0o700); err != nil {
		return err
	}
	if err := s.own.Touch(ctx, mark, 0o600); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			s.own.Discard(ctx, mark)
		}
	}()
	return shared.add(ctx, func(dir string) (sum string, err error) {
		target := remote.Join(dir, path.Base(u.Path))
		err = s.own.Write(ctx, target, shared.fileMode, func(w io.Writer) error {
			sum, err = copyAndSum(ctx, user, w, file)
			return err
		})
		if err == nil {
			err = s.own.Replicate(ctx, target)
		}
		if err != nil || res.Type == resource.File {
			return sum, err
		}
		stored, err := s.own.Stat(ctx, target)
		if err != nil {
			return sum, err
		}
		return sum, s.preparer.IndexCopy(ctx, stored, target)
	})
}

// publicFile applies YARN's rule for PUBLIC to the very version that will be copied.
func publicFile(ctx context.Context, user remote.Files, location string, timestamp int64) (remote.File, error) {
	file, err := user.Stat(ctx, location)
	switch {
	case err != nil:
		return file, err
	case file.Mode.IsDir():
		return file, errors.New("it is a directory, and only files are shared")
	case timestamp != 0 && timestamp != file.ModTime.UnixMilli():
		return file, errors.New("it has changed since it was submitted")
	case file.Encrypted || file.HasACL || file.Mode&0o004 == 0:
		return file, errors.New("not everyone may read it")
	}
	view, _, err := user.At(location)
	if err != nil {
		return file, err
	}
	on, behind, err := view.Behind(file.Info)
	if err != nil {
		return file, err
	}
	for dir := path.Dir(behind.Path); dir != "/"; dir = path.Dir(dir) {
		above, err := on.Stat(ctx, dir)
		if err != nil {
			return file, err
		}
		if above.Mode&0o001 == 0 {
			return file, fmt.Errorf("not everyone may enter %s", dir)
		}
	}
	return file, nil
}

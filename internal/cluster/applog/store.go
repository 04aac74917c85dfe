package applog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strconv"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Prepare makes the root if it is missing, with a daemon's own rights. As in YARN it gets the
// daemon's group, which HDFS hands down to every folder below, and which lets retention work.
func (c Config) Prepare(ctx context.Context, own remote.Files) error {
	if _, err := own.Stat(ctx, c.root); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	const mode = 0o777 | fs.ModeSticky
	if _, err := own.MakeDir(ctx, c.root, mode); err != nil {
		return err
	}
	if group, err := user.LookupGroupId(strconv.Itoa(os.Getgid())); err == nil {
		_ = own.SetAccess(ctx, c.root, mode, group.Name) // HDFS may not know the daemon as a member
	}
	return nil
}

// Write stores one node's logs of an application, with its user's rights. It can be repeated after
// a crash at any point, and never loses a log that an earlier call stored.
func (c Config) Write(ctx context.Context, as remote.Files, user string, app api.AppID, node string, logs []Log) error {
	dir := c.AppDir(user, app)
	target := nodeFile(dir, node)
	stored, err := readNode(ctx, as, target, maxTable)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errDamaged) {
		return err
	}
	logs, news := merge(stored, logs)
	if !news {
		return nil
	}
	mode := fs.FileMode(0o770)
	if on, _, err := as.Follow(ctx, dir); err != nil {
		return err
	} else if on.Scheme.Local {
		mode = 0o700 // a local folder gets its user's group, not the daemons'
	}
	for _, up := range []string{"../../..", "../..", "..", "."} {
		if _, err := as.MakeDir(ctx, remote.Join(dir, up), mode); err != nil {
			return err
		}
	}
	temp := target + tempSuffix
	if err := as.RemoveAll(ctx, temp); err != nil {
		return err
	}
	if err := as.Write(ctx, temp, 0o600, func(w io.Writer) error { return encode(w, logs) }); err != nil {
		_ = as.RemoveAll(ctx, temp) // it may be what has filled the disk
		return err
	}
	return as.Rename(ctx, temp, target)
}

// merge takes the longer of two logs with one name.
func merge(stored, local []Log) (all []Log, news bool) {
	all = slices.Clone(stored)
	places := make(map[key]int, len(stored))
	for i, log := range stored {
		places[keyOf(log.LogFile)] = i
	}
	for _, log := range local {
		switch i, found := places[keyOf(log.LogFile)]; {
		case !found:
			all, news = append(all, log), true
		case log.Size > all[i].Size:
			all[i], news = log, true
		}
	}
	return all, news
}

// readNode lists the logs in one node's file.
func readNode(ctx context.Context, as remote.Files, location string, tableLimit int64) ([]Log, error) {
	file, err := as.Stat(ctx, location)
	if err != nil {
		return nil, err
	}
	logs, err := decode(func(offset, length int64) (io.ReadCloser, error) { return as.ReadRange(ctx, file, offset, length) }, file.Size, tableLimit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return logs, nil
}

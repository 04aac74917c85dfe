package applog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// storePatience is how long logs that a node can give wait for a file system that does not answer.
const storePatience = 5 * time.Second

// Stored lists the logs that a node has aggregated. It gives fs.ErrNotExist if there are none.
func (r Reader) Stored(ctx context.Context, app api.App, node string) ([]Log, error) {
	if app.LogDir == "" {
		return nil, fs.ErrNotExist
	}
	location := nodeFile(app.LogDir, node)
	logs, err := r.readTable(ctx, location)
	if Refused(err) && r.ViaRM {
		relayed, relayErr := r.relayed(ctx, app.ID, node)
		if relayErr == nil || errors.Is(relayErr, fs.ErrNotExist) {
			return relayed, relayErr
		}
	}
	// The folder is its user's, who could have put another's file there for a daemon to read.
	for _, log := range logs {
		if owner, _ := log.Container.Owner(); owner != app.ID {
			return nil, fmt.Errorf("%s has the logs of another application", location)
		}
	}
	return logs, err
}

func (r Reader) readTable(ctx context.Context, location string) ([]Log, error) {
	if r.Turns != nil {
		if err := r.Turns.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer r.Turns.Release(1)
	}
	return readNode(ctx, r.Files, location, cmp.Or(r.MaxTable, maxTable))
}

// Refused reports whether a file system has denied a reader its files, or its login.
func Refused(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, remote.ErrCredentials)
}

// relayed has the resource manager read a node's file.
func (r Reader) relayed(ctx context.Context, id api.AppID, node string) ([]Log, error) {
	files, err := r.Client.AggregatedLogs(ctx, id, node)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fs.ErrNotExist
	}
	logs := make([]Log, len(files))
	for i, file := range files {
		logs[i] = Log{LogFile: file, Open: func() (io.ReadCloser, error) {
			return r.Client.AggregatedLog(ctx, node, file.Container, file.Name)
		}}
	}
	return logs, nil
}

// mayHaveStored is false, after one quick question, for nearly every application that still runs.
func (r Reader) mayHaveStored(ctx context.Context, app api.App) (bool, error) {
	if app.LogDir == "" {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	_, err := r.Files.Stat(ctx, app.LogDir)
	switch {
	case err == nil || Refused(err):
		return true, nil
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	}
	return false, fmt.Errorf("look for the node's aggregated logs: %w", err)
}

// earlier is Stored for a node that may have newer logs itself. A reader who is refused the file still gets those.
func (r Reader) earlier(ctx context.Context, app api.App, node string) ([]Log, error) {
	logs, err := r.Stored(ctx, app, node)
	if errors.Is(err, fs.ErrNotExist) || Refused(err) {
		return nil, nil
	}
	return logs, err
}

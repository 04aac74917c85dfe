package applog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const parallelNodes = 16

// Reader gives an application's logs, from its nodes or from their aggregated files. A node deletes
// its logs only after it has stored them, so asking the node first and the file second misses none.
type Reader struct {
	Client *api.Client
	Files  remote.Files
	// Warn hears of a node whose logs cannot be had. The others' are given all the same.
	Warn func(error)
	// MaxTable, if set, bounds the bytes of a file's table of contents. A daemon sets it, since users own these files.
	MaxTable int64
}

// node returns a client that does not wait for a node that is down, since its logs may be aggregated already.
func (r Reader) node(url string) *api.NodeClient {
	hasty := *r.Client
	hasty.Patience = 0
	return hasty.Node(url)
}

func (r Reader) warn(node string, err error) {
	if r.Warn != nil && err != nil {
		r.Warn(fmt.Errorf("logs from %s are missing: %w", node, err))
	}
}

func (r Reader) aggregated(ctx context.Context, app api.App, node string) ([]Log, error) {
	if app.LogDir == "" {
		return nil, fs.ErrNotExist
	}
	return readNode(ctx, r.Files, nodeFile(app.LogDir, node), cmp.Or(r.MaxTable, maxTable))
}

// Each passes on the logs that want accepts, as far as they are written, by container and name.
// A nil want accepts all. Of app it uses ID, Nodes and LogDir.
func (r Reader) Each(ctx context.Context, app api.App, want func(api.LogFile) bool, each func(api.LogFile, io.Reader) error) error {
	logs, err := r.list(ctx, app)
	if err != nil {
		return err
	}
	slices.SortFunc(logs, func(a, b Log) int {
		_, attemptA := a.Container.Owner()
		_, attemptB := b.Container.Owner()
		return cmp.Or(cmp.Compare(attemptA, attemptB), cmp.Compare(a.Container, b.Container), cmp.Compare(a.Name, b.Name))
	})
	for _, log := range logs {
		if want != nil && !want(log.LogFile) {
			continue
		}
		body, err := log.Open()
		if err != nil {
			return fmt.Errorf("%s of %s: %w", log.Name, log.Container, err)
		}
		if err := errors.Join(each(log.LogFile, body), body.Close()); err != nil {
			return err
		}
	}
	return nil
}

// list fails only if something went wrong and nothing was found.
func (r Reader) list(ctx context.Context, app api.App) (all []Log, err error) {
	nodes := maps.Clone(app.Nodes)
	if len(nodes) == 0 && app.LogDir != "" {
		stored, err := r.Files.List(ctx, app.LogDir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		nodes = map[string]string{}
		for name := range stored {
			if !strings.HasSuffix(name, tempSuffix) {
				nodes[name] = ""
			}
		}
	}
	ids := slices.Sorted(maps.Keys(nodes))
	found, failures := make([][]Log, len(ids)), make([]error, len(ids))
	err = background.ForEach(ctx, len(ids), parallelNodes, func(_ context.Context, i int) error {
		found[i], failures[i] = r.listNode(ctx, app, ids[i], nodes[ids[i]])
		return nil // one node's failure must not stop the others
	})
	all = slices.Concat(found...)
	if err := cmp.Or(err, cmp.Or(failures...)); err != nil && (len(all) == 0 || ctx.Err() != nil) {
		return nil, err
	}
	for i, err := range failures {
		r.warn(ids[i], err)
	}
	return all, nil
}

func (r Reader) listNode(ctx context.Context, app api.App, node, url string) ([]Log, error) {
	var nodeErr error
	if url != "" {
		live, err := r.node(url).Logs(ctx, app.ID)
		if err == nil {
			return r.liveLogs(ctx, app, node, url, live), nil
		}
		if !api.Refused(err, api.NotFound) {
			nodeErr = err
		}
	}
	logs, err := r.aggregated(ctx, app, node)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nodeErr
	}
	return logs, err
}

func (r Reader) liveLogs(ctx context.Context, app api.App, node, url string, live []api.LogFile) []Log {
	var stored map[key]Log
	logs := make([]Log, len(live))
	for i, file := range live {
		logs[i] = Log{file, func() (io.ReadCloser, error) {
			if file.Size == 0 {
				return io.NopCloser(io.MultiReader()), nil
			}
			if stored == nil {
				// A reply that has begun is not cut off by the log's deletion.
				body, nodeErr := r.node(url).Log(ctx, file.Container, file.Name)
				if nodeErr == nil {
					return readCloser{io.LimitReader(body, file.Size), body}, nil
				}
				found, err := r.aggregated(ctx, app, node)
				if errors.Is(err, fs.ErrNotExist) {
					return nil, nodeErr
				} else if err != nil {
					return nil, err
				}
				stored = make(map[key]Log, len(found))
				for _, log := range found {
					stored[keyOf(log.LogFile)] = log
				}
			}
			log, found := stored[keyOf(file)]
			if !found {
				return nil, fs.ErrNotExist
			}
			body, err := log.Open()
			return readCloser{io.LimitReader(body, file.Size), body}, err
		}}
	}
	return logs
}

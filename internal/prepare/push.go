package prepare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

const parallelFiles = 8

// Pushed describes a push.
type Pushed struct {
	Files []*Prepared
	// OneFile says that a single file was named, and no folder.
	OneFile  bool
	Warnings []string
}

// state is how far an entry has come.
type state struct {
	// begun says that something may lie at temp.
	begun bool
	// uploaded describes an archive at temp.
	uploaded remote.Info
	encoded  *os.File // an archive's index
	named    bool
	done     *Prepared
}

// Push uploads files and folders, each archive with its index where it needs one. They go into target if that is a
// directory, ends in a slash or gets several. Otherwise the one becomes target. A folder that is there is added to.
// A local may be a glob.
//
// All is written under hidden names first, so a damaged archive or a full quota changes no file. A file that is
// replaced stays readable for the jobs that have it.
func (p *Preparer) Push(ctx context.Context, locals []string, target string) (*Pushed, error) {
	locals, err := p.expand(ctx, locals)
	if err != nil {
		return nil, err
	}
	pl, err := p.planPush(ctx, locals, target)
	if err != nil {
		return nil, err
	}
	if err := pl.checkOriginals(ctx); err != nil {
		return nil, err
	}
	defer pl.closeIndexes()
	err = pl.upload(ctx)
	if err == nil {
		err = pl.giveNames(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, pl.takeBack(ctx))
	}
	if err := pl.finish(ctx); err != nil {
		return nil, err
	}
	pushed := &Pushed{Files: []*Prepared{}, OneFile: len(locals) == 1 && !pl.entries[0].isFolder(), Warnings: pl.warnings}
	for _, e := range pl.pick(isFile) {
		pushed.Files = append(pushed.Files, e.done)
	}
	if len(pl.pick(func(e *entry) bool { return e.aside != "" || e.from.Format.NeedsPass() })) > 0 {
		pushed.Warnings = append(pushed.Warnings, p.PolicyWarning(target)...)
	}
	return pushed, nil
}

func isFile(e *entry) bool { return !e.isFolder() }

// needsName reports whether an entry is written under a hidden name of its own.
func needsName(e *entry) bool { return e.temp != "" && !e.inside }

func (pl *plan) pick(wanted func(*entry) bool) []*entry {
	return slices.DeleteFunc(slices.Clone(pl.entries), func(e *entry) bool { return !wanted(e) })
}

func each(ctx context.Context, entries []*entry, do func(context.Context, *entry) error) error {
	return background.ForEach(ctx, len(entries), parallelFiles, func(ctx context.Context, i int) error { return do(ctx, entries[i]) })
}

// byFolder groups entries by the real folder that they go into, in their order.
func byFolder(entries []*entry) (groups [][]*entry) {
	places := map[string]int{}
	for _, e := range entries {
		folder := e.dst.URL(path.Dir(e.name))
		if _, known := places[folder]; !known {
			places[folder] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[folder]] = append(groups[places[folder]], e)
	}
	return groups
}

func (pl *plan) closeIndexes() {
	for _, e := range pl.entries {
		_ = e.encoded.Close() // it may be nil
	}
}

// checkOriginals finds faults before anything is written, since even a hidden file changes its folder's time, which
// is YARN's timestamp. A tar is read twice for that only where a folder is pushed again.
func (pl *plan) checkOriginals(ctx context.Context) error {
	again := slices.ContainsFunc(pl.entries, func(e *entry) bool { return e.temp == "" })
	checker := pl.withOneBar("check")
	return each(ctx, pl.pick(isFile), func(ctx context.Context, e *entry) error {
		if e.from.Format == archive.Plain || e.from.Format.NeedsPass() && !again {
			return e.from.FS.CheckRead(ctx, e.from.File)
		}
		_, err := checker.makeIndex(ctx, e.from, e.from.File, io.Discard)
		return err
	})
}

// withOneBar returns a Preparer whose passes over all the archives share one progress bar.
func (pl *plan) withOneBar(label string) *Preparer {
	var bytes int64
	for _, e := range pl.entries {
		if e.from.Format.NeedsPass() {
			bytes += e.from.File.Size
		}
	}
	bar := sync.OnceValue(func() func(int) { return pl.progress(label, bytes) })
	shared := *pl.Preparer
	shared.progress = func(string, int64) func(int) { return bar() }
	return &shared
}

func (pl *plan) upload(ctx context.Context) error {
	for _, group := range byFolder(pl.pick(needsName)) {
		if err := group[0].dst.MkdirAll(ctx, path.Dir(group[0].name), 0o755); err != nil {
			return err
		}
	}
	var bytes int64
	for _, e := range pl.entries {
		bytes += e.from.File.Size
		if !e.isFolder() || e.temp == "" {
			continue
		}
		e.begun = true
		if err := e.dst.MkdirAll(ctx, e.temp, e.from.File.Mode.Perm()&0o755|0o700); err != nil {
			return remote.OpError("upload", e.url, err)
		}
	}
	sent, indexer := pl.progress("upload", bytes), pl.withOneBar("index")
	return each(ctx, pl.pick(isFile), func(ctx context.Context, e *entry) error {
		if err := e.write(ctx, sent); err != nil {
			return remote.OpError("upload", e.url, err)
		}
		return indexer.examine(ctx, e)
	})
}

func (e *entry) write(ctx context.Context, sent func(int)) error {
	body, err := e.from.FS.Counted(sent).ReadRange(ctx, e.from.File, 0, e.from.File.Size)
	if err != nil {
		return err
	}
	defer body.Close()
	e.begun = true
	return e.dst.Write(ctx, e.temp, e.from.File.Mode.Perm()&0o755, func(w io.Writer) error {
		_, err := io.Copy(w, body)
		return err
	})
}

// examine checks that the original has not changed, and makes an archive's index from it.
func (p *Preparer) examine(ctx context.Context, e *entry) (err error) {
	e.done = &Prepared{}
	if e.from.Format == archive.Plain {
		return e.from.FS.Verify(ctx, e.from.File)
	}
	if e.uploaded, err = e.dst.Stat(ctx, e.temp); err != nil {
		return err
	}
	encoded := io.Discard
	if e.from.Format.NeedsPass() {
		if e.encoded, err = scratchFile(); err != nil {
			return err
		}
		encoded = e.encoded
	}
	ix, err := p.makeIndex(ctx, e.from, e.uploaded, encoded)
	if err == nil {
		e.done.count(ix)
	}
	return err
}

// giveNames lets neither another entry's failure nor an interrupt cut a rename short, or takeBack could not know
// how it ended.
func (pl *plan) giveNames(ctx context.Context) error {
	err := each(ctx, pl.pick(needsName), func(_ context.Context, e *entry) error {
		if isFile(e) { // even a name that was free may have been taken during the upload
			if err := e.setAside(ctx, e.temp); err != nil {
				return err
			}
		}
		err := e.dst.Rename(context.WithoutCancel(ctx), e.temp, e.name)
		e.named = err == nil
		return err
	})
	return cmp.Or(err, context.Cause(ctx))
}

// finish does what is left once every file has its name.
func (pl *plan) finish(ctx context.Context) error {
	for _, group := range byFolder(pl.pick(isFile)) {
		if err := pl.finishFolder(ctx, group); err != nil {
			return err
		}
	}
	// This comes last, or it might take the room in a quota that an index needs.
	replicate := func(ctx context.Context, e *entry) (err error) {
		e.done.Replication, err = e.dst.Replicate(ctx, e.name)
		return err
	}
	// The first file goes alone, so that the DataNodes are counted once.
	files := pl.pick(isFile)
	first := min(len(files), 1)
	if err := each(ctx, files[:first], replicate); err != nil {
		return err
	}
	return each(ctx, files[first:], replicate)
}

// finishFolder asks once for the folder, and not for each file and each of its sidecars.
func (pl *plan) finishFolder(ctx context.Context, files []*entry) error {
	first := files[0]
	siblings, listErr := first.dst.List(ctx, path.Dir(first.name))
	if listErr != nil { // a folder may take files without showing them
		siblings = statEach(ctx, files)
	}
	err := each(ctx, files, func(ctx context.Context, e *entry) error { return pl.finishFile(ctx, e, siblings) })
	if err != nil {
		return err
	}
	err = errors.Join(listErr, first.expire(ctx, siblings[path.Base(first.name)], siblings))
	if err != nil && slices.ContainsFunc(files, func(e *entry) bool { return e.aside != "" }) {
		first.done.Warnings = append(first.done.Warnings, fmt.Sprintf("old versions cannot be removed: %v", err))
	}
	return nil
}

// statEach describes those of the files and their sidecars that are there, by name.
func statEach(ctx context.Context, files []*entry) map[string]remote.Info {
	found := map[string]remote.Info{}
	for _, e := range files {
		for _, name := range []string{e.name, sidecar.Index.Path(e.name), sidecar.Pack.Path(e.name)} {
			if info, err := e.dst.Stat(ctx, name); err == nil {
				found[path.Base(name)] = info
			}
		}
	}
	return found
}

func (pl *plan) finishFile(ctx context.Context, e *entry, siblings map[string]remote.Info) (err error) {
	file, listed := siblings[path.Base(e.name)]
	if !listed {
		if file, err = e.dst.Stat(ctx, e.name); err != nil {
			return err
		}
	}
	stored := sidecar.Archive{FS: e.dst, File: file, Format: e.from.Format}
	e.done.locate(e.url, stored)
	e.done.Warnings = append(e.done.Warnings, e.dropSidecars(ctx, siblings)...)
	if stored.Format.NeedsPass() && file.Version() != e.uploaded.Version() { // a rename changes a local file's ctime
		_, err = pl.index(ctx, stored, stored)
	} else {
		err = pl.publish(ctx, stored, e.encoded)
	}
	if err != nil {
		return fmt.Errorf("%s is uploaded, but its index is not: %w", e.url, err)
	}
	return nil
}

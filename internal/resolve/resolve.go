// Package resolve makes YARN's checks of a resource at its source, and settles what the user left
// open: the version, the visibility, and the files that a wildcard or glob stands for. It needs no cache, so
// `yarnfs submit` makes the same checks as a node.
package resolve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	// ParallelResources is how many resources of one request are worked on at once.
	ParallelResources = 16
	parallelChecks    = 8
)

// Resolved is a resource whose source has been checked, with its timestamp and visibility settled.
type Resolved struct {
	resource.Resource
	// Parts has a file as it is on its real file system, behind any mount table.
	Parts Parts
}

// Resolver checks the sources of one request, with one identity's rights.
type Resolver struct {
	Files remote.Files
	// MaxEntries bounds what a source directory may hold.
	MaxEntries int
	// Cached, if set, reports whether the asker has this version already, and whether it has all of it.
	Cached func(Resolved) (known, whole bool)
	// Samples lets one file of a wildcard answer for the others with its owner, group and mode. That only finds
	// mistakes early, so it is for a caller whose resources a node will check again.
	Samples bool

	// listed has the files that wildcards and globs stand for, by URL. Only Expand writes it.
	listed    map[string]remote.Info
	ancestors sync.Map // a directory's real URL to func() (remote.Info, error), so that each is asked for once
	sampled   sync.Map // a likeness to func() error
}

// IsJar goes by the name, as YARN does.
func IsJar(name string) bool { return strings.EqualFold(path.Ext(name), ".jar") }

// TypeWarning tells why a file is not unpacked as its type asks. It is empty if the file is.
func TypeWarning(kind resource.Type, url string) string {
	switch {
	case kind == resource.File:
	case archive.FormatOf(url) == archive.Plain:
		return url + " stays packed: its name ends in none of " + archive.Suffixes() + "; pack it as one of those"
	case kind == resource.Pattern && !IsJar(url):
		return url + " is unpacked whole: a pattern applies only to a .jar"
	}
	return ""
}

// Warning tells why a job will not get from a resource what it seems to expect. It is empty if the job will.
func Warning(res resource.Resource, isDir bool) string {
	switch {
	case !isDir:
		return TypeWarning(res.Type, res.URL)
	case res.ClassPath:
		return fmt.Sprintf("%s is a directory, from which Java loads classes but no jars; for jars, name '%s/*'", res.URL, strings.TrimSuffix(res.URL, "/"))
	}
	return ""
}

// All expands and checks valid resources, so that every node gives a job the same versions or refuses it.
func (r *Resolver) All(ctx context.Context, asked []resource.Resource) (settled []resource.Resource, warnings []string, err error) {
	settled, warnings, err = r.Expand(ctx, asked)
	if err != nil {
		return nil, nil, err
	}
	typeWarnings := make([]string, len(settled))
	err = background.ForEach(ctx, len(settled), ParallelResources, func(ctx context.Context, i int) error {
		found, err := r.Check(ctx, settled[i])
		settled[i] = found.Resource
		if err == nil {
			typeWarnings[i] = Warning(found.Resource, found.Parts[0].Info.Mode.IsDir())
		}
		return err
	})
	return settled, append(warnings, slices.DeleteFunc(typeWarnings, func(w string) bool { return w == "" })...), err
}

// Check tests the timestamp, the rule for PUBLIC, the right to read, and that the bytes can be had.
func (r *Resolver) Check(ctx context.Context, res resource.Resource) (none Resolved, err error) {
	// The request was valid, but a wildcard's child is new, and a URL grows when it is escaped.
	if err := res.Validate(); err != nil {
		return none, err
	}
	src, name, err := r.Files.At(res.URL)
	if err != nil {
		return none, err
	}
	if top, listed := r.listed[res.URL]; listed {
		found, err := r.checkVersion(ctx, res, src, name, top)
		if !errors.Is(err, remote.ErrChanged) { // otherwise the listing is out of date
			return found, err
		}
	}
	top, err := src.Stat(ctx, name)
	if err != nil {
		return none, err
	}
	return r.checkVersion(ctx, res, src, name, top)
}

// checkVersion is Check, once top is known to be what name leads to on src.
func (r *Resolver) checkVersion(ctx context.Context, res resource.Resource, src remote.FS, name string, top remote.Info) (none Resolved, err error) {
	if !utf8.ValidString(top.Path) { // it is stored as JSON, so a restarted server would seek another file
		return none, fmt.Errorf("%s leads to %q, a path that is not UTF-8", res.URL, top.Path)
	}
	if res.Timestamp != 0 && res.Timestamp != top.ModTime.UnixMilli() {
		const layout = "2006-01-02T15:04:05.000-0700"
		// YARN's own words, which its users search for.
		return none, otherTimestamp(fmt.Sprintf("Resource %s changed on src filesystem - expected: %q, was: %q, current time: %q",
			res.URL, time.UnixMilli(res.Timestamp).Format(layout), top.ModTime.Format(layout), time.Now().Format(layout)))
	}
	res.Timestamp = top.ModTime.UnixMilli()
	parts, err := List(ctx, src, top, r.MaxEntries)
	if err != nil {
		return none, err
	}
	kept := parts
	if !top.Mode.IsDir() { // its index and start pack lie beside the real file
		_, file, err := src.Behind(top)
		if err != nil {
			return none, err
		}
		kept = Parts{{Info: file}}
	}
	settle := sync.OnceValues(func() (Resolved, error) {
		visibility, err := r.visibility(ctx, src, name, res, parts)
		found := Resolved{res, kept}
		found.Visibility = visibility
		return found, err
	})
	needed := sync.OnceValue(func() proof {
		found, err := settle()
		if err != nil {
			return noProof
		}
		return r.proofFor(found, path.Base(name))
	})
	readable := make(chan error, 1)
	checking, stop := context.WithCancel(ctx)
	defer stop()
	check := func() error { return checkReads(checking, src, parts, needed) }
	go func() { readable <- r.unlessSampled(res.URL, top, check) }()
	found, err := settle()
	if err != nil {
		stop()
		<-readable // the first refusal is the one to report
		return none, err
	}
	return found, <-readable
}

// likeness is what the files that one sample answers for have in common.
type likeness struct {
	dir, owner, group string
	mode              fs.FileMode
	hasACL, encrypted bool
}

// unlessSampled runs check, unless a like file has passed its own. A failure says nothing of the others.
func (r *Resolver) unlessSampled(url string, file remote.Info, check func() error) error {
	if _, listed := r.listed[url]; !listed || !r.Samples || file.Size == 0 { // an empty file shows no way to bytes
		return check()
	}
	like := likeness{path.Dir(file.Place()), file.Owner, file.Group, file.Mode, file.HasACL, file.Encrypted}
	sample, isOthers := r.sampled.LoadOrStore(like, sync.OnceValue(check))
	err := sample.(func() error)()
	if err != nil && isOthers {
		return check()
	}
	return err
}

// proof is how sure a check must be that a resource's bytes can be had.
type proof int

const (
	noProof proof = iota
	recentProof
	freshProof
)

func (r *Resolver) proofFor(found Resolved, name string) proof {
	var known, whole bool
	if r.Cached != nil {
		known, whole = r.Cached(found)
	}
	isArchive := found.Type != resource.File && len(found.Parts) == 1 && archive.FormatOf(name) != archive.Plain
	switch {
	case whole:
		return noProof
	case isArchive && !known:
		// Its index is about to be read, with all the patience of a running job.
		return freshProof
	}
	return recentProof
}

// checkReads succeeds only if it has proven the right to read every file, and the way to its bytes.
func checkReads(ctx context.Context, src remote.FS, parts Parts, needed func() proof) error {
	prover, canProve := src.Reader.(remote.Prover)
	return background.ForEach(ctx, len(parts), parallelChecks, func(ctx context.Context, i int) error {
		file := parts[i].Info
		if file.Mode.IsDir() {
			return nil
		}
		err := src.CheckRead(ctx, file)
		if err != nil || !canProve || needed() == noProof {
			return err
		}
		return prover.ProveData(ctx, file, needed() == freshProof)
	})
}

// otherTimestamp is remote.ErrChanged, in other words.
type otherTimestamp string

func (e otherTimestamp) Error() string { return string(e) }
func (otherTimestamp) Unwrap() error   { return remote.ErrChanged }

package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/job"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/lazyregexp"
	"github.com/yarnfs/yarnfs/mount/control"
)

const (
	socketEnv     = "YARNFS_SOCKET"
	socketKey     = "yarnfs.socket"
	defaultSocket = "/run/yarnfs/control.sock"
	hadoopUserEnv = "HADOOP_USER_NAME"
	defaultFSKey  = "fs.defaultFS"

	// ownCacheUtilization replaces YARN's 90%, which protects a shared node. Someone's own machine may
	// simply have a fullish disk.
	ownCacheUtilization = "100"

	resourceHelp = `A resource is hdfs://host:port/path, hdfs://nameservice/path, hdfs:///path, viewfs://table/path,
file:///path or a local path, with an optional #linkname. DIR/* stands for each file in DIR.
A path that names no file is read as a glob, with * ? [a-z] {a,b}; quote it, as in 'lib/*.jar'.`
)

// resourceFlags name the resources of a lease.
type resourceFlags struct {
	files, archives, libjars  []string
	pattern, visibility, fill string
	app, user                 string
}

// addNames adds the flags that a job on a cluster has too.
func (f *resourceFlags) addNames(cmd *cobra.Command, fill resource.Fill) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.files, "files", nil, "files or directories to link as they are, as `A,B`; may repeat")
	flags.StringArrayVar(&f.archives, "archives", nil, "archives to link unpacked (.zip .jar .tar .tar.gz .tgz), as `A,B`")
	flags.StringArrayVar(&f.libjars, "libjars", nil, "jars to link and put on CLASSPATH, as `A,B`")
	flags.StringVar(&f.pattern, "pattern", "", "unpack only the members of a jar in --archives whose whole name matches `REGEX`")
	flags.StringVar(&f.visibility, "visibility", "", "who shares the cached copy: public, private or application (default: from the source's permissions)")
	flags.StringVar(&f.fill, "fill", string(fill), "when to fetch what is not read: background, none or eager")
}

func (f *resourceFlags) add(cmd *cobra.Command, fill resource.Fill) {
	f.addNames(cmd, fill)
	flags := cmd.Flags()
	flags.StringVar(&f.app, "app", "", "the application `ID` that --visibility application applies to")
	flags.StringVar(&f.user, "user", os.Getenv(hadoopUserEnv), "the Hadoop user; on a shared mount only root and service users may name another (default $"+hadoopUserEnv+", or your own name)")
	flags.Lookup("user").DefValue = ""
}

func (f *resourceFlags) request(conf *hadoopconf.Config) (control.LeaseRequest, error) {
	req := control.LeaseRequest{App: f.app, User: f.user, Reader: fmt.Sprint(os.Geteuid()), Fill: resource.Fill(strings.ToLower(f.fill))}
	if !slices.Contains([]resource.Fill{resource.FillBackground, resource.FillNone, resource.FillEager}, req.Fill) {
		return req, usagef("--fill %q is not background, none or eager", f.fill)
	}
	visibility := resource.Visibility(strings.ToUpper(f.visibility))
	if !slices.Contains([]resource.Visibility{"", resource.Public, resource.Private, resource.Application}, visibility) {
		return req, usagef("--visibility %q is not public, private or application", f.visibility)
	}
	if visibility == resource.Application && req.App == "" {
		req.App, req.EndsApp = "run-"+strings.ToLower(rand.Text()), true
	}
	archive := resource.Resource{Type: resource.Archive}
	if f.pattern != "" {
		archive = resource.Resource{Type: resource.Pattern, Pattern: f.pattern}
		if len(f.archives) == 0 {
			return req, usagef("--pattern needs --archives")
		}
	}
	for _, list := range []struct {
		flag  string
		words []string
		like  resource.Resource
	}{
		{"--files", f.files, resource.Resource{Type: resource.File}},
		{"--archives", f.archives, archive},
		{"--libjars", f.libjars, resource.Resource{Type: resource.File, ClassPath: true}},
	} {
		for _, word := range list.words {
			for _, text := range splitResources(word) {
				r, err := parseResource(text, list.like.Type, conf)
				r.Pattern, r.ClassPath, r.Visibility = list.like.Pattern, list.like.ClassPath, visibility
				if err = cmp.Or(err, r.Validate()); err != nil {
					return req, usagef("%s: %w", list.flag, err)
				}
				req.Resources = append(req.Resources, r)
			}
		}
	}
	return req, nil
}

// listItem matches up to a comma, but for one between a glob's braces.
var listItem = lazyregexp.New(`^(\{[^{}/]*\}|[^,])*`)

// splitResources divides a flag's value at its commas.
func splitResources(list string) (items []string) {
	for more := true; more; {
		item := listItem().FindString(list)
		items = append(items, item)
		list, more = strings.CutPrefix(list[len(item):], ",")
	}
	return items
}

// parseResource is resource.Parse. If the URL names no NameNode, and fs.defaultFS has none either, the
// error also says where that key was set.
func parseResource(text string, kind resource.Type, conf *hadoopconf.Config) (resource.Resource, error) {
	r, err := resource.Parse(text, kind, conf.Get(defaultFSKey))
	if errors.Is(err, resource.ErrNoNameNode) && conf.Get(defaultFSKey) != "" {
		err = fmt.Errorf("%w\n%w", err, conf.Invalid(defaultFSKey, "an hdfs:// URL"))
	}
	return r, err
}

// targetFlags choose a mount.
type targetFlags struct {
	socket    string
	localDirs []string
}

func (f *targetFlags) add(cmd *cobra.Command, localDirsHelp string) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&f.socket, "socket", "", "use the mount that listens at `PATH` (default $"+socketEnv+")")
	flags.StringSliceVar(&f.localDirs, "local-dirs", nil, localDirsHelp)
}

// target returns the mount that the flags or the environment name, or else the one that otherwise returns.
func (f *targetFlags) target(g *globals, conf *hadoopconf.Config, otherwise func() (job.Target, error)) (t job.Target, err error) {
	t = job.Target{Socket: f.socket, LocalDirs: f.localDirs}
	switch {
	case t.Socket != "" && len(t.LocalDirs) > 0:
		return t, usagef("give --socket or --local-dirs, not both")
	case t.Socket != "" || len(t.LocalDirs) > 0:
	case os.Getenv(socketEnv) != "":
		t.Socket = os.Getenv(socketEnv)
	default:
		if t, err = otherwise(); err != nil {
			return t, err
		}
	}
	if t.Socket != "" {
		t.Socket, err = filepath.Abs(t.Socket)
		return t, err
	}
	if t.LocalDirs, err = absoluteDirs(t.LocalDirs); err != nil {
		return t, err
	}
	if len(f.localDirs) > 0 && job.NamesDefault(t.LocalDirs) {
		if t, err = job.DefaultTarget(); err != nil {
			return t, err
		}
	}
	for i, dir := range t.LocalDirs {
		t.LocalDirs[i] = job.OnThisNode(dir)
	}
	confDir, err := g.absoluteConfDir()
	if err != nil {
		return t, err
	}
	args := []string{"mount", "--" + privateFlag, "--conf=" + confDir}
	if mayFillDisk(conf, t.LocalDirs) {
		args = append(args, "-D", diskhealth.MaxUtilizationKey+"="+ownCacheUtilization)
	}
	for _, o := range g.overrides {
		args = append(args, "-D", o)
	}
	args = append(args, "--local-dirs", strings.Join(t.LocalDirs, ","))
	t.MountCommand = func(mountPoint, socket string) []string { return append(args, "--socket", socket, mountPoint) }
	return t, nil
}

// mayFillDisk reports whether ownCacheUtilization applies to a private mount.
func mayFillDisk(conf *hadoopconf.Config, localDirs []string) bool {
	_, set := conf.Lookup(diskhealth.MaxUtilizationKey)
	return !set && !slices.ContainsFunc(localDirs, job.IsFallback)
}

// absoluteDirs reads local dirs as YARN does, where they may be file: URLs.
func absoluteDirs(dirs []string) (clean []string, err error) {
	for _, dir := range dirs {
		if dir = strings.TrimPrefix(strings.TrimSpace(dir), "file:"); dir == "" {
			continue
		}
		if dir, err = filepath.Abs(dir); err != nil {
			return nil, err
		}
		if !slices.Contains(clean, dir) {
			clean = append(clean, dir)
		}
	}
	if len(clean) == 0 {
		return nil, usagef("--local-dirs names no directory")
	}
	return clean, nil
}

func nodeSocket(conf *hadoopconf.Config) string {
	return cmp.Or(os.Getenv(socketEnv), conf.Get(socketKey), defaultSocket)
}

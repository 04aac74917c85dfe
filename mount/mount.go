package mount

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/fs"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/mount/internal/controld"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
	"github.com/yarnfs/yarnfs/mount/internal/keeper"
	"github.com/yarnfs/yarnfs/mount/internal/kernel"
	"github.com/yarnfs/yarnfs/mount/internal/layer"
	"github.com/yarnfs/yarnfs/mount/internal/loop"
	"github.com/yarnfs/yarnfs/mount/internal/preload"
)

// The hidden subcommand that must call Serve, and the flags with which it must call Check, Invalidate,
// AttachLayers, Preload or StandIn.
const (
	ServerCommand  = handoff.ServerCommand
	CheckFlag      = handoff.CheckFlag
	InvalidateFlag = handoff.InvalidateFlag
	LayersFlag     = layer.HelperFlag
	PreloadFlag    = preload.HelperFlag
	StandInFlag    = handoff.StandInFlag
)

type (
	// Options describes a mount.
	Options = keeper.Options
	// ConfSource is where a mount reads its configuration.
	ConfSource = handoff.ConfSource
)

// Cache is what a server serves.
type Cache interface {
	fs.Cache
	controld.Cache
	layer.Cache
	// Flush stores what has changed.
	Flush()
	// Close leaves the leases for the next server. With durable it waits for the disks.
	Close(durable bool) error
}

// Keep is the keeper process. It mounts or adopts, and returns when the mount has drained or been unmounted.
func Keep(opts Options) error { return keeper.Keep(opts) }

// StandIn is the keeper process that a server starts when it has lost its own.
func StandIn(checkConfig func(*hadoopconf.Config) error) error {
	nameProcess()
	return keeper.StandIn(checkConfig)
}

// CheckConfig reports each value that a mount would refuse, apart from those of its cache.
func CheckConfig(conf *hadoopconf.Config) error {
	sources, sourcesErr := backends.New(conf, nil)
	if sourcesErr == nil {
		sources.Close()
	}
	_, startErr := handoff.StartTimeout(conf)
	_, hangErr := handoff.HangTimeout(conf)
	_, tokenErr := controld.ScrapeToken(conf)
	return errors.Join(sourcesErr, startErr, hangErr, controld.CheckScrapeAddress(conf), tokenErr)
}

// Check tells the keeper whether this binary could serve its mount.
func Check(checkConfig func(*hadoopconf.Config) error) error {
	spec, err := handoff.ReadSpec()
	if err == nil {
		err = checkConfig(spec.Conf)
	}
	if err == nil {
		_, err = os.Stdout.WriteString(handoff.ReadyWord)
	}
	return err
}

// Invalidate is the helper process that drops the kernel's pages for a server.
func Invalidate() error { return loop.Invalidate() }

// AttachLayers is the helper process that mounts layers for a server.
func AttachLayers() error { return layer.Helper() }

// Preload is the helper process that fills the kernel's caches for a server.
func Preload() error { return preload.Serve(os.Stdin, os.Stdout) }

// TryLayer says why no layer could keep its changes in a local dir. It leaves nothing there.
func TryLayer(localDir string) error { return layer.Try(localDir) }

// Try mounts under $TMPDIR as a keeper would, and unmounts at once.
func Try() error {
	dir, err := os.MkdirTemp("", "yarnfs-trial-")
	if err != nil {
		return fmt.Errorf("make a mount point under $TMPDIR: %w", err)
	}
	defer os.Remove(dir)
	device, err := kernel.Attach(dir)
	if err != nil {
		return err
	}
	// Closing comes first, so that nothing waits for an answer.
	return errors.Join(device.Close(), kernel.Detach(dir))
}

// Visible tells whether this process has a yarnfs mount at mountPoint. It does not touch the mount.
func Visible(mountPoint string) (bool, error) { return kernel.Visible(mountPoint) }

// ThroughView returns a resource's path in the read-only view of its disk.
func ThroughView(r resource.Status) string {
	return strings.TrimSuffix(r.DiskPath, BelowRoot(r)) + kernel.ViewSuffix + BelowRoot(r)
}

// BelowRoot returns the end of a resource's path that is the same in the mount, on a disk and in a layer.
func BelowRoot(r resource.Status) string {
	return filepath.Join("/", cacheapi.Scope(r.Visibility, r.User, r.App), strconv.FormatUint(r.ID, 10), filepath.Base(r.Path))
}

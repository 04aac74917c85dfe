package cache

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestWarningCountsAllResourcesThatGetNoLayer(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	req := cacheapi.Request{ID: "job", Who: alice, Fill: none, Writes: cacheapi.WritesPrivate}
	req.Cover = func(cacheapi.Job, cacheapi.Owner, []cacheapi.Lower) ([]string, error) {
		return nil, errors.New("overlayfs refuses")
	}
	for _, name := range []string{"a", "b", "c"} {
		file := filepath.Join(n.root, name)
		writeFile(t, file, []byte(name))
		req.Resources = append(req.Resources, resource.Resource{URL: "file://" + file, Type: resource.File, Visibility: resource.Private})
	}
	grant, err := n.Lease(t.Context(), req)
	must(t, err)
	equal(t, "the warnings", strings.Join(grant.Warnings, "\n"),
		req.Resources[0].URL+" is read-only, like 2 more of the job's resources: no writable layer can be made: overlayfs refuses")
}

func TestFullDiskNamesItsThreshold(t *testing.T) {
	t.Parallel()
	rules := diskhealth.Read(hadoopconf.FromMap(nil).Reader())
	full := rules.Check(diskhealth.Space{Free: 4 * mib, Total: 100 * mib}, false)
	equal(t, "the problem", volume.Describe("/d1", 4*mib, full, nil).Problem,
		"used space above threshold of 90.0%, so it needs 6.0 MiB more free space to pass "+diskCheckKey+"*")
}

func TestRefusedLocalDirNamesItsCauseAndRemedy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	root := cacheapi.DiskRoot(dir)
	must(t, VetDisk(dir))
	must(t, os.Mkdir(root, 0o755))
	writeFile(t, filepath.Join(root, "VERSION"), []byte("2\n"))
	check.Error(t, VetDisk(dir), disk.ErrUnusable, "written by a newer release of yarnfs", "run that release")
	must(t, os.Chmod(root, 0o777))
	check.Error(t, VetDisk(dir), disk.ErrUnusable, "every user can write", "delete it")
}

package cache

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/prepare"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
)

// content has no zero byte, so that a hole on disk never passes for it.
//
//go:norace
func content(seed byte, size int) []byte {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(p)
	for i := range p {
		p[i] = p[i]&0x3f | 0x40
	}
	return p
}

// files maps paths to their true bytes. A plain file has the one path "".
type files map[string][]byte

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

const (
	bigFile   = "lib/big" // several chunks in every format
	smallFile = "z/last"
)

var tree = files{
	"bin/tool": content(1, 70*kib), "empty": {}, bigFile: content(2, 2*mib+100*kib),
	"lib/deep/er/one": content(3, 1), "lib/middle": content(4, 600*kib), smallFile: content(5, 5000),
}

func packTar(f files) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range f.names() {
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(f[name])), Mode: 0o644})
		_, _ = w.Write(f[name])
	}
	_ = w.WriteHeader(&tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: smallFile})
	_ = w.Close()
	return out.Bytes()
}

func packTarGzip(f files) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.HuffmanOnly)
	_, _ = w.Write(packTar(f))
	_ = w.Close()
	return out.Bytes()
}

// packZip stores the large members, so that they are served by range.
func packZip(f files) []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range f.names() {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		if len(f[name]) > 100*kib {
			header.Method = zip.Store
		}
		member, _ := w.CreateHeader(header)
		_, _ = member.Write(f[name])
	}
	_ = w.Close()
	return out.Bytes()
}

var packedTree = sync.OnceValue(func() map[string][]byte {
	return map[string][]byte{".zip": packZip(tree), ".tar": packTar(tree), ".tgz": packTarGzip(tree)}
})

// The names of the samples. Only indexed.tgz has an index beside it.
var (
	lazySamples = []string{"plain", "dir", "a.zip", "a.tar", "indexed.tgz"}
	allSamples  = append(slices.Clip(lazySamples), "a.tgz")
)

// sample is a source, and what a job must see of it.
type sample struct {
	resource.Resource
	path  string
	files files
}

func (s sample) as(v resource.Visibility) sample {
	s.Visibility = v
	return s
}

func (s sample) at(timestamp int64) sample {
	s.Timestamp = timestamp
	return s
}

func (s sample) big() string {
	if s.files[""] != nil {
		return ""
	}
	return bigFile
}

func writeFile(t *testing.T, name string, p []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, p, 0o644))
}

func (n *node) describe(name string, kind resource.Type, f files) sample {
	name = filepath.Join(n.root, "source", name)
	return sample{resource.Resource{URL: "file://" + name, Type: kind}, name, f}
}

func (n *node) plain(name string, p []byte) sample {
	s := n.describe(name, resource.File, files{"": p})
	writeFile(n.t, s.path, p)
	return s
}

func (n *node) sample(name string) sample {
	switch name {
	case "plain":
		return n.plain(name, tree[bigFile])
	case "dir":
		s := n.describe(name, resource.File, tree)
		for file, p := range tree {
			writeFile(n.t, filepath.Join(s.path, file), p)
		}
		return s
	}
	s := n.describe(name, resource.Archive, tree)
	writeFile(n.t, s.path, packedTree()[filepath.Ext(name)])
	if name == "indexed.tgz" {
		n.index(s)
	}
	return s
}

func (n *node) index(s sample) {
	sources, err := backends.New(n.conf(), nil)
	must(n.t, err)
	defer sources.Close()
	p, err := prepare.New(n.conf(), sources.As(alice), nil)
	must(n.t, err)
	_, err = p.Index(n.t.Context(), s.URL)
	must(n.t, err)
}

package main

import (
	"archive/tar"
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"
)

// shape says how a crowded archive comes by its entries.
type shape struct {
	name string
	// member names the nth member, which makes about entriesEach entries.
	member      func(n int) string
	entriesEach float64
}

var (
	tinyFiles   = shape{"files", func(n int) string { return fmt.Sprintf("package%d/module%d.py", n/1000, n) }, 1.001}
	listedDirs  = shape{"dirs", func(n int) string { return fmt.Sprintf("package%d/folder%d/", n/1000, n) }, 1.001}
	impliedDirs = shape{"implied", func(n int) string { return fmt.Sprint(n, "/", strings.Repeat("a/", 248), "f") }, 250}
	// filesFirst has both a large tree and many directories to count.
	filesFirst = shape{"mixed", func(n int) string {
		if n < 1_100_000 {
			return tinyFiles.member(n)
		}
		return listedDirs.member(n)
	}, 1.001}
)

// crowded is an archive of very many entries, with a few bytes in each file.
type crowded struct {
	shape   shape
	entries int
	suffix  string // ".zip" or ".tar.gz"
	// version tells apart archives that are otherwise alike, so that the cache shares nothing between them.
	version int
}

// file makes the archive, once.
func (c crowded) file() (string, error) {
	name, err := cacheDir("crowded", fmt.Sprintf("%s-%d-%d%s", c.shape.name, c.entries, c.version, c.suffix))
	if err != nil {
		return "", err
	}
	return keep(name, func(partial string) error {
		file, err := os.Create(partial)
		if err != nil {
			return err
		}
		if c.suffix == ".zip" {
			return errors.Join(c.writeZip(file), file.Close())
		}
		return errors.Join(c.writeTarGz(file), file.Close())
	})
}

// members yields each name with its content.
func (c crowded) members(yield func(name, content string) bool) {
	for n := range int(float64(c.entries) / c.shape.entriesEach) {
		name, content := c.shape.member(n), fmt.Sprint(c.version, n)
		if strings.HasSuffix(name, "/") {
			content = ""
		}
		if !yield(name, content) {
			return
		}
	}
}

func (c crowded) writeZip(file io.Writer) error {
	w := zip.NewWriter(file)
	for name, content := range c.members {
		member, err := w.CreateHeader(&zip.FileHeader{Name: name})
		if err != nil {
			return err
		}
		if _, err := io.WriteString(member, content); err != nil {
			return err
		}
	}
	return w.Close()
}

func (c crowded) writeTarGz(file io.Writer) error {
	compressor := gzip.NewWriter(file)
	w := tar.NewWriter(compressor)
	for name, content := range c.members {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
			return err
		}
		if _, err := io.WriteString(w, content); err != nil {
			return err
		}
	}
	return errors.Join(w.Close(), compressor.Close())
}

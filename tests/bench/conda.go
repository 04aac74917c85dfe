package main

import (
	"archive/zip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/tests/internal/conda"
)

const (
	condaTarGz = "env.tar.gz"
	condaZip   = "env.zip"
)

var condaPackages = []string{"python=3.11", "numpy", "pandas", "scipy", "scikit-learn", "pyarrow"}

// condaArchive returns the path of condaTarGz or condaZip. They take minutes
// to build, so they are kept in the user's cache directory.
func (h *harness) condaArchive(name string) (string, error) {
	dir, err := cacheDir("conda")
	if err != nil || h.condaChecked {
		return filepath.Join(dir, name), err
	}
	if err := conda.Pack(h.ctx, dir, condaPackages, condaTarGz, condaZip); err != nil {
		return "", err
	}
	if err := h.noteConda(dir); err != nil {
		return "", fmt.Errorf("%w; remove %s to build it again", err, dir)
	}
	h.condaChecked = true
	return filepath.Join(dir, name), nil
}

func (h *harness) noteConda(dir string) error {
	tarGz, err := os.Stat(filepath.Join(dir, condaTarGz))
	if err != nil {
		return err
	}
	archive, err := zip.OpenReader(filepath.Join(dir, condaZip))
	if err != nil {
		return err
	}
	defer archive.Close()
	var size uint64
	var compiled int
	for _, member := range archive.File {
		size += member.UncompressedSize64
		if strings.HasSuffix(member.Name, ".pyc") {
			compiled++
		}
	}
	if compiled == 0 {
		return errors.New("the environment has no .pyc files, so the jobs would measure Python's compiler")
	}
	h.note(aboutFiles, humanize.Comma(int64(len(archive.File))))
	h.note(aboutTree, humanize.Bytes(size))
	h.note(aboutTarGz, humanize.Bytes(uint64(tarGz.Size())))
	return nil
}

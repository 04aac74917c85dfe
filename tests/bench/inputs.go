package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/yarnfs/yarnfs/tests/internal/pyspark"
)

// link is the name under which every job finds its input.
const link = "env"

// input is a file that jobs are shipped.
type input struct {
	local func(*harness) (string, error)
	// unpack is a shell command that makes link from the file $1.
	unpack string
	// root is where the job looks, at or under link.
	root  string
	plain bool // not an archive
}

const untar = `mkdir env && gzip -dc "$1" | tar -x -C env`

var (
	envTarGz = &input{local: func(h *harness) (string, error) { return h.condaArchive(condaTarGz) }, unpack: untar, root: link}
	envZip   = &input{local: func(h *harness) (string, error) { return h.condaArchive(condaZip) }, unpack: `unzip -q "$1" -d env`, root: link}
	envLarge = &input{local: func(h *harness) (string, error) { return h.repeatedConda(largeCopies) }, root: fmt.Sprint(link, "/", largeCopies-1)}
	jars     = &input{local: (*harness).jarsArchive, unpack: untar, root: link}
	model    = &input{local: (*harness).modelFile, unpack: `cp --reflink=never "$1" env`, root: link, plain: true}
)

// localize is the least that YARN must do: the download is left out.
func (in *input) localize(s *scope, dir string) error {
	local, err := in.local(s.harness)
	if err == nil {
		_, err = output(s.ctx, dir, "bash", "-o", "pipefail", "-c", in.unpack+" && chmod -R ugo+rx env", "bash", local)
	}
	return err
}

// tree returns the input as a job sees it, on the local disk.
func (in *input) tree(s *scope) (string, error) {
	local, err := in.local(s.harness)
	if err != nil || in.plain {
		return local, err
	}
	dir, err := keep(local+".unpacked", func(dir string) error {
		return errors.Join(os.Mkdir(dir, 0o755), in.localize(s, dir))
	})
	return filepath.Join(dir, link), err
}

// buildInputs makes or fetches all that the cases keep between runs, which each would otherwise do at its first use.
func (h *harness) buildInputs() error {
	var errs []error
	collect := func(_ any, err error) { errs = append(errs, err) }
	for _, in := range []*input{envTarGz, envZip, jars} {
		archive, err := in.local(h)
		if err != nil {
			return err
		}
		collect(h.root.ratarmountCommand(archive))
	}
	collect(envTarGz.tree(h.root))
	collect(jars.tree(h.root))
	for _, in := range []*input{envLarge, envWithoutBytecode, model} {
		collect(in.local(h))
	}
	collect(h.repeatedConda(1))
	for _, archive := range allCrowded() {
		collect(archive.file())
	}
	collect(pyspark.Install(h.ctx))
	return errors.Join(errs...)
}

func cacheDir(parts ...string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "yarnfs-bench", filepath.Join(parts...)), err
}

// keep builds a file or folder for this run and later ones. It appears whole or not at all.
func keep(name string, build func(partial string) error) (string, error) {
	if _, err := os.Stat(name); err == nil {
		return name, nil
	}
	log.Printf("making %s, once", name)
	partial := name + ".partial"
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.RemoveAll(partial)); err != nil {
		return "", err
	}
	if err := build(partial); err != nil {
		return "", err
	}
	return name, os.Rename(partial, name)
}

// jarsArchive packs the jars of both Hadoop fixtures, each set in a folder.
func (h *harness) jarsArchive() (string, error) {
	name, err := cacheDir("jars", "jars.tar.gz")
	if err != nil {
		return "", err
	}
	const script = `for set in hdfs yarn; do tests/hadoop/cluster "$1.none" jars $set || exit; done
		cd "$2" && tar -czf "$1" --transform 's/^yarnfs-//' yarnfs-{hdfs,yarn}-jars/*.jar`
	cache, _ := os.UserCacheDir()
	return keep(name, func(partial string) error {
		_, err := output(h.ctx, "", "bash", "-c", script, "bash", partial, cache)
		return err
	})
}

const (
	tensors    = 60
	tensorSide = 4096
	tensorSize = tensorSide * tensorSide * 2
)

// modelFile writes random tensors in the layout of safetensors: a length, a JSON header, the data.
func (*harness) modelFile() (string, error) {
	name, err := cacheDir("model", "model.safetensors")
	if err != nil {
		return "", err
	}
	return keep(name, func(partial string) error {
		entries := map[string]any{}
		for i := range tensors {
			entries[fmt.Sprintf("layers.%d.weight", i)] = map[string]any{
				"dtype": "F16", "shape": []int{tensorSide, tensorSide}, "data_offsets": []int{i * tensorSize, (i + 1) * tensorSize},
			}
		}
		header, err := json.Marshal(entries)
		if err != nil {
			return err
		}
		header = append(header, strings.Repeat(" ", -len(header)&7)...)
		file, err := os.Create(partial)
		if err != nil {
			return err
		}
		_, headerErr := file.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...))
		_, err = io.CopyN(file, rand.NewChaCha8([32]byte{2}), tensors*tensorSize)
		return errors.Join(headerErr, err, file.Close())
	})
}

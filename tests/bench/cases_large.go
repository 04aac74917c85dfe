package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"
)

const largeCopies = 10

var largeCases = []benchCase{
	{"large/pass", "time per byte of the pass over ten environments in one tar.gz, beside that over one", nanosPerByte, within(1.3), largePass},
	{"large/memory", "the server's peak memory in that pass", megabytes, atMost(512, megabytes), largeMemory},
}

func largePass(s *scope) (trial, error) {
	large, err := s.passOver(largeCopies)
	if err != nil {
		return trial{}, err
	}
	small, err := s.passOver(1)
	return trial{yarnfs: large, baseline: small, rounds: 1}, err
}

// largeMemory takes its figure from largePass if that has run.
func largeMemory(s *scope) (t trial, err error) {
	pass := func(*scope) (float64, error) { return 0, nil }
	if s.largePeak == 0 {
		pass, err = s.passOver(largeCopies)
	}
	return trial{rounds: 1, yarnfs: func(s *scope) (float64, error) {
		_, err := pass(s)
		return s.largePeak, err
	}}, err
}

// passOver measures the lease of a tar.gz without an index, in seconds for each unpacked byte.
func (s *scope) passOver(copies int) (measurement, error) {
	local, err := s.repeatedConda(copies)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	remote, err := s.upload(filepath.Base(local), file)
	return func(s *scope) (float64, error) {
		m, err := s.startMount()
		if err != nil {
			return 0, err
		}
		elapsed, err := timed(func() error {
			_, err := m.run([]string{"--archives", remote.url + "#env"}, fmt.Sprintf("env/%d/bin/python", copies-1), "-c", "import os")
			return err
		})
		all, listErr := m.client.Resources(s.ctx)
		if err := errors.Join(err, listErr); err != nil {
			return 0, err
		}
		if copies == largeCopies {
			s.note("Large pass", "ten copies of the environment, "+humanize.Bytes(uint64(all[0].Size))+" unpacked; it and its peer are packed alike.")
			s.largePeak, err = m.peakMemory()
		}
		return elapsed / float64(all[0].Size), err
	}, err
}

// repeatedConda returns a tar.gz that holds the environment in each of the folders 0, 1 and so on.
func (h *harness) repeatedConda(copies int) (string, error) {
	original, err := h.condaArchive(condaTarGz)
	if err != nil {
		return "", err
	}
	return keep(filepath.Join(filepath.Dir(original), fmt.Sprintf("env-x%d.tar.gz", copies)), func(partial string) error {
		file, err := os.Create(partial)
		if err != nil {
			return err
		}
		compressor := gzip.NewWriter(file)
		w := tar.NewWriter(compressor)
		for i := 0; i < copies && err == nil; i++ {
			err = copyMembers(w, original, fmt.Sprint(i))
		}
		return errors.Join(err, w.Close(), compressor.Close(), file.Close())
	})
}

func copyMembers(w *tar.Writer, archive, folder string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for r := tar.NewReader(unpacked); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		header.Name, header.Format = path.Join(folder, header.Name), tar.FormatPAX
		if header.Typeflag == tar.TypeLink {
			header.Linkname = path.Join(folder, header.Linkname)
		}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(w, r); err != nil {
			return err
		}
	}
}

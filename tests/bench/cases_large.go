package main

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
)

const largeCopies = 10

var largeCases = []benchCase{
	{"large/pass", "time per byte of the pass over ten environments in one tar.gz, compared with that over one", nanosPerByte, within(1.3), largePass},
	{"large/memory", "the server's peak memory in that pass", megabytes, atMost(512, megabytes), largeMemory},
}

// passCost has the time for each unpacked byte, and the server's peak memory.
type passCost struct{ perByte, memory float64 }

func (s *scope) passRounds() sharedRounds[passCost] {
	over := func(copies int) probe[passCost] {
		return lazily(func() (probe[passCost], error) { return s.passOver(copies) })
	}
	return share(s, "large pass", over(largeCopies), over(1))
}

func largePass(s *scope) (trial, error) {
	rounds := s.passRounds()
	perByte := func(c passCost) float64 { return c.perByte }
	return trial{rounds: 1, yarnfs: rounds.figure(0, perByte), peer: rounds.figure(1, perByte)}, nil
}

func largeMemory(s *scope) (trial, error) {
	return trial{rounds: 1, yarnfs: s.passRounds().figure(0, func(c passCost) float64 { return c.memory })}, nil
}

// passOver measures the lease of a tar.gz without an index.
func (s *scope) passOver(copies int) (probe[passCost], error) {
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
	return func(s *scope) (passCost, error) {
		m, err := s.startMount()
		if err != nil {
			return passCost{}, err
		}
		elapsed, err := timed(func() error {
			_, err := m.run([]string{"--archives", remote.url + "#env"}, fmt.Sprintf("env/%d/bin/python", copies-1), "-c", "import os")
			return err
		})
		all, listErr := m.client.Resources(s.ctx)
		peak, peakErr := m.peakMemory()
		if err := errors.Join(err, listErr, peakErr); err != nil {
			return passCost{}, err
		}
		return passCost{elapsed / float64(all[0].Size), peak}, nil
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

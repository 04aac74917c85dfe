package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// shipping is one way to put an input into HDFS.
type shipping struct {
	input    *input
	prepared preparation
	recorded *job // for the start pack; nil for the input's usual one
	slow     bool
}

var (
	indexedTarGz = shipping{input: envTarGz, prepared: withIndex}
	plainTarGz   = shipping{input: envTarGz}
	plainZip     = shipping{input: envZip}
)

// shipment is an input in HDFS, with its index and start pack if it is to have them.
type shipment struct {
	shipping
	upload
	size int64
}

func (s *scope) ship(how shipping) (shipment, error) {
	n, err := s.network(how.slow)
	if err != nil {
		return shipment{}, err
	}
	return s.shipTo(n, how)
}

func (s *scope) shipTo(n *network, how shipping) (shipment, error) {
	shipped := shipment{shipping: how}
	local, err := how.input.local(s.harness)
	if err != nil {
		return shipped, err
	}
	file, err := os.Open(local)
	if err != nil {
		return shipped, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return shipped, err
	}
	log.Printf("shipping %s", filepath.Base(local))
	shipped.size = info.Size()
	if shipped.upload, err = s.uploadTo(n, filepath.Base(local), file); err != nil {
		return shipped, err
	}
	if how == (shipping{input: envTarGz, prepared: withPack, slow: true}) {
		if err := n.logSlowLink(shipped.path); err != nil {
			return shipped, err
		}
	}
	switch how.prepared {
	case withIndex:
		err = s.run(s.yarnfs, "index", shipped.url)
	case withPack:
		err = s.recordPack(shipped)
	}
	return shipped, err
}

// recordPack takes an environment's pack from `import numpy`, unless the shipment names a job.
func (s *scope) recordPack(shipped shipment) error {
	recorded := cmp.Or(shipped.recorded, numpyJob)
	if shipped.input == jars {
		recorded = jvmJob
	}
	argv := recorded.argv(shipped.input.root)
	if err := s.run(slices.Concat([]string{s.yarnfs, "index", shipped.url + "#" + link, "--"}, argv)...); err != nil {
		return err
	}
	// The mount of a timed run ends with it, so another one shows that nodes accept the pack.
	return s.inScope(func(s *scope) error {
		m, err := s.startMount()
		if err != nil {
			return err
		}
		if _, err := m.run(shipped.flags("--fill", "none"), argv...); err != nil {
			return err
		}
		stats, err := m.stats()
		if err == nil && stats.PacksUsed != 1 {
			return fmt.Errorf("a node used %d start packs of %s", stats.PacksUsed, shipped.path)
		}
		return err
	})
}

// reset removes an index that the last round published, and makes sure of the start pack.
func (e shipment) reset() error {
	siblings, err := e.siblings()
	if e.prepared == asUploaded {
		for _, name := range siblings {
			err = errors.Join(err, e.network.Remove(path.Join(path.Dir(e.path), name)))
		}
		return err
	}
	hasPack := slices.ContainsFunc(siblings, func(name string) bool { return strings.HasSuffix(name, ".yarnfs-pack") })
	if err == nil && hasPack != (e.prepared == withPack) {
		return fmt.Errorf("%s has the sidecars %q", e.path, siblings)
	}
	return err
}

func (e shipment) flags(more ...string) []string {
	kind := "--archives"
	if e.input.plain {
		kind = "--files"
	}
	return append([]string{kind, e.url + "#" + link}, more...)
}

package handoff

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/yarnfs/yarnfs/internal/daemonlog"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// The memory's file has two places for a spec. They take turns, so that a kill leaves one whole.
const (
	firstSpecAt  = 32 << 20
	maxSpecBytes = (crashReportAt - firstSpecAt) / 2
)

// Spec reaches a server on its standard input.
type Spec struct {
	Version    int                `json:"shared_version"`
	MountPoint string             `json:"mount_point"`
	LocalDirs  []string           `json:"local_dirs"`
	Conf       *hadoopconf.Config `json:"conf"`
	Log        daemonlog.Options  `json:"log"`
	Private    bool               `json:"private"`

	// The keeper of an older release gives none of what follows.

	// Roles says that the keeper takes its Role.
	Roles      bool        `json:"roles"`
	Socket     string      `json:"socket"`
	ConfSource *ConfSource `json:"conf_source"`
}

// ConfSource is what a reload reads.
type ConfSource struct {
	// Dir is absolute, or empty.
	Dir       string   `json:"dir"`
	Overrides []string `json:"overrides"`
}

// ReadSpec is for a server.
func ReadSpec() (Spec, error) { return decodeSpec(os.Stdin) }

func decodeSpec(r io.Reader) (spec Spec, err error) {
	if err := json.NewDecoder(r).Decode(&spec); err != nil {
		return spec, fmt.Errorf("this command is for `yarnfs mount` to start: %w", err)
	}
	if spec.Version != Version {
		return spec, fmt.Errorf("the keeper has version %d of the request slots, and this server %d; drain the mount and start it again",
			spec.Version, Version)
	}
	return spec, nil
}

// HasSpec reports whether any server has called StoreSpec.
func (m *Memory) HasSpec() bool { return m.specAt.Load() != 0 }

// StoreSpec is for a server. It leaves the spec for a keeper that takes the mount over.
func (m *Memory) StoreSpec(f *os.File, spec Spec) error {
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	if len(text) > maxSpecBytes {
		return fmt.Errorf("the configuration is larger than %d MiB", maxSpecBytes>>20)
	}
	at := uint32(firstSpecAt)
	if m.specAt.Load() == at {
		at += maxSpecBytes
	}
	if _, err := f.WriteAt(text, int64(at)); err != nil {
		return err
	}
	m.specAt.Store(at)
	return nil
}

// StoredSpec returns the spec of the last server that served.
func (m *Memory) StoredSpec(f *os.File) (Spec, error) {
	return decodeSpec(io.NewSectionReader(f, int64(m.specAt.Load()), maxSpecBytes))
}

package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

const checkTimeout = 10 * time.Second

// generation is a binary and a configuration. The keeper holds both, so that a restart after a crash
// depends on no file that may have been changed since.
type generation struct {
	binary *os.File
	name   string
	spec   []byte
	shield oomShield
	// startTimeout bounds the time until a server is ready, during which all reads wait.
	startTimeout time.Duration
}

// loadGeneration reads the configuration that is now on disk.
func (k *keeper) loadGeneration(binary string) (*generation, error) {
	source := k.opts.ConfSource
	if source == nil {
		return nil, errors.New("the last keeper did not say where the configuration is; run `yarnfs mount` again, which adopts the mount")
	}
	conf, err := hadoopconf.Load(source.Dir, source.Overrides)
	if err != nil {
		return nil, err
	}
	if err := k.opts.CheckConfig(conf); err != nil {
		return nil, err
	}
	for _, w := range conf.Warnings() {
		k.log.Warn("configuration", "warning", w)
	}
	return k.newGeneration(binary, handoff.Spec{
		Version: handoff.Version, MountPoint: k.opts.MountPoint, LocalDirs: k.opts.LocalDirs, Conf: conf, Log: k.opts.Log, Private: k.opts.Private,
		Socket: k.opts.Socket, ConfSource: source,
	})
}

func (k *keeper) newGeneration(binary string, spec handoff.Spec) (g *generation, err error) {
	g = &generation{name: k.executable, shield: k.shield}
	if g.startTimeout, err = handoff.StartTimeout(spec.Conf); err != nil {
		return nil, err
	}
	spec.Roles = true
	if g.spec, err = json.Marshal(spec); err != nil {
		return nil, err
	}
	g.binary, err = os.Open(binary)
	return g, err
}

func (g *generation) close() { _ = g.binary.Close() }

func (g *generation) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, fmt.Sprintf("/proc/self/fd/%d", handoff.BinaryFD), slices.Concat([]string{handoff.ServerCommand}, args)...)
	cmd.Args[0], cmd.Dir, cmd.Stdin, cmd.ExtraFiles = g.name, "/", bytes.NewReader(g.spec), []*os.File{g.binary}
	return cmd
}

// check asks the binary whether it could take this mount over.
func (g *generation) check() error {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	cmd := g.command(ctx, "--"+handoff.CheckFlag)
	cmd.WaitDelay = time.Second
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	err := g.shield.without(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	if err == nil && output.String() != handoff.ReadyWord {
		err = errors.New("it is no yarnfs server")
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %.500s", g.name, err, bytes.TrimSpace(output.Bytes()))
	}
	return nil
}

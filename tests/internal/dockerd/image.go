package dockerd

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
)

// Image is a static busybox and a little more, so that tests need no public registry. Its bash is busybox's shell.
type Image struct {
	// Name starts with Registry, and has a tag.
	Name   string
	Config container.Config
	// Copied are files of this machine, which get the same paths.
	Copied []string
	// Groups, if set, is its /etc/group.
	Groups string
}

// Load gives the engine an image.
func (e *Engine) Load(image Image) error {
	layer, err := image.layer()
	if err != nil {
		return err
	}
	var saved archive
	saved.file("layer.tar", layer)
	saved.json("config.json", image.config(layer))
	saved.json("manifest.json", []map[string]any{{"Config": "config.json", "RepoTags": []string{image.Name}, "Layers": []string{"layer.tar"}}})
	content, err := saved.finish()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	progress, err := e.ImageLoad(ctx, bytes.NewReader(content))
	if err != nil {
		return err
	}
	defer progress.Close()
	said, _ := io.ReadAll(progress) // the image's absence shows a failure
	if _, err := e.ImageInspect(ctx, image.Name); err != nil {
		return fmt.Errorf("%w\n%s", err, said)
	}
	return nil
}

func (i Image) config(layer []byte) map[string]any {
	return map[string]any{
		"os": "linux", "architecture": runtime.GOARCH, "config": i.Config,
		"rootfs": map[string]any{"type": "layers", "diff_ids": []string{digest(layer)}},
	}
}

func (i Image) layer() ([]byte, error) {
	busybox := program("busybox")
	applets, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		return nil, err
	}
	var tree archive
	for _, dir := range []string{"bin/", "lib/"} {
		tree.add(tar.Header{Name: dir, Typeflag: tar.TypeDir, Mode: 0o755}, nil)
	}
	tree.copy(busybox, "/bin/busybox")
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" && applet != "bash" {
			tree.add(tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}, nil)
		}
	}
	tree.file("bin/bash", []byte("#!/bin/sh\nexec sh \"$@\"\n"))
	if i.Groups != "" {
		tree.add(tar.Header{Name: "etc/", Typeflag: tar.TypeDir, Mode: 0o755}, nil)
		tree.file("lib/group", []byte(i.Groups))
		tree.add(tar.Header{Name: "etc/group", Typeflag: tar.TypeSymlink, Linkname: "../lib/group"}, nil)
	}
	for _, path := range i.Copied {
		for dir := path[:strings.LastIndex(path, "/")]; dir != ""; dir = dir[:strings.LastIndex(dir, "/")] {
			tree.add(tar.Header{Name: dir[1:] + "/", Typeflag: tar.TypeDir, Mode: 0o755}, nil)
		}
		tree.copy(path, path)
	}
	return tree.finish()
}

// archive is a tar in memory. It keeps its errors for finish.
type archive struct {
	content bytes.Buffer
	writer  *tar.Writer
	names   []string
	err     error
}

func (a *archive) add(header tar.Header, content []byte) {
	if a.writer == nil {
		a.writer = tar.NewWriter(&a.content)
	}
	if slices.Contains(a.names, header.Name) { // the engine refuses a second entry
		return
	}
	a.names = append(a.names, header.Name)
	header.Size = int64(len(content))
	headerErr := a.writer.WriteHeader(&header)
	_, contentErr := a.writer.Write(content)
	a.err = errors.Join(a.err, headerErr, contentErr)
}

func (a *archive) file(name string, content []byte) {
	a.add(tar.Header{Name: name, Mode: 0o755}, content)
}

func (a *archive) copy(from, to string) {
	content, err := os.ReadFile(from)
	a.err = errors.Join(a.err, err)
	a.file(strings.TrimPrefix(to, "/"), content)
}

func (a *archive) json(name string, value any) {
	content, err := json.Marshal(value)
	a.err = errors.Join(a.err, err)
	a.file(name, content)
}

func (a *archive) finish() ([]byte, error) {
	err := errors.Join(a.err, a.writer.Close())
	return a.content.Bytes(), err
}

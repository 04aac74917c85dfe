package engine

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
)

const (
	groupFile         = "/etc/group"
	maxGroupFileBytes = 16 << 20
)

// checkGroups refuses a container whose /etc/group has a number for a group's name. The engine looks the user's
// gids up by name there, so such an image could give its container any group of the node.
// The check has a gap: an image can lead that path into a folder which the job changes during the start. The
// remedy is a list of trusted registries.
func checkGroups(ctx context.Context, engine *client.Client, id string) error {
	found, err := engine.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: groupFile})
	if err == nil && found.Stat.LinkTarget != "" { // the engine has resolved it to the end
		found.Content.Close()
		found, err = engine.CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: found.Stat.LinkTarget})
	}
	if errdefs.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("read the image's %s: %w", groupFile, err)
	}
	defer found.Content.Close()
	content := tar.NewReader(found.Content)
	header, err := content.Next()
	if err != nil {
		return fmt.Errorf("read the image's %s: %w", groupFile, err)
	} else if header.Size > maxGroupFileBytes {
		return fmt.Errorf("the image's %s is over the limit of %d MiB", groupFile, maxGroupFileBytes>>20)
	}
	text, err := io.ReadAll(content)
	if err != nil {
		return fmt.Errorf("read the image's %s: %w", groupFile, err)
	}
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		_, notNumber := strconv.ParseUint(fields[0], 10, 32)
		if notNumber == nil && (len(fields) < 3 || fields[2] != fields[0]) {
			return fmt.Errorf("the image's %s has a group named %s with another gid, which would pass for the node's group of that number", groupFile, fields[0])
		}
	}
	return nil
}

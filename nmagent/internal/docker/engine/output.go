package engine

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/client"
)

// output copies a container's streams to its logs.
type output struct {
	stdout, stderr io.Writer

	mu sync.Mutex
	// copied is closed when the last attach has copied all.
	copied chan struct{}
	// gap says why some of the output is missing, if it is.
	gap string
}

// attach returns once the engine sends all further output here.
func (o *output) attach(ctx context.Context, engine *client.Client, id string) error {
	stream, err := engine.ContainerAttach(ctx, id, client.ContainerAttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	earlier, copied := o.copied, make(chan struct{})
	o.copied = copied
	go func() {
		defer close(copied)
		defer stream.Close()
		if earlier != nil {
			<-earlier
		}
		if _, err := stdcopy.StdCopy(logWriter{o, o.stdout}, logWriter{o, o.stderr}, stream.Reader); err != nil {
			o.noteGap(err)
		}
	}()
	return nil
}

func (o *output) noteGap(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.gap == "" {
		o.gap = fmt.Sprintf("Some of the container's output may be missing: %.300v.", cause)
	}
}

// drained is closed when the streams have ended.
func (o *output) drained() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.copied
}

func (o *output) problem() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.gap
}

// logWriter goes on after a failed write, since a stream that nobody reads would hold up the container.
type logWriter struct {
	of  *output
	log io.Writer
}

func (l logWriter) Write(p []byte) (int, error) {
	if _, err := l.log.Write(p); err != nil {
		l.of.noteGap(err)
	}
	return len(p), nil
}

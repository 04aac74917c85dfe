package submit

import (
	"bytes"
	"io"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// maxLine is how much of a line is held back while its newline has not come.
const maxLine = 1 << 20

// lineWriter merges the output of containers, and keeps their lines apart.
type lineWriter struct {
	out io.Writer
	// direct passes each byte on at once, for a job of one task.
	direct  bool
	partial map[api.ContainerID][]byte
	// unfinished is the container whose line the output ends within.
	unfinished api.ContainerID
}

func newLineWriter(out io.Writer, direct bool) *lineWriter {
	return &lineWriter{out: out, direct: direct, partial: map[api.ContainerID][]byte{}}
}

func (w *lineWriter) write(from api.ContainerID, data []byte, last bool) error {
	held := w.partial[from]
	held = append(held, data...)
	whole := 0
	if i := bytes.LastIndexByte(data, '\n'); i >= 0 {
		whole = len(held) - len(data) + i + 1
	}
	if last || w.direct || len(held)-whole > maxLine {
		whole = len(held)
	}
	switch {
	case whole == len(held):
		delete(w.partial, from)
	case whole == 0:
		w.partial[from] = held
	default:
		w.partial[from] = bytes.Clone(held[whole:])
	}
	if whole == 0 {
		return nil
	}
	text := held[:whole]
	if w.unfinished != "" && w.unfinished != from {
		text = append([]byte{'\n'}, text...)
	}
	w.unfinished = from
	if text[len(text)-1] == '\n' {
		w.unfinished = ""
	}
	if _, err := w.out.Write(text); err != nil {
		return outputError{err}
	}
	return nil
}

// outputError means that the user's end takes no more, as after `| head`.
type outputError struct{ error }

func (e outputError) Unwrap() error { return e.error }

// flush writes what is held of containers whose last byte never came.
func (w *lineWriter) flush() error {
	for from := range w.partial {
		if err := w.write(from, nil, true); err != nil {
			return err
		}
	}
	return nil
}

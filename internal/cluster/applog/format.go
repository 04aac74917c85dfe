package applog

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// The package comment describes a node's file.
const (
	magic       = "YARNFSLG"
	version     = 1
	trailerSize = int64(8 + 4 + len(magic)) // the table's offset, the version, the magic
	// maxTable is room for a million logs.
	maxTable   = 256 << 20
	readBuffer = 64 << 10
)

var errDamaged = errors.New("it is damaged, or is no file of yarnfs logs")

// Log is a log, and the way to its bytes.
type Log struct {
	api.LogFile
	Open func() (io.ReadCloser, error)
	// Live says that its node had it when it was listed.
	Live bool
}

// Describe never gives nil.
func Describe(logs []Log) []api.LogFile {
	files := make([]api.LogFile, len(logs))
	for i, log := range logs {
		files[i] = log.LogFile
	}
	return files
}

// key names a log, whatever its size.
type key struct {
	container api.ContainerID
	name      string
}

func keyOf(f api.LogFile) key { return key{f.Container, f.Name} }

// entry is a line of the table. It has fields of its own, so that the wire's cannot change the format.
type entry struct {
	Container api.ContainerID `json:"container"`
	RequestID int64           `json:"request_id"`
	Master    bool            `json:"master,omitempty"`
	Name      string          `json:"name"`
	Size      int64           `json:"size"`
	Offset    int64           `json:"offset"`
	Length    int64           `json:"length"`
	// ExitCode and Reason are the container's, if its node knew them.
	ExitCode *int   `json:"exit_code,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

type countingWriter struct {
	io.Writer
	count int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.count += int64(n)
	return n, err
}

// encode takes no more of a log than its Size, and records less if it has shrunk.
func encode(w io.Writer, logs []Log) error {
	out := &countingWriter{Writer: w}
	compressor, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // the level is valid
	table, buffer := make([]entry, len(logs)), make([]byte, readBuffer)
	for i, log := range logs {
		table[i] = entry{Container: log.Container, RequestID: log.RequestID, Master: log.Master, Name: log.Name, Offset: out.count}
		if log.End.Known() {
			table[i].ExitCode, table[i].Reason = &log.End.ExitCode, log.End.Reason
		}
		if log.Size == 0 {
			continue
		}
		body, err := log.Open()
		if err != nil {
			return err
		}
		compressor.Reset(out)
		table[i].Size, err = io.CopyBuffer(compressor, io.LimitReader(body, log.Size), buffer)
		if err := errors.Join(err, body.Close(), compressor.Close()); err != nil {
			return err
		}
		table[i].Length = out.count - table[i].Offset
	}
	trailer := binary.BigEndian.AppendUint64(nil, uint64(out.count))
	trailer = append(binary.BigEndian.AppendUint32(trailer, version), magic...)
	compressor.Reset(out)
	text := &countingWriter{Writer: compressor}
	lines := json.NewEncoder(text)
	for _, e := range table {
		if err := lines.Encode(e); err != nil {
			return err
		}
	}
	if text.count > maxTable {
		return fmt.Errorf("%d logs are too many for one file", len(logs))
	}
	if err := compressor.Close(); err != nil {
		return err
	}
	_, err := out.Write(trailer)
	return err
}

// ranges opens a part of a file.
type ranges func(offset, length int64) (io.ReadCloser, error)

// decode reads the table alone.
func decode(open ranges, size, limit int64) ([]Log, error) {
	end := size - trailerSize
	start, err := readTrailer(open, end)
	if err != nil {
		return nil, err
	}
	table, err := decompress(open, start, end-start)
	if err != nil {
		return nil, err
	}
	defer table.Close()
	var logs []Log
	text := &io.LimitedReader{R: table, N: limit + 1}
	for lines := json.NewDecoder(text); ; {
		var e entry
		switch err := lines.Decode(&e); {
		case text.N == 0:
			return nil, fmt.Errorf("its table of contents is over the limit of %s", humanize.IBytes(uint64(limit)))
		case errors.Is(err, io.EOF):
			return logs, nil
		case err != nil:
			return nil, fmt.Errorf("read its table of contents: %w", err)
		}
		if _, err := api.ParseContainerID(string(e.Container)); err != nil || min(e.Size, e.Offset, e.Length) < 0 || e.Length > start-e.Offset {
			return nil, errDamaged
		}
		logs = append(logs, e.log(open))
	}
}

// readTrailer gives the table's offset.
func readTrailer(open ranges, at int64) (int64, error) {
	if at < 0 {
		return 0, errDamaged
	}
	body, err := open(at, trailerSize)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	var trailer [trailerSize]byte
	if _, err := io.ReadFull(body, trailer[:]); err != nil {
		return 0, err
	}
	start, found := binary.BigEndian.Uint64(trailer[:]), binary.BigEndian.Uint32(trailer[8:])
	switch {
	case string(trailer[12:]) != magic:
		return 0, errDamaged
	case found > version:
		return 0, fmt.Errorf("it has format version %d, and this yarnfs reads only %d; upgrade yarnfs", found, version)
	case found == 0 || start >= uint64(at):
		return 0, errDamaged
	}
	return int64(start), nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

func decompress(open ranges, offset, length int64) (io.ReadCloser, error) {
	body, err := open(offset, length)
	if err != nil {
		return nil, err
	}
	plain, err := gzip.NewReader(bufio.NewReaderSize(body, int(min(length, readBuffer))))
	if errors.Is(err, io.EOF) || errors.Is(err, gzip.ErrHeader) {
		err = errDamaged
	}
	if err != nil {
		return nil, errors.Join(err, body.Close())
	}
	return readCloser{plain, body}, nil
}

func (e entry) log(open ranges) Log {
	file := api.LogFile{Container: e.Container, RequestID: e.RequestID, Master: e.Master, Name: e.Name, Size: e.Size}
	if e.ExitCode != nil {
		file.End = api.NewEnd(*e.ExitCode, e.Reason)
	}
	return Log{LogFile: file, Open: func() (io.ReadCloser, error) {
		if e.Size == 0 {
			return io.NopCloser(io.MultiReader()), nil
		}
		body, err := decompress(open, e.Offset, e.Length)
		if err != nil {
			return nil, err
		}
		return &sizedReader{body, e.Size}, nil
	}}
}

// sizedReader fails unless there are exactly left more bytes.
type sizedReader struct {
	io.ReadCloser
	left int64
}

func (r *sizedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.left -= int64(n)
	if r.left < 0 || r.left > 0 && errors.Is(err, io.EOF) {
		return 0, errDamaged
	}
	return n, err
}

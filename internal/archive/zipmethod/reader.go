// Package zipmethod decodes the zip methods that Go's library lacks: Deflate64, Implode and Shrink.
//
// A reader takes no byte beyond the data that it decodes, so its source can go on to the next member.
// It returns an error of the source as it is, and io.ErrUnexpectedEOF if the source ends early.
package zipmethod

import (
	"io"
	"slices"
)

const (
	// maxDistance is the furthest that a match of any method reaches back.
	maxDistance = 64 << 10
	batchSize   = 64 << 10
)

// A decoder appends a few bytes, or none, to the output so far. It returns io.EOF at the end of the data.
type decoder interface {
	step(out []byte) ([]byte, error)
}

// reader runs a decoder, and keeps as much output as a match can refer to.
type reader struct {
	decoder decoder
	bits    *bitReader
	left    int64 // of the output, for the methods that have no end marker
	out     []byte
	read    int // how much of out was handed over
	err     error
}

func (r *reader) Read(p []byte) (int, error) {
	if r.read == len(r.out) {
		r.decodeBatch()
	}
	if r.read == len(r.out) {
		return 0, r.err
	}
	n := copy(p, r.out[r.read:])
	r.read += n
	return n, nil
}

func (r *reader) decodeBatch() {
	r.out = slices.Delete(r.out, 0, max(len(r.out)-maxDistance, 0))
	r.read = len(r.out)
	for r.err == nil && len(r.out)-r.read < batchSize {
		r.err = r.step()
	}
}

func (r *reader) step() error {
	if r.left <= 0 {
		return io.EOF
	}
	out, err := r.decoder.step(r.out)
	if r.bits.err != nil {
		return r.bits.err // the decoder saw made-up bits, so neither its output nor its error counts
	}
	if err != nil {
		return err
	}
	r.left -= int64(len(out) - len(r.out))
	r.out = out
	return nil
}

// appendMatch repeats output from distance bytes back. The match may overlap itself.
func appendMatch(out []byte, distance, length int) []byte {
	from, end := len(out)-distance, len(out)+length
	for len(out) < end {
		n := min(len(out)-from, end-len(out))
		out = append(out, out[from:from+n]...)
	}
	return out
}

// Package tokenfile reads and writes Hadoop's credentials files. The HDFS library's own parser
// refuses the protobuf format.
package tokenfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

const (
	magic = "HDTS"

	formatWritable = 0
	formatProtobuf = 1

	maxFileSize = 1 << 20
	maxTokens   = 4096
)

var errTruncated = errors.New("the credentials file is truncated or damaged")

// Token is one delegation token.
type Token struct {
	Identifier, Password []byte
	Kind, Service        string
}

// String leaves out the secret, so that a token is safe in a message.
func (t Token) String() string { return t.Kind + " for " + t.Service }

// Parse returns the tokens of a credentials file, and ignores its secret keys.
// The tokens share memory with data.
func Parse(data []byte) ([]Token, error) {
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("the credentials file has %d bytes; the limit is %d", len(data), maxFileSize)
	}
	body, ok := bytes.CutPrefix(data, []byte(magic))
	if !ok || len(body) == 0 {
		return nil, errors.New("not a Hadoop credentials file")
	}
	switch body[0] {
	case formatWritable:
		return parseWritable(body[1:])
	case formatProtobuf:
		return parseProtobuf(body[1:])
	}
	return nil, fmt.Errorf("the credentials file has the unknown format %d", body[0])
}

// Marshal writes a credentials file in the Writable format, which every Hadoop version reads.
func Marshal(tokens []Token) []byte {
	data := AppendLength(append([]byte(magic), formatWritable), len(tokens))
	for _, t := range tokens {
		alias := []byte(t.Service)
		for _, field := range [][]byte{alias, t.Identifier, t.Password, []byte(t.Kind), []byte(t.Service)} {
			data = append(AppendLength(data, len(field)), field...)
		}
	}
	const secretKeys = 0
	return AppendLength(data, secretKeys)
}

func parseProtobuf(body []byte) ([]Token, error) {
	messages, err := wire.Split(body, 1)
	if err != nil || len(messages) == 0 {
		return nil, errTruncated
	}
	var tokens []Token
	messages[0].Each(1, func(entry wire.Message) {
		if t := entry.Bytes(2); len(tokens) <= maxTokens {
			tokens = append(tokens, Token{Identifier: t.Bytes(1), Password: t.Bytes(2), Kind: t.Text(3), Service: t.Text(4)})
		}
	})
	if len(tokens) > maxTokens {
		return nil, errTooMany
	}
	return tokens, nil
}

var errTooMany = fmt.Errorf("the credentials file has more than %d tokens", maxTokens)

func parseWritable(body []byte) ([]Token, error) {
	count, body, ok := cutLength(body)
	if !ok {
		return nil, errTruncated
	}
	if count > maxTokens {
		return nil, errTooMany
	}
	var tokens []Token
	for range count {
		var fields [5][]byte // the first is an alias
		for i := range fields {
			var size int
			if size, body, ok = cutLength(body); !ok {
				return nil, errTruncated
			}
			fields[i], body = body[:size:size], body[size:]
		}
		tokens = append(tokens, Token{Identifier: fields[1], Password: fields[2], Kind: string(fields[3]), Service: string(fields[4])})
	}
	return tokens, nil
}

// Hadoop's variable-length integer is one byte up to 127, or else vintBase-n and then n bytes.
const vintBase = 0x90

// cutLength reads a count of bytes or entries, which cannot exceed the bytes that follow it.
func cutLength(b []byte) (length int, rest []byte, ok bool) {
	if len(b) == 0 {
		return 0, nil, false
	}
	length, rest = int(b[0]), b[1:]
	if length > 127 {
		width := vintBase - length
		if width < 1 || width > 3 || width > len(rest) {
			return 0, nil, false
		}
		length = 0
		for _, digit := range rest[:width] {
			length = length<<8 | int(digit)
		}
		rest = rest[width:]
	}
	return length, rest, length <= len(rest)
}

// AppendLength appends a length as Hadoop's WritableUtils.writeVInt does.
func AppendLength(b []byte, length int) []byte {
	if length <= 127 {
		return append(b, byte(length))
	}
	digits := bytes.TrimLeft(binary.BigEndian.AppendUint32(nil, uint32(length)), "\x00")
	return append(append(b, byte(vintBase-len(digits))), digits...)
}

// MaxBytes bounds a credentials file that is passed on to a mount.
const MaxBytes = 256 << 10

// Package tokenfile reads and writes Hadoop's credentials files. The HDFS library's own parser
// refuses the protobuf format.
package tokenfile

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

const (
	magic = "HDTS"

	formatWritable = 0
	formatProtobuf = 1

	maxFileSize = 1 << 20
	maxTokens   = 4096
)

// MaxBytes bounds a credentials file that is passed on to a mount.
const MaxBytes = 256 << 10

var errTruncated = errors.New("the credentials file is truncated or damaged")

// These are the kinds of token that a source needs.
const (
	KindHDFS = "HDFS_DELEGATION_TOKEN"
	KindKMS  = "kms-dt"
)

// Token is one delegation token.
type Token struct {
	Identifier, Password []byte
	Kind, Service        string
	// Alias is the name under which a file has the token. If it is empty, Marshal takes Service.
	Alias string
}

// String leaves out the secret, so that a token is safe in a message.
func (t Token) String() string { return t.Kind + " for " + t.Service }

// Parse returns the tokens of a credentials file, and ignores its secret keys.
// The tokens share memory with data.
func Parse(data []byte) ([]Token, error) {
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("the credentials file is larger than the limit of %d MiB", maxFileSize>>20)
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
		data = appendFields(data, []byte(cmp.Or(t.Alias, t.Service)))
		data = t.appendWritable(data)
	}
	const secretKeys = 0
	return AppendLength(data, secretKeys)
}

func (t Token) appendWritable(data []byte) []byte {
	return appendFields(data, t.Identifier, t.Password, []byte(t.Kind), []byte(t.Service))
}

func appendFields(data []byte, fields ...[]byte) []byte {
	for _, field := range fields {
		data = append(AppendLength(data, len(field)), field...)
	}
	return data
}

// URLString is the form in which Hadoop's web servers give and take a token. It holds the secret.
func (t Token) URLString() string { return base64.RawURLEncoding.EncodeToString(t.appendWritable(nil)) }

// ParseURLString reads what URLString wrote.
func ParseURLString(text string) (Token, error) {
	data, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	token, _, ok := cutToken(data)
	if err != nil || !ok {
		return Token{}, errors.New("not a delegation token")
	}
	return token, nil
}

// Proto is the token as a TokenProto, which calls to a NameNode carry.
func (t Token) Proto() wire.Message {
	return wire.Message{}.WithBytes(1, t.Identifier).WithBytes(2, t.Password).WithText(3, t.Kind).WithText(4, t.Service)
}

// FromProto reads a TokenProto.
func FromProto(m wire.Message) Token {
	return Token{Identifier: m.Bytes(1), Password: m.Bytes(2), Kind: m.Text(3), Service: m.Text(4)}
}

func parseProtobuf(body []byte) ([]Token, error) {
	messages, err := wire.Split(body, 1)
	if err != nil || len(messages) == 0 {
		return nil, errTruncated
	}
	var tokens []Token
	messages[0].Each(1, func(entry wire.Message) {
		if len(tokens) <= maxTokens {
			token := FromProto(entry.Bytes(2))
			token.Alias = entry.Text(1)
			tokens = append(tokens, token)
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
		var alias []byte
		var token Token
		if alias, body, ok = cutField(body); ok {
			token, body, ok = cutToken(body)
		}
		if !ok {
			return nil, errTruncated
		}
		token.Alias = string(alias)
		tokens = append(tokens, token)
	}
	return tokens, nil
}

func cutToken(b []byte) (t Token, rest []byte, ok bool) {
	var fields [4][]byte
	for i := range fields {
		if fields[i], b, ok = cutField(b); !ok {
			return Token{}, nil, false
		}
	}
	return Token{Identifier: fields[0], Password: fields[1], Kind: string(fields[2]), Service: string(fields[3])}, b, true
}

func cutField(b []byte) (field, rest []byte, ok bool) {
	size, b, ok := cutLength(b)
	if !ok {
		return nil, nil, false
	}
	return b[:size:size], b[size:], true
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

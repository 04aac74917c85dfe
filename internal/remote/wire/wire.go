// Package wire builds and reads small protobuf messages by field number. The HDFS library keeps
// its generated types internal, and we need only a handful of fields.
package wire

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed means bytes that are not a protobuf message.
var ErrMalformed = errors.New("malformed protobuf message")

// Message is an encoded message. Setting a field again overrides it, since the last value wins.
type Message []byte

// WithUint appends an unsigned or enum field.
func (m Message) WithUint(field protowire.Number, value uint64) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

// WithBytes appends a bytes or message field.
func (m Message) WithBytes(field protowire.Number, value []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// WithText appends a string field.
func (m Message) WithText(field protowire.Number, value string) Message {
	return m.WithBytes(field, []byte(value))
}

// Uint reads an unsigned or enum field, or gives 0.
func (m Message) Uint(field protowire.Number) (value uint64) {
	m.eachUint(field, func(next uint64) { value = next })
	return value
}

// Uints reads a repeated unsigned or enum field that is not packed.
func (m Message) Uints(field protowire.Number) (values []uint64) {
	m.eachUint(field, func(next uint64) { values = append(values, next) })
	return values
}

func (m Message) eachUint(field protowire.Number, visit func(uint64)) {
	m.scan(func(number protowire.Number, kind protowire.Type, raw []byte) {
		if number != field {
			return
		}
		switch kind {
		case protowire.VarintType:
			value, _ := protowire.ConsumeVarint(raw)
			visit(value)
		case protowire.Fixed32Type:
			visit(uint64(binary.LittleEndian.Uint32(raw)))
		case protowire.Fixed64Type:
			visit(binary.LittleEndian.Uint64(raw))
		}
	})
}

// Bytes reads a bytes or message field, or gives nil.
func (m Message) Bytes(field protowire.Number) (value Message) {
	m.Each(field, func(next Message) { value = next })
	return value
}

// Text reads a string field.
func (m Message) Text(field protowire.Number) string { return string(m.Bytes(field)) }

// All reads a repeated bytes or message field.
func (m Message) All(field protowire.Number) (values []Message) {
	m.Each(field, func(next Message) { values = append(values, next) })
	return values
}

// Without returns a copy that lacks a field.
func (m Message) Without(field protowire.Number) Message {
	rest := Message{}
	m.scan(func(number protowire.Number, kind protowire.Type, raw []byte) {
		if number != field {
			rest = append(protowire.AppendTag(rest, number, kind), raw...)
		}
	})
	return rest
}

// Each visits the values of a repeated bytes or message field.
func (m Message) Each(field protowire.Number, visit func(Message)) {
	m.scan(func(number protowire.Number, kind protowire.Type, raw []byte) {
		if number == field && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(raw)
			visit(value[:len(value):len(value)])
		}
	})
}

// scan visits fields up to the first malformed one, and reports whether there was none.
func (m Message) scan(visit func(protowire.Number, protowire.Type, []byte)) bool {
	for len(m) > 0 {
		number, kind, size := protowire.ConsumeField(m)
		if size < 0 {
			return false
		}
		_, _, tagSize := protowire.ConsumeTag(m)
		visit(number, kind, m[tagSize:size])
		m = m[size:]
	}
	return true
}

// Join appends each message to b behind its length, as Java's writeDelimitedTo does.
func Join(b []byte, messages ...Message) []byte {
	for _, m := range messages {
		b = protowire.AppendBytes(b, m)
	}
	return b
}

// Split undoes Join for at most limit messages.
func Split(b []byte, limit int) ([]Message, error) {
	var messages []Message
	for len(b) > 0 {
		m, size := protowire.ConsumeBytes(b)
		if size < 0 || len(messages) == limit || !Message(m).scan(func(protowire.Number, protowire.Type, []byte) {}) {
			return nil, ErrMalformed
		}
		messages, b = append(messages, m[:len(m):len(m)]), b[size:]
	}
	return messages, nil
}

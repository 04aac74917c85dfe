package ipc

import (
	"crypto/rand"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// Request is one call. Sending it again is safe: the NameNode knows a repeat by its Header.
type Request struct {
	Header wire.Message // RpcRequestHeaderProto
	Target wire.Message // RequestHeaderProto
	Body   wire.Message
}

// ParseRequest reads a packet as a client writes it.
func ParseRequest(packet []byte) (Request, error) {
	parts, err := wire.Split(packet[min(4, len(packet)):], 3)
	if err != nil || len(parts) != 3 {
		return Request{}, wire.ErrMalformed
	}
	return Request{Header: parts[0], Target: parts[1], Body: parts[2]}, nil
}

// Method is the name of the call, such as getFileInfo.
func (r Request) Method() string { return r.Target.Text(1) }

// Success is the packet that answers the request with body.
func (r Request) Success(body wire.Message) []byte {
	return packet(wire.Message{}.WithUint(1, r.callID()).WithUint(2, statusSuccess), body)
}

// Failure is the packet that answers the request with an exception of no particular class.
func (r Request) Failure() []byte {
	return packet(wire.Message{}.WithUint(1, r.callID()).WithUint(2, statusError))
}

func (r Request) callID() uint64 {
	return uint64(uint32(protowire.DecodeZigZag(r.Header.Uint(3))))
}

// NewRequest makes a call that the library does not offer.
func NewRequest(method string, body wire.Message) Request {
	const clientIDField, protocolVersion = 4, 1
	// The NameNode knows a repeat by the client's id and the call's, so each request is a client of its own.
	clientID := make([]byte, 16)
	_, _ = rand.Read(clientID) // it never fails
	return Request{
		Header: controlHeader(0).WithBytes(clientIDField, clientID),
		Target: wire.Message{}.WithText(1, method).WithText(2, clientProtocol).WithUint(3, protocolVersion),
		Body:   body,
	}
}

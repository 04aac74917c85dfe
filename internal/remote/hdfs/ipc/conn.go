// Package ipc is a connection to a NameNode: Hadoop's RPC framing and its SASL logins. It carries
// calls that the HDFS library has encoded. The library's own token login does not work, and its
// Kerberos login sends requests in clear even under privacy.
package ipc

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

const (
	clientProtocol = "org.apache.hadoop.hdfs.protocol.ClientProtocol"
	// maxPacket is the default of Hadoop's ipc.maximum.response.length.
	maxPacket = 128 << 20

	// A connection starts with one of these: the protocol's name and version, and whether SASL follows.
	helloSimple = "hrpc\x09\x00\x00"
	helloSASL   = "hrpc\x09\x00\xdf"

	contextCallID = -3
	saslCallID    = -33

	statusSuccess = 0
	statusError   = 1
	statusFatal   = 2
)

var errHungUp = errors.New("the NameNode closed the connection")

// RemoteError is an exception that the NameNode threw.
type RemoteError struct {
	// Class is the Java class without its package.
	Class string
	// Message is the first line; a stack trace is left out.
	Message string
	// Fatal means that the NameNode refused the connection, and not only one call.
	Fatal bool
}

func (e *RemoteError) Error() string { return e.Class + ": " + e.Message }

// Conn carries one call at a time. Its owner sets deadlines on the socket, and closes it.
type Conn struct {
	socket    net.Conn
	in        *bufio.Reader
	layer     sasl.Layer // nil unless traffic is signed or sealed
	unwrapped bytes.Buffer
}

// Simple opens a connection on which the user's name is only a claim.
func Simple(socket net.Conn, user string) (*Conn, error) {
	c := &Conn{socket: socket, in: bufio.NewReader(socket)}
	_, err := socket.Write(append([]byte(helloSimple), claimName(user)...))
	return c, err
}

// claimName is the packet that tells a server without Kerberos who the user is.
func claimName(user string) []byte {
	context := wire.Message{}.WithBytes(2, wire.Message{}.WithText(1, user)).WithText(3, clientProtocol)
	return packet(controlHeader(contextCallID), context)
}

// Call returns the body of the reply. Only after a RemoteError that is not Fatal, or none, is the
// connection fit for another call.
func (c *Conn) Call(r Request) (wire.Message, error) {
	if err := c.send(packet(r.Header, r.Target, r.Body)); err != nil {
		return nil, err
	}
	var in io.Reader = c.in
	if c.layer != nil {
		in = unwrapper{c}
	}
	return readReply(in, r.callID())
}

func (c *Conn) send(packet []byte) error {
	if c.layer == nil {
		_, err := c.socket.Write(packet)
		return err
	}
	wrapped, err := c.layer.Wrap(packet)
	if err != nil {
		return err
	}
	return c.sendSASL(saslMessage(stateWrap).WithBytes(saslToken, wrapped))
}

// unwrapper reads the stream that the server's SASL messages carry.
type unwrapper struct{ *Conn }

func (u unwrapper) Read(b []byte) (int, error) {
	for u.unwrapped.Len() == 0 {
		message, err := u.receiveSASL()
		if err != nil {
			return 0, err
		}
		plain, err := u.layer.Unwrap(message.Bytes(saslToken))
		if err != nil {
			return 0, err
		}
		u.unwrapped.Write(plain)
	}
	return u.unwrapped.Read(b)
}

func readReply(in io.Reader, callID uint64) (wire.Message, error) {
	var size uint32
	if err := binary.Read(in, binary.BigEndian, &size); err != nil {
		return nil, nameEOF(err)
	}
	if size > maxPacket {
		return nil, errors.New("the reply is not Hadoop RPC; is this the NameNode's RPC port?")
	}
	// Memory grows with what arrives, not with what the peer announces.
	var data bytes.Buffer
	if _, err := io.CopyN(&data, in, int64(size)); err != nil {
		return nil, nameEOF(err)
	}
	parts, err := wire.Split(data.Bytes(), 2)
	if err != nil || len(parts) == 0 {
		return nil, fmt.Errorf("reply: %w", wire.ErrMalformed)
	}
	header := parts[0]
	status := header.Uint(2)
	if status != statusFatal && header.Uint(1) != callID {
		return nil, errors.New("the reply belongs to another call")
	}
	if status != statusSuccess {
		class := header.Text(4)
		message, _, _ := strings.Cut(header.Text(5), "\n")
		return nil, &RemoteError{Class: class[strings.LastIndexAny(class, ".$")+1:], Message: message, Fatal: status == statusFatal}
	}
	if len(parts) != 2 {
		return nil, fmt.Errorf("reply: %w", wire.ErrMalformed)
	}
	return parts[1], nil
}

func nameEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errHungUp
	}
	return err
}

func packet(messages ...wire.Message) []byte {
	b := wire.Join(make([]byte, 4, 256), messages...)
	binary.BigEndian.PutUint32(b, uint32(len(b)-4))
	return b
}

// controlHeader heads a message that is not a call.
func controlHeader(callID int64) wire.Message {
	const protobufKind, finalPacket = 2, 0
	return wire.Message{}.WithUint(1, protobufKind).WithUint(2, finalPacket).
		WithUint(3, protowire.EncodeZigZag(callID)).WithBytes(4, nil)
}

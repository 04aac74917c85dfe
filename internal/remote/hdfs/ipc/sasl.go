package ipc

import (
	"bufio"
	"fmt"
	"net"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// States and fields of RpcSaslProto.
const (
	stateSuccess   = 0
	stateNegotiate = 1
	stateInitiate  = 2
	stateResponse  = 4
	stateWrap      = 5

	saslState = 2
	saslToken = 3
	saslAuths = 4
)

// Mechanism is a way to log in. It serves one connection.
type Mechanism interface {
	// method is Hadoop's name for it.
	method() string
	// start answers the server's offer.
	start(offer wire.Message, least sasl.Protection) ([]byte, error)
	// respond answers a challenge.
	respond(challenge []byte, least sasl.Protection) ([]byte, error)
	// finish checks that the server has proved itself. The layer is nil under Authentication.
	finish(last []byte) (sasl.Layer, error)
}

// Login opens a connection through SASL, at the weakest level on offer that is not below least.
func Login(socket net.Conn, mechanism Mechanism, least sasl.Protection) (*Conn, error) {
	c := &Conn{socket: socket, in: bufio.NewReader(socket)}
	if _, err := socket.Write([]byte("hrpc\x09\x00\xdf")); err != nil {
		return nil, err
	}
	reply, err := c.exchangeSASL(saslMessage(stateNegotiate))
	if err != nil {
		return nil, err
	}
	var offer wire.Message
	reply.Each(saslAuths, func(auth wire.Message) {
		if auth.Text(1) == mechanism.method() {
			offer = auth
		}
	})
	if offer == nil {
		return nil, fmt.Errorf("%w: the NameNode does not offer %s authentication; check hadoop.security.authentication", sasl.ErrLogin, mechanism.method())
	}
	token, err := mechanism.start(offer, least)
	if err != nil {
		return nil, err
	}
	choice := wire.Message{}.WithText(1, offer.Text(1)).WithText(2, offer.Text(2)).WithText(3, offer.Text(3)).WithText(4, offer.Text(4))
	reply, err = c.exchangeSASL(saslMessage(stateInitiate).WithBytes(saslToken, token).WithBytes(saslAuths, choice))
	for err == nil && reply.Uint(saslState) != stateSuccess {
		if token, err = mechanism.respond(reply.Bytes(saslToken), least); err == nil {
			reply, err = c.exchangeSASL(saslMessage(stateResponse).WithBytes(saslToken, token))
		}
	}
	if err != nil {
		return nil, err
	}
	if c.layer, err = mechanism.finish(reply.Bytes(saslToken)); err != nil {
		return nil, err
	}
	// The connection's context names no user, since the login has already identified one.
	return c, c.send(packet(controlHeader(contextCallID), wire.Message{}.WithText(3, clientProtocol)))
}

func saslMessage(state uint64) wire.Message { return wire.Message{}.WithUint(saslState, state) }

func (c *Conn) sendSASL(message wire.Message) error {
	_, err := c.socket.Write(packet(controlHeader(saslCallID), message))
	return err
}

func (c *Conn) receiveSASL() (wire.Message, error) {
	const unsignedCallID = 1<<32 + saslCallID
	return readReply(c.in, unsignedCallID)
}

func (c *Conn) exchangeSASL(message wire.Message) (wire.Message, error) {
	if err := c.sendSASL(message); err != nil {
		return nil, err
	}
	return c.receiveSASL()
}

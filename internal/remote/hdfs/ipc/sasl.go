package ipc

import (
	"bufio"
	"fmt"
	"net"

	"github.com/yarnfs/yarnfs/internal/remote"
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

// Fields of SaslAuth, which is one way to log in that a server offers.
const (
	authMethod    = 1
	authMechanism = 2
	authProtocol  = 3
	authServerID  = 4
	authChallenge = 5
)

// Mechanism is a way to log in. It serves one connection.
type Mechanism interface {
	// names are Hadoop's name for it, and SASL's.
	names() (method, mechanism string)
	// start answers the server's offer.
	start(offer wire.Message, least sasl.Protection) ([]byte, error)
	// respond answers a challenge.
	respond(challenge []byte, least sasl.Protection) ([]byte, error)
	// finish checks that the server has proved itself. The layer is nil under Authentication.
	finish(last []byte) (sasl.Layer, error)
}

// Offer is a new connection, with the ways to log in that the server has named. One call of Login or Simple uses it up.
type Offer struct {
	conn  *Conn
	auths map[string]wire.Message // by method
	open  bool                    // the server has no security, and expects no choice
}

// Negotiate asks a server how to log in.
func Negotiate(socket net.Conn) (*Offer, error) {
	c := &Conn{socket: socket, in: bufio.NewReader(socket)}
	if _, err := socket.Write([]byte(helloSASL)); err != nil {
		return nil, err
	}
	reply, err := c.exchangeSASL(saslMessage(stateNegotiate))
	if err != nil {
		return nil, err
	}
	o := &Offer{conn: c, auths: map[string]wire.Message{}, open: reply.Uint(saslState) == stateSuccess}
	reply.Each(saslAuths, func(auth wire.Message) { o.auths[auth.Text(authMethod)] = auth })
	return o, nil
}

// HasToken reports whether the server takes delegation tokens.
func (o *Offer) HasToken() bool { return o.auths["TOKEN"] != nil }

// HasSimple reports whether the server takes a user's name without proof.
func (o *Offer) HasSimple() bool { return o.open || o.auths["SIMPLE"] != nil }

// Service is the server's Kerberos principal without the realm, or empty if it names none.
func (o *Offer) Service() string {
	auth := o.auths["KERBEROS"]
	if auth.Text(authServerID) == "" {
		return ""
	}
	return auth.Text(authProtocol) + "/" + auth.Text(authServerID)
}

// Simple falls back to a connection on which the user's name is only a claim.
func (o *Offer) Simple(user string) (*Conn, error) {
	if !o.open {
		// The server does not answer this choice.
		if err := o.conn.sendSASL(saslMessage(stateInitiate).WithBytes(saslAuths, o.auths["SIMPLE"])); err != nil {
			return nil, err
		}
	}
	return o.conn, o.conn.send(claimName(user))
}

// Login logs in through SASL, at the weakest level on offer that is not below least.
func (o *Offer) Login(mechanism Mechanism, least sasl.Protection) (*Conn, error) {
	method, name := mechanism.names()
	c, auth := o.conn, o.auths[method]
	if auth == nil {
		return nil, fmt.Errorf("%w: the NameNode does not offer %s authentication; check hadoop.security.authentication", sasl.ErrLogin, method)
	}
	if offered := auth.Text(authMechanism); offered != name {
		return nil, fmt.Errorf("%w: the NameNode's SASL mechanism %q (hadoop.security.sasl.mechanism) is %w; only %s is",
			sasl.ErrLogin, offered, remote.ErrUnsupported, name)
	}
	token, err := mechanism.start(auth, least)
	if err != nil {
		return nil, err
	}
	choice := wire.Message{}.WithText(authMethod, method).WithText(authMechanism, name).
		WithText(authProtocol, auth.Text(authProtocol)).WithText(authServerID, auth.Text(authServerID))
	reply, err := c.exchangeSASL(saslMessage(stateInitiate).WithBytes(saslToken, token).WithBytes(saslAuths, choice))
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

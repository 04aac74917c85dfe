package ipc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/kerberos"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// Kerberos logs in with a ticket for the NameNode, through GSSAPI (RFC 4752).
func Kerberos(ticket kerberos.Ticket) Mechanism { return &gss{ticket: ticket, key: ticket.Key} }

// gss is also the security layer, with the wrap tokens of RFC 4121.
type gss struct {
	ticket kerberos.Ticket
	key    types.EncryptionKey

	proved   bool
	level    sasl.Protection
	sent     uint64
	received uint64 // the last sequence number, whose start the server chooses
}

const (
	wrapHeaderSize = 16
	flagSealed     = 2
	flagAcceptor   = 1
)

func (*gss) names() (method, mechanism string) { return "KERBEROS", "GSSAPI" }

func (k *gss) start(wire.Message, sasl.Protection) ([]byte, error) {
	if !k.ticket.IsAES() {
		return nil, fmt.Errorf("%w: the session key for %s is not an AES key, and only those are supported; "+
			"give that principal AES keys, and allow them in permitted_enctypes in krb5.conf", sasl.ErrLogin, k.ticket.Service)
	}
	token, err := k.ticket.GSSAPIToken()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", sasl.ErrLogin, err)
	}
	return token, nil
}

// respond picks a level. The server's list is signed with the session key, which proves the server.
func (k *gss) respond(challenge []byte, least sasl.Protection) ([]byte, error) {
	offer, err := k.Unwrap(challenge)
	if err != nil || len(offer) != 4 || k.proved {
		return nil, sasl.ErrImpostor
	}
	level := least
	for ; offer[0]&(1<<level) == 0; level++ {
		if level == sasl.Privacy {
			return nil, sasl.ErrTooWeak
		}
	}
	response, err := k.Wrap(append([]byte{1 << level}, offer[1:]...))
	k.proved, k.level = true, level
	return response, err
}

func (k *gss) finish([]byte) (sasl.Layer, error) {
	if !k.proved {
		return nil, sasl.ErrImpostor
	}
	if k.level == sasl.Authentication {
		return nil, nil
	}
	return k, nil
}

func (k *gss) Wrap(plain []byte) ([]byte, error) {
	sequence := k.sent
	k.sent++
	if k.level == sasl.Privacy {
		header := binary.BigEndian.AppendUint64([]byte{5, 4, flagSealed, 0xff, 0, 0, 0, 0}, sequence)
		sealed, err := crypto.GetEncryptedData(slices.Concat(plain, header), k.key, keyusage.GSSAPI_INITIATOR_SEAL, 0)
		return slices.Concat(header, sealed.Cipher), err
	}
	token := gssapi.WrapToken{SndSeqNum: sequence, Payload: plain}
	if err := token.SetCheckSum(k.key, keyusage.GSSAPI_INITIATOR_SEAL); err != nil {
		return nil, err
	}
	token.EC = uint16(len(token.CheckSum))
	return token.Marshal()
}

func (k *gss) Unwrap(wrapped []byte) ([]byte, error) {
	if len(wrapped) < wrapHeaderSize {
		return nil, sasl.ErrTampered
	}
	sequence := binary.BigEndian.Uint64(wrapped[8:])
	if k.proved && sequence != k.received+1 {
		return nil, sasl.ErrTampered
	}
	k.received = sequence
	if k.level == sasl.Privacy {
		return k.unseal(wrapped[:wrapHeaderSize], wrapped[wrapHeaderSize:])
	}
	var token gssapi.WrapToken
	if token.Unmarshal(wrapped, true) != nil {
		return nil, sasl.ErrTampered
	}
	if ok, _ := token.Verify(k.key, keyusage.GSSAPI_ACCEPTOR_SEAL); !ok {
		return nil, sasl.ErrTampered
	}
	return token.Payload, nil
}

// unseal expects the payload, filler and a copy of the header. Java never rotates them.
func (k *gss) unseal(header, sealed []byte) ([]byte, error) {
	cipher, err := crypto.GetEtype(k.key.KeyType)
	// gokrb5 panics on a ciphertext that is shorter than its own fields.
	if err != nil || len(sealed) < cipher.GetConfounderByteSize()+wrapHeaderSize+cipher.GetHMACBitLength()/8 {
		return nil, sasl.ErrTampered
	}
	plain, err := crypto.DecryptMessage(sealed, k.key, keyusage.GSSAPI_ACCEPTOR_SEAL)
	size := len(plain) - wrapHeaderSize - int(binary.BigEndian.Uint16(header[4:]))
	if err != nil || size < 0 || header[2]&flagAcceptor == 0 || !bytes.HasSuffix(plain, header) {
		return nil, sasl.ErrTampered
	}
	return plain[:size], nil
}

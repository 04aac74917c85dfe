package ipc

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// Logins that succeed are tested against real NameNodes, in package source. These are the rest.

// scriptedServer sends fixed bytes, whatever it is told.
type scriptedServer struct {
	net.Conn
	script io.Reader
}

func (s scriptedServer) Read(b []byte) (int, error) { return s.script.Read(b) }
func (scriptedServer) Write(b []byte) (int, error)  { return len(b), nil }

func saslReply(message wire.Message) []byte {
	return Request{Header: controlHeader(saslCallID)}.Success(message)
}

func tokenOffer(challenge string) []byte { return offerOf("DIGEST-MD5", challenge) }

func offerOf(mechanism, challenge string) []byte {
	auth := wire.Message{}.WithText(authMethod, "TOKEN").WithText(authMechanism, mechanism).WithText(5, challenge)
	return saslReply(saslMessage(stateNegotiate).WithBytes(saslAuths, auth))
}

func logInTo(script []byte, least sasl.Protection) error {
	offer, err := Negotiate(scriptedServer{script: bytes.NewReader(script)})
	if err == nil {
		_, err = offer.Login(Token([]byte("id"), []byte("password")), least)
	}
	return err
}

func TestAnotherMechanismIsRefusedByName(t *testing.T) {
	check.Error(t, logInTo(offerOf("SCRAM-SHA-256", ""), sasl.Authentication), remote.ErrUnsupported, "SCRAM-SHA-256")
}

func TestLoginRefusesABadServer(t *testing.T) {
	success := saslReply(saslMessage(stateSuccess).WithText(saslToken, "rspauth=guess"))
	for name, test := range map[string]struct {
		script []byte
		least  sasl.Protection
		want   error
	}{
		"without security":     {success, sasl.Authentication, sasl.ErrLogin},
		"without the password": {slices.Concat(tokenOffer(`qop="auth"`), success), sasl.Authentication, sasl.ErrImpostor},
		"with less protection": {tokenOffer(`qop="auth,auth-int"`), sasl.Privacy, sasl.ErrTooWeak},
		"with a weak cipher":   {tokenOffer(`qop="auth-conf",cipher="rc4-40,des"`), sasl.Privacy, sasl.ErrLogin},
		"that hangs up":        {tokenOffer(`qop="auth"`)[:20], sasl.Authentication, errHungUp},
	} {
		if err := logInTo(test.script, test.least); !errors.Is(err, test.want) {
			t.Errorf("a server %s gave %v, want %v", name, err, test.want)
		}
	}
}

func FuzzServerBytes(f *testing.F) {
	f.Add(slices.Concat(tokenOffer(`realm="default",nonce="n",qop="auth-conf",cipher="rc4"`), saslReply(saslMessage(stateSuccess))))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n"))
	f.Add(append([]byte("\x05\x04\x01\xff\x00\x0c\x00\x00"), make([]byte, 60)...))
	key := types.EncryptionKey{KeyType: etypeID.AES128_CTS_HMAC_SHA1_96, KeyValue: make([]byte, 16)}
	f.Fuzz(func(t *testing.T, script []byte) {
		if logInTo(script, sasl.Authentication) == nil {
			t.Error("a server that lacks the password was accepted")
		}
		for _, level := range []sasl.Protection{sasl.Integrity, sasl.Privacy} {
			if _, err := (&gss{key: key, level: level}).Unwrap(slices.Clone(script)); err == nil {
				t.Error("a message that lacks the key was accepted")
			}
		}
	})
}

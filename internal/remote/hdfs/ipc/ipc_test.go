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

	"github.com/yarnfs/yarnfs/internal/remote/wire"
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

func tokenOffer(challenge string) []byte {
	return saslReply(saslMessage(stateNegotiate).WithBytes(saslAuths, wire.Message{}.WithText(1, "TOKEN").WithText(5, challenge)))
}

func logInTo(script []byte, least Protection) error {
	_, err := Login(scriptedServer{script: bytes.NewReader(script)}, Token([]byte("id"), []byte("password")), least)
	return err
}

func TestLoginRefusesABadServer(t *testing.T) {
	success := saslReply(saslMessage(stateSuccess).WithText(saslToken, "rspauth=guess"))
	for name, test := range map[string]struct {
		script []byte
		least  Protection
		want   error
	}{
		"without security":     {success, Authentication, ErrLogin},
		"without the password": {slices.Concat(tokenOffer(`qop="auth"`), success), Authentication, errImpostor},
		"with less protection": {tokenOffer(`qop="auth,auth-int"`), Privacy, errTooWeak},
		"with a weak cipher":   {tokenOffer(`qop="auth-conf",cipher="rc4-40,des"`), Privacy, ErrLogin},
		"that hangs up":        {tokenOffer(`qop="auth"`)[:20], Authentication, errHungUp},
	} {
		if err := logInTo(test.script, test.least); !errors.Is(err, test.want) {
			t.Errorf("a server %s gave %v, want %v", name, err, test.want)
		}
	}
}

func TestDigestLayerNoticesDamageAndReplay(t *testing.T) {
	for _, level := range []Protection{Integrity, Privacy} {
		d := digest{level: level, sessionKey: []byte("key")}
		loop := func() *digestLayer { return &digestLayer{out: d.direction("a"), in: d.direction("a")} }
		wrapped, _ := loop().wrap([]byte("message"))
		if bytes.Contains(wrapped, []byte("message")) != (level == Integrity) {
			t.Errorf("level %d sends %q", level, wrapped)
		}
		for i := range wrapped {
			damaged := slices.Clone(wrapped)
			damaged[i]++
			if _, err := loop().unwrap(damaged); err == nil {
				t.Errorf("level %d missed damage to byte %d", level, i)
			}
		}
		layer := loop()
		if plain, err := layer.unwrap(slices.Clone(wrapped)); string(plain) != "message" {
			t.Errorf("level %d gave %q, %v", level, plain, err)
		}
		if _, err := layer.unwrap(wrapped); err == nil {
			t.Errorf("level %d missed a replay", level)
		}
	}
}

func FuzzServerBytes(f *testing.F) {
	f.Add(slices.Concat(tokenOffer(`realm="default",nonce="n",qop="auth-conf",cipher="rc4"`), saslReply(saslMessage(stateSuccess))))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n"))
	f.Add(append([]byte("\x05\x04\x01\xff\x00\x0c\x00\x00"), make([]byte, 60)...))
	key := types.EncryptionKey{KeyType: etypeID.AES128_CTS_HMAC_SHA1_96, KeyValue: make([]byte, 16)}
	f.Fuzz(func(t *testing.T, script []byte) {
		if logInTo(script, Authentication) == nil {
			t.Error("a server that lacks the password was accepted")
		}
		for _, level := range []Protection{Integrity, Privacy} {
			if _, err := (&kerberos{key: key, level: level}).unwrap(slices.Clone(script)); err == nil {
				t.Error("a message that lacks the key was accepted")
			}
		}
	})
}

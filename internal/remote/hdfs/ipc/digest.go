package ipc

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/rand"
	"crypto/rc4"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// Token logs in with a delegation token, through DIGEST-MD5 (RFC 2831).
// MD5 and RC4 are weak, but Hadoop offers nothing better for tokens.
func Token(identifier, password []byte) Mechanism {
	return &digest{user: base64.StdEncoding.EncodeToString(identifier), password: base64.StdEncoding.EncodeToString(password)}
}

type digest struct {
	user, password string
	level          Protection
	sessionKey     []byte // H(A1)
	serverProof    string
}

var (
	qopNames  = []string{Authentication: "auth", Integrity: "auth-int", Privacy: "auth-conf"}
	directive = regexp.MustCompile(`([a-z-]+)=(?:"([^"]*)"|([^,]*))`)
)

func (*digest) method() string { return "TOKEN" }

func (d *digest) start(offer wire.Message, least Protection) ([]byte, error) {
	challenge := map[string]string{"qop": "auth"}
	for _, match := range directive.FindAllStringSubmatch(offer.Text(5), -1) {
		challenge[match[1]] = match[2] + match[3]
	}
	offers := func(key, value string) bool {
		return slices.Contains(strings.Split(strings.ReplaceAll(challenge[key], " ", ""), ","), value)
	}
	for d.level = least; !offers("qop", qopNames[d.level]); d.level++ {
		if d.level == Privacy {
			return nil, errTooWeak
		}
	}
	if d.level == Privacy && !offers("cipher", "rc4") {
		return nil, fmt.Errorf("%w: the NameNode offers the ciphers %q, and not rc4", ErrLogin, challenge["cipher"])
	}

	realm, nonce, cnonce, qop := challenge["realm"], challenge["nonce"], rand.Text(), qopNames[d.level]
	uri := offer.Text(3) + "/" + offer.Text(4)
	d.sessionKey = md5Of("%s:%s:%s", md5Of("%s:%s:%s", d.user, realm, d.password), nonce, cnonce)
	proof := func(verb string) string {
		a2 := verb + ":" + uri
		if d.level != Authentication {
			a2 += ":" + strings.Repeat("0", 32)
		}
		return fmt.Sprintf("%x", md5Of("%x:%s:00000001:%s:%s:%x", d.sessionKey, nonce, cnonce, qop, md5Of("%s", a2)))
	}
	d.serverProof = "rspauth=" + proof("")
	response := fmt.Appendf(nil, `charset=utf-8,username="%s",realm="%s",nonce="%s",nc=00000001,cnonce="%s",digest-uri="%s",response=%s,qop=%s`,
		d.user, realm, nonce, cnonce, uri, proof("AUTHENTICATE"), qop)
	if d.level == Privacy {
		response = append(response, ",cipher=rc4"...)
	}
	return response, nil
}

// respond refuses any further challenge. A NameNode sends none: its proof comes with the message of success.
func (*digest) respond([]byte, Protection) ([]byte, error) { return nil, errImpostor }

func (d *digest) finish(last []byte) (securityLayer, error) {
	if !hmac.Equal(last, []byte(d.serverProof)) {
		return nil, errImpostor
	}
	if d.level == Authentication {
		return nil, nil
	}
	return &digestLayer{out: d.direction("client-to-server"), in: d.direction("server-to-client")}, nil
}

func (d *digest) direction(name string) digestDirection {
	direction := digestDirection{signingKey: md5Of("%sDigest session key to %s signing key magic constant", d.sessionKey, name)}
	if d.level == Privacy {
		// NewCipher fails only on the key's size, which is fixed.
		direction.cipher, _ = rc4.NewCipher(md5Of("%sDigest H(A1) to %s sealing key magic constant", d.sessionKey, name))
	}
	return direction
}

func md5Of(format string, args ...any) []byte {
	sum := md5.Sum(fmt.Appendf(nil, format, args...))
	return sum[:]
}

// A wrapped message is the payload, a MAC, and a trailer of message type and sequence number.
const macSize, trailerSize = 10, 6

type digestLayer struct{ out, in digestDirection }

type digestDirection struct {
	signingKey []byte
	cipher     *rc4.Cipher // nil under Integrity
	sequence   uint32
}

// next returns the MAC and the trailer of the next message.
func (d *digestDirection) next(plain []byte) (mac, trailer []byte) {
	trailer = binary.BigEndian.AppendUint32([]byte{0, 1}, d.sequence)
	d.sequence++
	hash := hmac.New(md5.New, d.signingKey)
	hash.Write(trailer[2:])
	hash.Write(plain)
	return hash.Sum(nil)[:macSize], trailer
}

func (d *digestDirection) crypt(b []byte) {
	if d.cipher != nil {
		d.cipher.XORKeyStream(b, b)
	}
}

func (l *digestLayer) wrap(plain []byte) ([]byte, error) {
	mac, trailer := l.out.next(plain)
	wrapped := slices.Concat(plain, mac, trailer)
	l.out.crypt(wrapped[:len(plain)+macSize])
	return wrapped, nil
}

func (l *digestLayer) unwrap(wrapped []byte) ([]byte, error) {
	size := len(wrapped) - macSize - trailerSize
	if size < 0 {
		return nil, errTampered
	}
	l.in.crypt(wrapped[:size+macSize])
	mac, trailer := l.in.next(wrapped[:size])
	if !hmac.Equal(wrapped[size:], slices.Concat(mac, trailer)) {
		return nil, errTampered
	}
	return wrapped[:size], nil
}

package sasl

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
)

// Digest is the client's side of one DIGEST-MD5 login (RFC 2831).
// MD5 and RC4 are weak, but Hadoop offers nothing better for tokens.
type Digest struct {
	user, password string
	level          Protection
	sessionKey     []byte // H(A1)
	serverProof    string
}

// NewDigest takes the secret as a token or a key has it.
func NewDigest(user string, secret []byte) *Digest {
	return &Digest{user: user, password: base64.StdEncoding.EncodeToString(secret)}
}

// TokenDigest logs in as the holder of a token.
func TokenDigest(identifier, password []byte) *Digest {
	return NewDigest(base64.StdEncoding.EncodeToString(identifier), password)
}

var (
	qopNames  = []string{Authentication: "auth", Integrity: "auth-int", Privacy: "auth-conf"}
	directive = regexp.MustCompile(`([a-z-]+)=(?:"([^"]*)"|([^,]*))`)
)

// Answer picks the weakest level on offer that is not below least. uri names the service.
func (d *Digest) Answer(offer, uri string, least Protection) ([]byte, error) {
	challenge := map[string]string{"qop": "auth"}
	for _, match := range directive.FindAllStringSubmatch(offer, -1) {
		challenge[match[1]] = match[2] + match[3]
	}
	offers := func(key, value string) bool {
		return slices.Contains(strings.Split(strings.ReplaceAll(challenge[key], " ", ""), ","), value)
	}
	for d.level = least; !offers("qop", qopNames[d.level]); d.level++ {
		if d.level == Privacy {
			return nil, ErrTooWeak
		}
	}
	if d.level == Privacy && !offers("cipher", "rc4") {
		return nil, fmt.Errorf("%w: the server offers the ciphers %q, and not rc4", ErrLogin, challenge["cipher"])
	}

	realm, nonce, cnonce, qop := challenge["realm"], challenge["nonce"], rand.Text(), qopNames[d.level]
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

// Level is the one that Answer has picked.
func (d *Digest) Level() Protection { return d.level }

// Finish checks that the server has proved itself. The layer is nil under Authentication.
func (d *Digest) Finish(last []byte) (Layer, error) {
	if !hmac.Equal(last, []byte(d.serverProof)) {
		return nil, ErrImpostor
	}
	if d.level == Authentication {
		return nil, nil
	}
	return &digestLayer{out: d.direction("client-to-server"), in: d.direction("server-to-client")}, nil
}

func (d *Digest) direction(name string) digestDirection {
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

func (l *digestLayer) Wrap(plain []byte) ([]byte, error) {
	mac, trailer := l.out.next(plain)
	wrapped := slices.Concat(plain, mac, trailer)
	l.out.crypt(wrapped[:len(plain)+macSize])
	return wrapped, nil
}

func (l *digestLayer) Unwrap(wrapped []byte) ([]byte, error) {
	size := len(wrapped) - macSize - trailerSize
	if size < 0 {
		return nil, ErrTampered
	}
	l.in.crypt(wrapped[:size+macSize])
	mac, trailer := l.in.next(wrapped[:size])
	if !hmac.Equal(wrapped[size:], slices.Concat(mac, trailer)) {
		return nil, ErrTampered
	}
	return wrapped[:size], nil
}

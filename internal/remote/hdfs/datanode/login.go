package datanode

import (
	"bufio"
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// saslMagic tells a DataNode that a login comes before the first request.
const saslMagic = "\xde\xad\xbe\xef"

// The fields of DataTransferEncryptorMessageProto, and of its CipherOptionProto.
const (
	loginStatus, loginPayload, loginMessage, loginCipher = 1, 2, 3, 4

	cipherSuite, cipherInKey, cipherInIV, cipherOutKey, cipherOutIV = 1, 2, 3, 4, 5

	suiteAES = 2
)

// Login says how a cluster's DataNodes are to be approached. The zero value makes no login.
type Login struct {
	// Owner must be comparable. A connection is reused only for the same owner, who alone knows its keys.
	Owner any
	// Key is the DataEncryptionKeyProto of a cluster that encrypts all transfers.
	Key wire.Message
	// SASL asks for a login with the block's token, at no less than Protection, where there is no Key.
	SASL       bool
	Protection sasl.Protection
}

// digest gives nil where Hadoop's own client makes no login.
func (l Login) digest(to Replica) (*sasl.Digest, sasl.Protection) {
	const keyID, keyPool, keyNonce, keySecret = 1, 2, 3, 4
	const tokenIdentifier, tokenPassword = 1, 2
	if l.Key != nil {
		nonce := base64.StdEncoding.EncodeToString(l.Key.Bytes(keyNonce))
		user := fmt.Sprintf("%d %s %s", int32(l.Key.Uint(keyID)), l.Key.Text(keyPool), nonce)
		return sasl.NewDigest(user, l.Key.Bytes(keySecret)), sasl.Privacy
	}
	// A cluster without block tokens is not a secure one, whatever the client's configuration says.
	if !l.SASL || isPrivileged(to.Address) || len(to.Token.Bytes(tokenIdentifier)) == 0 {
		return nil, 0
	}
	return sasl.TokenDigest(to.Token.Bytes(tokenIdentifier), to.Token.Bytes(tokenPassword)), l.Protection
}

// isPrivileged reports a port that only root can open, which Hadoop accepts as the DataNode's proof.
func isPrivileged(address string) bool {
	_, text, _ := net.SplitHostPort(address)
	port, _ := strconv.Atoi(text)
	return port < 1024
}

func (c *conn) logIn(login Login, to Replica) error {
	const service = "hdfs/0"
	digest, least := login.digest(to)
	if digest == nil {
		return nil
	}
	challenge, err := c.exchangeLogin([]byte(saslMagic), wire.Message{}.WithBytes(loginPayload, nil))
	if err != nil {
		return err
	}
	answer, err := digest.Answer(challenge.Text(loginPayload), service, least)
	if err != nil {
		return err
	}
	message := wire.Message{}.WithBytes(loginPayload, answer)
	if digest.Level() == sasl.Privacy {
		message = message.WithBytes(loginCipher, wire.Message{}.WithUint(cipherSuite, suiteAES))
	}
	last, err := c.exchangeLogin(nil, message)
	if err != nil {
		return err
	}
	layer, err := digest.Finish(last.Bytes(loginPayload))
	if err != nil || layer == nil {
		return err
	}
	if option := last.Bytes(loginCipher); option != nil && digest.Level() == sasl.Privacy {
		return c.useAES(layer, option)
	}
	wrapped := &wrappedStream{layer: layer, in: c.in, out: c.out}
	c.in, c.out = bufio.NewReaderSize(wrapped, bufferSize), wrapped
	return nil
}

func (c *conn) exchangeLogin(prefix []byte, message wire.Message) (wire.Message, error) {
	if _, err := c.out.Write(wire.Join(prefix, message.WithUint(loginStatus, 0))); err != nil {
		return nil, err
	}
	reply, err := c.readMessage()
	if err == nil && reply.Uint(loginStatus) != 0 {
		return nil, refusal(fmt.Sprintf("the login is refused: %.300q", reply.Text(loginMessage)))
	}
	return reply, err
}

// useAES takes the keys that the DataNode has sent. Their names are from its point of view.
func (c *conn) useAES(layer sasl.Layer, option wire.Message) error {
	sending, err := keyStream(layer, option.Bytes(cipherInKey), option.Bytes(cipherInIV))
	if err != nil {
		return err
	}
	receiving, err := keyStream(layer, option.Bytes(cipherOutKey), option.Bytes(cipherOutIV))
	if err != nil {
		return err
	}
	c.in = bufio.NewReaderSize(cipher.StreamReader{S: receiving, R: c.in}, bufferSize)
	c.out = cipher.StreamWriter{S: sending, W: c.out}
	return nil
}

func keyStream(layer sasl.Layer, wrappedKey, iv []byte) (cipher.Stream, error) {
	key, err := layer.Unwrap(wrappedKey)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil || len(iv) != aes.BlockSize {
		return nil, errMalformed
	}
	return cipher.NewCTR(block, iv), nil
}

// wrappedStream carries a stream as signed or sealed messages, each behind its length.
type wrappedStream struct {
	layer   sasl.Layer
	in      io.Reader
	out     io.Writer
	message bytes.Buffer
	plain   []byte // the unread part of message
}

func (w *wrappedStream) Read(b []byte) (int, error) {
	for len(w.plain) == 0 {
		if err := w.readMessage(); err != nil {
			return 0, err
		}
	}
	n := copy(b, w.plain)
	w.plain = w.plain[n:]
	return n, nil
}

func (w *wrappedStream) readMessage() (err error) {
	var size uint32
	if err := binary.Read(w.in, binary.BigEndian, &size); err != nil {
		return err
	}
	if size > maxFrame {
		return errMalformed
	}
	w.message.Reset()
	if _, err := io.CopyN(&w.message, w.in, int64(size)); err != nil {
		return err
	}
	w.plain, err = w.layer.Unwrap(w.message.Bytes())
	return err
}

func (w *wrappedStream) Write(b []byte) (int, error) {
	wrapped, err := w.layer.Wrap(b)
	if err != nil {
		return 0, err
	}
	if _, err := w.out.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(wrapped))), wrapped...)); err != nil {
		return 0, err
	}
	return len(b), nil
}

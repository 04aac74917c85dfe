package ipc

import (
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// Token logs in with a delegation token.
func Token(identifier, password []byte) Mechanism {
	return token{sasl.TokenDigest(identifier, password)}
}

type token struct{ digest *sasl.Digest }

func (token) names() (method, mechanism string) { return "TOKEN", "DIGEST-MD5" }

func (t token) start(offer wire.Message, least sasl.Protection) ([]byte, error) {
	service := offer.Text(authProtocol) + "/" + offer.Text(authServerID)
	return t.digest.Answer(offer.Text(authChallenge), service, least)
}

// respond refuses any further challenge. A NameNode sends none: its proof comes with the message of success.
func (token) respond([]byte, sasl.Protection) ([]byte, error) { return nil, sasl.ErrImpostor }

func (t token) finish(last []byte) (sasl.Layer, error) { return t.digest.Finish(last) }

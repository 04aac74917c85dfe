package kerberos

import (
	"encoding/base64"
	"slices"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
)

// Ticket lets this process log in to one service.
type Ticket struct {
	// Service is the service's principal, with its realm.
	Service string
	// Key is the session key, which the service also has.
	Key types.EncryptionKey

	ticket messages.Ticket
	owner  *credentials.Credentials
}

// IsAES reports whether Key is one of the four AES types.
func (t Ticket) IsAES() bool { return slices.Contains(aesEnctypes, t.Key.KeyType) }

// GSSAPIToken is the first message of a login through GSSAPI.
func (t Ticket) GSSAPIToken() ([]byte, error) {
	token, err := t.negotiate()
	return token.MechTokenBytes, err
}

// Authorization is the value of that HTTP header, for one request through SPNEGO.
func (t Ticket) Authorization() (string, error) {
	first, err := t.negotiate()
	if err != nil {
		return "", err
	}
	token, err := (&spnego.SPNEGOToken{Init: true, NegTokenInit: first}).Marshal()
	return "Negotiate " + base64.StdEncoding.EncodeToString(token), err
}

func (t Ticket) negotiate() (spnego.NegTokenInit, error) {
	return spnego.NewNegTokenInitKRB5(&client.Client{Credentials: t.owner}, t.ticket, t.Key)
}

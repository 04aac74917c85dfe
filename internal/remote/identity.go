package remote

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
)

// Identity says with whose rights a source is used.
type Identity struct {
	// User is the Hadoop user, for HDFS without Kerberos.
	User string `json:"user"`
	// UID, GID and Groups apply to local files when this process is root. A UID of 0 leaves the
	// process its own rights, so set it whenever acting for someone else.
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups,omitempty"`
	// Tokens is a Hadoop credentials file, as HADOOP_TOKEN_FILE_LOCATION names.
	Tokens []byte `json:"tokens,omitempty"`
	// OwnLogin allows this process's Kerberos ticket or keytab. A server never sets it for a lessee.
	OwnLogin bool `json:"-"`
}

// Self is this process: its Unix user or HADOOP_USER_NAME, its token file and its Kerberos login.
func Self() (Identity, error) {
	self, err := account.Self()
	if err != nil {
		return Identity{}, err
	}
	tokens, err := OwnTokens()
	return Identity{User: cmp.Or(os.Getenv("HADOOP_USER_NAME"), self.Name), UID: self.UID, GID: self.GID, Groups: self.Groups,
		Tokens: tokens, OwnLogin: true}, err
}

// TokenFileEnv names the file of delegation tokens, as under YARN.
const TokenFileEnv = "HADOOP_TOKEN_FILE_LOCATION"

// OwnTokens reads this process's file of delegation tokens. It gives nil if none is named.
func OwnTokens() ([]byte, error) {
	name := os.Getenv(TokenFileEnv)
	if name == "" {
		return nil, nil
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("$%s: %w", TokenFileEnv, err)
	}
	defer f.Close()
	tokens, err := io.ReadAll(io.LimitReader(f, tokenfile.MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("$%s: %w", TokenFileEnv, err)
	} else if len(tokens) > tokenfile.MaxBytes {
		return nil, fmt.Errorf("$%s: %s is too large: tokens may have %d KiB", TokenFileEnv, name, tokenfile.MaxBytes>>10)
	}
	return tokens, nil
}

// SourceTokens returns the delegation tokens for HDFS and for its KMS among who's credentials.
func (who Identity) SourceTokens() ([]tokenfile.Token, error) {
	tokens, err := tokenfile.Parse(slices.Clone(who.Tokens))
	other := func(t tokenfile.Token) bool { return t.Kind != tokenfile.KindHDFS && t.Kind != tokenfile.KindKMS }
	return slices.DeleteFunc(tokens, other), err
}

// WithoutOtherSecrets returns who with only its SourceTokens. A container's credentials file also has
// those of other services, and secret keys. A damaged file stays, so that a login can say so.
func (who Identity) WithoutOtherSecrets() Identity {
	if tokens, err := who.SourceTokens(); len(who.Tokens) > 0 && err == nil {
		who.Tokens = tokenfile.Marshal(tokens)
	}
	return who
}

// MayBe reports whether HDFS may know who as user: by the name given, or as the owner of a token,
// whose principal need not be the Unix user's name. Only the NameNode can confirm either.
func (who Identity) MayBe(user string) bool {
	if who.User == user {
		return true
	}
	tokens, _ := who.SourceTokens()
	return slices.ContainsFunc(tokens, func(t tokenfile.Token) bool {
		// An identifier starts with a version and the owner, whose length takes one byte up to 127.
		id := t.Identifier
		if t.Kind != tokenfile.KindHDFS || len(id) < 2 || id[1] > 127 || len(id) < 2+int(id[1]) {
			return false
		}
		return ShortName(string(id[2:2+id[1]])) == user
	})
}

// ShortName is a Kerberos principal without its host and realm, which is its user by Hadoop's default rule.
func ShortName(principal string) string {
	name, _, _ := strings.Cut(principal, "@")
	name, _, _ = strings.Cut(name, "/")
	return name
}

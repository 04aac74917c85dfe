package yarnjson

import (
	"encoding/base64"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// credentials has values in base64. A token's is its Writable form.
type credentials struct{ Tokens, Secrets entries[string] }

// Hadoop reads either alphabet, with or without padding.
var toURLAlphabet = strings.NewReplacer("+", "-", "/", "_", "=", "")

// file gives Hadoop's credentials file, in its Writable format, or nil if it would be empty.
func (c credentials) file() ([]byte, error) {
	if len(c.Tokens.Entry)+len(c.Secrets.Entry) == 0 {
		return nil, nil
	}
	file := []byte("HDTS\x00")
	for section, entries := range []entries[string]{c.Tokens, c.Secrets} {
		file = tokenfile.AppendLength(file, len(entries.Entry))
		for _, e := range entries.Entry {
			value, err := base64.RawURLEncoding.DecodeString(toURLAlphabet.Replace(e.Value))
			if err != nil {
				return nil, api.Errorf(api.BadRequest, "credentials %.100q: %v", e.Key, err)
			}
			file = append(tokenfile.AppendLength(file, len(e.Key)), e.Key...)
			if isSecret := section == 1; isSecret {
				file = tokenfile.AppendLength(file, len(value))
			}
			file = append(file, value...)
		}
	}
	return file, nil
}

package sasl

import (
	"bytes"
	"slices"
	"testing"
)

func TestDigestLayerNoticesDamageAndReplay(t *testing.T) {
	for _, level := range []Protection{Integrity, Privacy} {
		d := Digest{level: level, sessionKey: []byte("key")}
		loop := func() *digestLayer { return &digestLayer{out: d.direction("a"), in: d.direction("a")} }
		wrapped, _ := loop().Wrap([]byte("message"))
		if bytes.Contains(wrapped, []byte("message")) != (level == Integrity) {
			t.Errorf("level %d sends %q", level, wrapped)
		}
		for i := range wrapped {
			damaged := slices.Clone(wrapped)
			damaged[i]++
			if _, err := loop().Unwrap(damaged); err == nil {
				t.Errorf("level %d missed damage to byte %d", level, i)
			}
		}
		layer := loop()
		if plain, err := layer.Unwrap(slices.Clone(wrapped)); string(plain) != "message" {
			t.Errorf("level %d gave %q, %v", level, plain, err)
		}
		if _, err := layer.Unwrap(wrapped); err == nil {
			t.Errorf("level %d missed a replay", level)
		}
	}
}

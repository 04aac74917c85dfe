package tokenfile

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// Files that Hadoop itself wrote, in both formats, are read by the tests against secure HDFS.
var sample = []Token{
	{Identifier: bytes.Repeat([]byte{1}, 300), Password: []byte("secret"), Kind: "HDFS_DELEGATION_TOKEN", Service: "ha-hdfs:pair"},
	{Identifier: bytes.Repeat([]byte{2}, 128), Password: bytes.Repeat([]byte{3}, 127), Kind: "YARN_AM_RM_TOKEN", Alias: "master"},
}

func asProtobuf(tokens []Token) []byte {
	var storage wire.Message
	for _, t := range tokens {
		storage = storage.WithBytes(1, wire.Message{}.WithText(1, t.Alias).WithBytes(2, t.Proto()))
	}
	return wire.Join([]byte("HDTS\x01"), storage)
}

func TestParse(t *testing.T) {
	for _, file := range [][]byte{Marshal(sample), asProtobuf(sample)} {
		if got, err := Parse(file); err != nil || !bytes.Equal(Marshal(got), Marshal(sample)) {
			t.Errorf("got %v, %v", got, err)
		}
		// The last byte of the Writable format counts secret keys, which are not read.
		for size := range len(file) - 1 {
			if got, err := Parse(file[:size]); err == nil {
				t.Errorf("%d of %d bytes gave %v", size, len(file), got)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	many := make([]Token, maxTokens+1)
	for file, want := range map[string]string{
		"PK\x03\x04":                   "not a Hadoop credentials file",
		"HDTS\x02":                     "unknown format",
		"HDTS\x00\xff":                 "damaged",
		"HDTS\x00\x8c\x7f\xff\xff\xff": "damaged",
		string(Marshal(many)):          "more than",
		string(asProtobuf(many)):       "more than",
		strings.Repeat("HDTS", 1<<19):  "limit",
	} {
		if _, err := Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v, want %q", file, err, want)
		}
	}
}

func TestPrintingHidesTheSecret(t *testing.T) {
	if got := fmt.Sprintf("%+v", sample[:1]); got != "[HDFS_DELEGATION_TOKEN for ha-hdfs:pair]" {
		t.Errorf("got %s", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(Marshal(sample))
	f.Add(asProtobuf(sample))
	f.Fuzz(func(t *testing.T, file []byte) {
		tokens, err := Parse(file)
		written := Marshal(tokens)
		if err != nil || len(written) > maxFileSize {
			return
		}
		if again, err := Parse(written); err != nil || !bytes.Equal(Marshal(again), written) {
			t.Errorf("%v came back as %v, %v", tokens, again, err)
		}
	})
}

func FuzzParseURLString(f *testing.F) {
	f.Add(sample[0].URLString())
	f.Add("AAAAAA==")
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseURLString(text)
		if err != nil {
			return
		}
		if again, err := ParseURLString(token.URLString()); err != nil || !bytes.Equal(again.Proto(), token.Proto()) {
			t.Errorf("%v came back as %v, %v", token, again, err)
		}
	})
}

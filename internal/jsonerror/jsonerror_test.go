package jsonerror

import (
	"encoding/json"
	"testing"
)

func TestPlain(t *testing.T) {
	for text, want := range map[string]string{
		`{"size": {"mb": "2"}}`: "size.mb cannot be a JSON string",
		`{"size": {"mb": 1.5}}`: "size.mb cannot be a JSON number 1.5",
		`[]`:                    "the whole cannot be a JSON array",
		`{`:                     "unexpected end of JSON input",
	} {
		var into struct {
			Size struct {
				MB int `json:"mb"`
			} `json:"size"`
		}
		if got := Plain(json.Unmarshal([]byte(text), &into)); got == nil || got.Error() != want {
			t.Errorf("%s gives %v; want %q", text, got, want)
		}
	}
}

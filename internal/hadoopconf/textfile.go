package hadoopconf

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSettingsMiB is far more than any list of hosts or rules takes.
const maxSettingsMiB = 16

// ReadText reads a text that an editor has saved. It drops a byte order mark, and turns UTF-16 that has one into UTF-8.
func ReadText(r io.Reader, limitMiB int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(limitMiB)<<20+1))
	if len(text) > limitMiB<<20 {
		return nil, fmt.Errorf("it is over the limit of %d MiB", limitMiB)
	}
	return text, err
}

// ReadTextFile reads a file that the configuration names.
func ReadTextFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := ReadText(file, maxSettingsMiB)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return string(text), nil
}

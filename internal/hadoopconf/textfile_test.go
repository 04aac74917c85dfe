package hadoopconf

import (
	"strings"
	"testing"
)

func TestReadText(t *testing.T) {
	for _, saved := range []string{"é\n", "\ufeffé\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		if got, err := ReadText(strings.NewReader(saved), 1); err != nil || string(got) != "é\n" {
			t.Errorf("%q gave %q, %v", saved, got, err)
		}
	}
}

func TestEndlessFileIsRefused(t *testing.T) {
	if _, err := ReadTextFile("/dev/zero"); err == nil || !strings.Contains(err.Error(), "/dev/zero: it is over the limit of 16 MiB") {
		t.Errorf("got %v", err)
	}
}

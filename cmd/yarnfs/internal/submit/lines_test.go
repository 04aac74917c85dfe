package submit

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

func TestLinesOfContainersStayApart(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var out strings.Builder
		w, want, rest := newLineWriter(&out, false), make([]string, 3), make([]string, 3)
		for i := range want {
			for line := range 1 + random.IntN(5) {
				want[i] += fmt.Sprintf("%d:%d%s\n", i, line, strings.Repeat("x", random.IntN(9)))
			}
			rest[i] = want[i][:len(want[i])-random.IntN(2)] // the last line may lack its end
		}
		for strings.Join(rest, "") != "" {
			i := random.IntN(len(rest))
			n := random.IntN(len(rest[i]) + 1)
			if err := w.write(api.ContainerID(fmt.Sprint(i)), []byte(rest[i][:n]), n == len(rest[i]) && random.IntN(2) == 0); err != nil {
				t.Fatal(err)
			}
			rest[i] = rest[i][n:]
		}
		if err := w.flush(); err != nil {
			t.Fatal(err)
		}
		got := make([]string, len(want))
		for line := range strings.Lines(out.String()) {
			got[line[0]-'0'] += strings.TrimSuffix(line, "\n") + "\n"
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("seed %d: got %q, want %q", seed, got, want)
		}
	}
}

func TestNothingIsHeldBackForEver(t *testing.T) {
	for direct, size := range map[bool]int{true: 1, false: maxLine + 1} {
		var out strings.Builder
		if err := newLineWriter(&out, direct).write("c", make([]byte, size), false); err != nil || out.Len() != size {
			t.Errorf("direct %v: wrote %d of %d bytes, %v", direct, out.Len(), size, err)
		}
	}
}

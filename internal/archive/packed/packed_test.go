package packed

import (
	"math/rand/v2"
	"testing"
)

func TestEveryWidthComesBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const columns = 3
	for width := range 65 {
		widths := [columns]int{width, 64 - width, width / 2}
		least := random.Int64() - random.Int64()
		values := make([]int64, columns*BlockRows)
		for i := range values {
			values[i] = least + int64(random.Uint64()>>(64-widths[i%columns]))
		}
		b := Pack(values)
		for i, want := range values {
			if got := b.At(i/columns, i%columns); got != want {
				t.Fatalf("with the widths %v, value %d is %d, want %d", widths, i, got, want)
			}
		}
	}
}

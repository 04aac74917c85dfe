package localcopy

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/yarnfs/yarnfs/cache/resource"
)

// The oracle repeats each byte MapCells times, so that the cells divide the content.
func TestAMapGivesEachCellItsResidentPart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.Int64Range(0, 200), 0, 20).Draw(t, "sizes")
		here := rapid.SliceOfN(rapid.Bool(), len(sizes), len(sizes)).Draw(t, "here")
		var content []bool
		for n, size := range sizes {
			for range size * resource.MapCells {
				content = append(content, here[n])
			}
		}
		cells := mapChunks(len(sizes), func(n int) (int64, bool) { return sizes[n], here[n] })
		length := len(content) / resource.MapCells
		for i := range resource.MapCells {
			resident, want := 0, 0
			for _, has := range content[i*length:][:length] {
				if has {
					resident++
					want = max(100*resident/length, 1)
				}
			}
			if cells[i] != want {
				t.Fatalf("cell %d has %d of %d, and is given as %d%%", i, resident, length, cells[i])
			}
		}
	})
}

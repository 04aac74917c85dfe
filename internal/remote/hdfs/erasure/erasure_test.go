package erasure

import (
	"bytes"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

func TestEveryLossIsRebuiltFromHadoopsParity(t *testing.T) {
	const size = 1001
	policies := []Policy{{codecRS, 2, 1, size}, {codecRS, 12, 4, size}, {codecLegacyRS, 10, 4, size}, {codecLegacyRS, 3, 1, size}, {codecXOR, 5, 1, size}}
	for _, p := range builtIn {
		policies = append(policies, p)
	}
	dir := t.TempDir()
	var args []string
	for _, p := range policies {
		name := filepath.Join(dir, p.String())
		check.OK(t, os.WriteFile(name, remotetest.RandomBytes(1, p.Data*size), 0o644))
		args = append(args, name, p.Codec, fmt.Sprint(p.Data), fmt.Sprint(p.Parity))
	}
	hadooptest.JavaWithYARN(t, "testdata/Parity.java", args...)

	for _, p := range policies {
		encoded, err := os.ReadFile(filepath.Join(dir, p.String()))
		check.OK(t, err)
		whole := slices.Collect(slices.Chunk(encoded, size))
		check.Equal(t, "the units of "+p.String(), len(whole), p.Units())
		for losses := range uint(1) << p.Units() {
			if bits.OnesCount(losses) > p.Parity {
				continue
			}
			cells := slices.Clone(whole)
			for unit := range cells {
				if losses>>unit&1 == 1 {
					cells[unit] = nil
				}
			}
			check.OK(t, p.Rebuild(cells, Slice{Count: p.Data, Size: size}))
			if !bytes.Equal(slices.Concat(cells[:p.Data]...), encoded[:p.Data*size]) {
				t.Fatalf("%v gives wrong bytes after the losses %b", p, losses)
			}
		}
	}
}

func TestSlicesFindEachByteWhereItWasDealt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := Policy{Data: rapid.IntRange(1, 10).Draw(t, "data"), Parity: 1, CellSize: rapid.Int64Range(1, 9).Draw(t, "cell")}
		size := rapid.Int64Range(1, 300).Draw(t, "size")
		units := make([][]int64, p.Data)
		for offset := range size {
			unit := offset / p.CellSize % int64(p.Data)
			units[unit] = append(units[unit], offset)
		}
		for unit, dealt := range append(units, units[0]) {
			if got := p.UnitSize(size, unit); got != int64(len(dealt)) {
				t.Fatalf("unit %d has %d bytes, and not %d", unit, len(dealt), got)
			}
		}
		next := rapid.Int64Range(0, size-1).Draw(t, "offset")
		end := rapid.Int64Range(next+1, size).Draw(t, "end")
		for next < end {
			s := p.SliceAt(next, end-next)
			for _, unit := range units[s.First:][:s.Count] {
				for _, offset := range unit[s.Offset:][:s.Size] {
					if offset != next || next == end {
						t.Fatalf("%+v gives the byte %d for %d", s, offset, next)
					}
					next++
				}
			}
		}
	})
}

func policyMessage(codec string, data, parity, cellSize uint64) wire.Message {
	schema := wire.Message{}.WithText(1, codec).WithUint(2, data).WithUint(3, parity)
	return wire.Message{}.WithText(1, "OWN").WithBytes(2, schema).WithUint(3, cellSize).WithUint(4, 64)
}

func TestPoliciesThatCannotBeRebuiltAreNamed(t *testing.T) {
	own, err := Parse(policyMessage("rs", 4, 2, 128<<10))
	check.OK(t, err)
	check.Equal(t, "the name", own.String(), "RS-4-2-128k")
	for _, message := range []wire.Message{
		policyMessage("hhxor", 10, 4, 1024), policyMessage("xor", 3, 2, 1024), policyMessage("rs", 0, 2, 1024),
		policyMessage("rs", 14, 3, 1024), policyMessage("rs", 3, 2, 0), policyMessage("rs", 3, 2, 1<<30),
	} {
		_, err := Parse(message)
		check.Error(t, err, remote.ErrUnsupported, "erasure coding", `"OWN"`)
	}
	_, err = Parse(wire.Message{}.WithUint(4, 6))
	check.Error(t, err, remote.ErrUnsupported, "number 6")
}

func FuzzPolicy(f *testing.F) {
	f.Add([]byte(policyMessage("rs-legacy", 4, 2, 1024)))
	f.Fuzz(func(t *testing.T, message []byte) {
		p, err := Parse(message)
		if err != nil {
			return
		}
		cells := slices.Collect(slices.Chunk(make([]byte, p.Units()), 1))
		cells[0] = nil
		check.OK(t, p.Rebuild(cells, p.SliceAt(0, 1)))
	})
}

package archive

import (
	"fmt"
	"testing"
)

// environment has as many entries as a Python environment, with smaller files.
func environment() []member {
	random := seeded(1)
	members := make([]member, 25_000)
	for n := range members {
		name := fmt.Sprintf("lib/site-packages/package%d/module%d/file_%x.z", n/1000, n/10, random.Uint32())
		members[n] = file(name, string(prose(random, random.IntN(4000))))
	}
	return members
}

func BenchmarkDecode(b *testing.B) {
	data := gzipOf(b, tarOf(b, environment()...))
	_, in := mustBuild(b, TarGzip, data)
	b.ReportAllocs()
	for b.Loop() {
		_, err := decode(in.index, len(data), Limits{})
		check(b, err)
	}
}

func BenchmarkScan(b *testing.B) {
	plain := tarOf(b, environment()...)
	data := gzipOf(b, plain)
	b.SetBytes(int64(len(plain)))
	b.ReportAllocs()
	for b.Loop() {
		mustBuild(b, TarGzip, data)
	}
}

func BenchmarkReadZip(b *testing.B) {
	data := zipOf(b, environment()...)
	b.ReportAllocs()
	for b.Loop() {
		_, err := Zip.Index(b.Context(), inputOf(data), int64(len(data)), Options{})
		check(b, err)
	}
}

func BenchmarkExtract(b *testing.B) {
	members := environment()
	for name, data := range map[string][]byte{"a.zip": zipOf(b, members...), "a.tgz": gzipOf(b, tarOf(b, members...))} {
		ix, in := mustBuild(b, FormatOf(name), data)
		b.Run(name, func(b *testing.B) {
			b.SetBytes(ix.Size() / int64(ix.Chunks()))
			b.ReportAllocs()
			for n := 0; b.Loop(); n = (n + 1) % ix.Chunks() {
				check(b, ix.Extract(b.Context(), in, n, n+1, discardSink{}))
			}
		})
	}
}

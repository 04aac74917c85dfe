package hdfs

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

// BenchmarkRange times ranges that follow one another at random offsets, as a starting job's do.
// The baseline is one open reader of the bare library, with the seek that keeps it correct.
func BenchmarkRange(b *testing.B) {
	c := hadooptest.New(b, hadooptest.Options{Benchmark: true})
	fsys := openFS(b, newBackend(b, c.ConfDir), c.URL, remotetest.Me(b))
	file, data := putFile(b, c, fsys, 200*mib)
	for range 5000 { // for the DataNode's compiler
		check.OK(b, remotetest.CheckRangeIs(b, fsys, file, data, mib, 64*kib))
	}
	measure := func(name string, length int64, read func(into []byte, offset int64) error) {
		b.Run(fmt.Sprintf("%s/%dKiB", name, length/kib), func(b *testing.B) {
			into, random := make([]byte, length), rand.New(rand.NewPCG(1, 1))
			b.SetBytes(length)
			for b.Loop() {
				check.OK(b, read(into, random.Int64N(file.Size-length)))
			}
		})
	}
	check.OK(b, c.Do(func(client *hdfs.Client) error {
		bare, err := client.Open(file.Path)
		check.OK(b, err)
		for _, length := range []int64{10 * kib, 64 * kib, mib, 64 * mib} {
			measure("source", length, func(into []byte, offset int64) error {
				r, err := fsys.ReadRange(b.Context(), file, offset, length)
				check.OK(b, err)
				_, err = io.ReadFull(r, into)
				return errors.Join(err, r.Close())
			})
			measure("library", length, func(into []byte, offset int64) error {
				_, seekErr := bare.Seek(0, io.SeekStart)
				_, err := bare.ReadAt(into, offset)
				return errors.Join(seekErr, err)
			})
		}
		return bare.Close()
	}))
}

package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
)

// deepFiles has 250 entries in each member.
func deepFiles(count int) (members []member) {
	for n := range count {
		members = append(members, file(fmt.Sprint(n, "/", strings.Repeat("a/", 248), "f"), ""))
	}
	return members
}

// reserving returns limits that note the most memory that is asked for.
func reserving(limits Limits, most *int64) Limits {
	limits.Reserve = func(total int64) error {
		*most = max(*most, total)
		return nil
	}
	return limits
}

func allocatedBy(work func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func checkPacking[T interface {
	row[T]
	comparable
}](t *testing.T, draw func(n int64) T) {
	random := seeded(1)
	var list rows[T]
	want := make([]T, maxPlainRows+1000)
	for i := range want {
		want[i] = draw(random.Int64() - random.Int64())
		list.add(want[i])
	}
	for _, name := range []string{"grown", "packed"} {
		for i, got := range list.all {
			if got != want[i] {
				t.Fatalf("%s: row %d is %v, want %v", name, i, got, want[i])
			}
		}
		list.pack()
	}
	if list.len() != len(want) || list.inBlocks() <= maxPlainRows {
		t.Errorf("%d rows, with %d in blocks", list.len(), list.inBlocks())
	}
	// A field that is added to a row needs a column.
	if columns, fields := len(want[0].appendColumns(nil)), reflect.TypeFor[T]().NumField(); columns != fields {
		t.Errorf("%T has %d fields and %d columns", want[0], fields, columns)
	}
}

func TestPackedRowsKeepEveryField(t *testing.T) {
	t.Parallel()
	checkPacking(t, func(n int64) record {
		u := uint32(n)
		return record{n, ^n, u, u + 1, filetree.ID(u + 2), filetree.ID(u + 3), u + 4, u + 5, u + 6, uint8(n), filetree.Kind(n >> 8), n < 0}
	})
	checkPacking(t, func(n int64) chunk {
		return chunk{n, n + 1, n + 2, n + 3, uint32(n), uint32(n + 1), framing(n), uint8(n + 1)}
	})
	checkPacking(t, func(n int64) extent { return extent{n, n + 1, n + 2, filetree.ID(n)} })
	checkPacking(t, func(n int64) pieceSum { return pieceSum{uint32(n), inodeID(n + 1), uint32(n + 2)} })
}

func TestALargeIndexIsSmallAndServesEveryFile(t *testing.T) {
	t.Parallel()
	members := make([]member, maxPlainRows+300)
	for n := range members {
		members[n] = file(fmt.Sprintf("d%d/f%d", n%7, n), fmt.Sprint(n))
	}
	for format, data := range map[Format][]byte{Zip: zipOf(t, members...), TarGzip: gzipOf(t, tarOf(t, members...))} {
		built, in := mustBuild(t, format, data)
		decoded, err := decode(in.index, len(data), Limits{})
		check(t, err)
		for _, ix := range []*Index{built, decoded} {
			if each := ix.Memory() / int64(ix.Len()); each > 40 {
				t.Errorf("format %d takes %d bytes for each entry", format, each)
			}
		}
		sink, err := extractAll(decoded, in)
		check(t, err)
		for n, m := range members {
			id, _ := filetree.Find(built, m.name)
			first, end := built.Covering(id, 0, 1)
			if string(sink.content(id)) != fmt.Sprint(n) || built.Path(id) != m.name || end != first+1 {
				t.Fatalf("format %d: %s is entry %d, with %q in the chunks [%d, %d)", format, m.name, id, sink.content(id), first, end)
			}
		}
	}
}

// The census may refuse only what the tree would, and is exact where no symlink hides a name.
func TestTheCensusAgreesWithTheTree(t *testing.T) {
	t.Parallel()
	paths := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "bb", "ccc", ".", ""}), 1, 4), func(names []string) string {
		return strings.Join(names, "/")
	})
	rapid.Check(t, func(r *rapid.T) {
		var members []member
		built := newTree(Limits{}, archiveTime)
		exact := true
		for range rapid.IntRange(1, 12).Draw(r, "members") {
			name := "./" + paths.Draw(r, "name")
			var next member
			switch leaf := "./" + path.Clean(name); rapid.IntRange(0, 5).Draw(r, "kind") {
			case 0:
				next, exact = symlink(leaf, "a"), false
			case 1, 2:
				next = directory(name)
			default:
				next = file(leaf, "12345")
			}
			data := tarOf(t, append(slices.Clone(members), next)...)
			if b, err := scanTar(t.Context(), inputOf(data), int64(len(data)), Options{}); err == nil {
				members, built = append(members, next), b.tree
			}
		}
		if len(members) == 0 {
			return
		}
		plain := tarOf(t, members...)
		for format, data := range map[Format][]byte{Tar: plain, TarGzip: gzipOf(t, plain)} {
			c := newCensus(built.limits, new(meter))
			check(t, countTar(t.Context(), format, inputOf(data), int64(len(data)), c))
			// A directory that was replaced and then made again is one entry to the census.
			remade := built.inodes.length > built.nodes.length
			if c.entries > built.entries || c.text > built.text || exact && !remade && (c.entries != built.entries || c.text != built.text) {
				r.Fatalf("the census has %d entries and %d bytes of names, the tree %d and %d", c.entries, c.text, built.entries, built.text)
			}
			if c.members != built.members || c.bytes != built.bytes {
				r.Fatalf("the census has %d members and %d bytes, the tree %d and %d", c.members, c.bytes, built.members, built.bytes)
			}
		}
	})
}

func TestImpliedDirectoriesAreRefusedBeforeTheyAreMade(t *testing.T) {
	soak.Only(t) // a million entries take minutes under the race detector
	const limit = maxUncountedEntries * 3 / 2
	members := deepFiles(limit/250 + 1)
	plain := tarOf(t, members...)
	for format, data := range map[Format][]byte{Zip: zipOf(t, members...), Tar: plain, TarGzip: gzipOf(t, plain)} {
		var reserved int64
		_, err := build(format, inputOf(data), Options{Limits: reserving(Limits{Entries: limit}, &reserved)}, nil)
		wantError(t, err, ErrLimit, EntriesKey)
		most := int64(limit) * 12 // for the census
		if format != Zip {
			most += maxUncountedEntries * 64
		}
		if reserved > most {
			t.Errorf("format %d took %d bytes to refuse, want at most %d", format, reserved, most)
		}
	}
}

func TestAVeryLargeTarIsCountedFromTheOtherInput(t *testing.T) {
	soak.Only(t) // a million entries take minutes under the race detector
	t.Parallel()
	const members = maxUncountedEntries/250 + 1
	data := gzipOf(t, tarOf(t, deepFiles(members)...))
	in, again := inputOf(data), inputOf(data)
	ix, err := build(TarGzip, in, Options{Limits: Limits{Entries: 250 * members}, Again: again}, nil)
	check(t, err)
	if ix.Len() != 250*members+1 || in.ranges.Load() != 1 || again.ranges.Load() != 1 || again.open.Load() != 0 {
		t.Errorf("%d entries, from %d and %d ranges", ix.Len(), in.ranges.Load(), again.ranges.Load())
	}

	again.failure, again.failAt = errInjected, int64(len(data)/2)
	_, err = build(TarGzip, in, Options{Again: again}, nil)
	if !errors.Is(err, errInjected) || errors.Is(err, ErrCorrupt) {
		t.Errorf("a failure of the source during the census gave %v", err)
	}
}

// Its index takes more than maxUncounted, but only once the pass has ended.
func TestATarOfAMillionEntriesIsReadOnce(t *testing.T) {
	soak.Only(t) // a million entries take minutes under the race detector
	t.Parallel()
	const members = maxUncountedEntries / 250
	data := gzipOf(t, tarOf(t, deepFiles(members)...))
	var reserved int64
	again := inputOf(data)
	_, err := build(TarGzip, inputOf(data), Options{Limits: reserving(Limits{}, &reserved), Again: again}, nil)
	check(t, err)
	if reserved <= maxUncounted || again.ranges.Load() != 0 {
		t.Errorf("it reserved %d bytes, and was read again %d times", reserved, again.ranges.Load())
	}
}

func TestEachDirectoryIsAdmittedOnce(t *testing.T) {
	t.Parallel()
	data := tarOf(t, file("a/b/f", "123"), directory("a/b/"), directory("./a/c/d"), symlink("a/c/link", "d"), file("a/c/link/g", ""))
	var got []Addition
	_, err := build(Tar, inputOf(data), Options{Admit: func(added Addition) error {
		got = append(got, added)
		return nil
	}}, nil)
	check(t, err)
	want := []Addition{{Name: "f", ContentBytes: 3, Dirs: 2}, {}, {Dirs: 2}, {Name: "link"}, {Name: "g"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnIndexThatClaimsTooMuchCostsLittle(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	check(t, err)
	const oneDirectory = "\x01\x00" + "\x00\x01\x00\x00\x00"
	const fiveMillion, halfGiB = "\xc0\x96\xb1\x02", "\x80\x80\x80\x80\x02"
	for name, claims := range map[string]string{
		"entries": fiveMillion + "\x00",
		"names":   "\xff\xff\x7f" + halfGiB,
		"extents": oneDirectory + fiveMillion,
		"chunks":  oneDirectory + "\x00" + fiveMillion,
	} {
		table := fmt.Sprintf("%c%s\x01%c%s", len(testVersion), testVersion, Tar, claims)
		encoded := appendFooter(encoder.EncodeAll([]byte(table), nil), 0, firstVersion)
		allocated := allocatedBy(func() { _, err = decode(encoded, 1, Limits{}) })
		wantError(t, err, ErrCorrupt, "truncated")
		if allocated > 16<<20 {
			t.Errorf("a false count of %s cost %d bytes", name, allocated)
		}
	}
}

func TestSkimmingReadsAllThatIsWritten(t *testing.T) {
	t.Parallel()
	for format, data := range samples(t) {
		ix, _ := mustBuild(t, format, data)
		first := ix.extents.at(0).file
		ix.records.plain[first].sparse = true
		check(t, withTable(tableOf(t, ix), Limits{}.withDefaults(), func(r *tableReader) error {
			err := r.skim()
			if splits := r.number(maxOffset); int(splits) != len(ix.splits) || len(r.peek(100)) > 10*len(ix.splits)+1 {
				t.Errorf("format %d: the skim has not ended before the split members", format)
			}
			return err
		}))
	}
}

func TestMemoryIsReservedBeforeItIsTaken(t *testing.T) {
	members := deepFiles(400)
	zipped, tarred := zipOf(t, members...), tarOf(t, members...)
	_, in := mustBuild(t, Tar, tarred)
	files := make([]File, 1, len(members)+1)
	files[0].Dir = true
	for _, m := range members {
		files = append(files, File{Path: m.name})
	}
	for name, work := range map[string]func(Limits) (*Index, error){
		"zip": func(l Limits) (*Index, error) {
			return Zip.Index(t.Context(), inputOf(zipped), int64(len(zipped)), Options{Limits: l})
		},
		"tar": func(l Limits) (*Index, error) {
			return Tar.Index(t.Context(), in, int64(len(tarred)), Options{Limits: l, Encoded: io.Discard})
		},
		"files": func(l Limits) (*Index, error) { return FromFiles(files, l) },
		"decoding": func(l Limits) (*Index, error) {
			return Decode(bytes.NewReader(in.index), int64(len(in.index)), testVersion, int64(len(tarred)), l)
		},
	} {
		var reserved int64
		var err error
		allocated := allocatedBy(func() { _, err = work(reserving(Limits{}, &reserved)) })
		check(t, err)
		if allocated > 2*reserved {
			t.Errorf("%s reserved %d bytes and allocated %d", name, reserved, allocated)
		}
		_, err = work(Limits{Reserve: func(total int64) error {
			if total > reserved/2 {
				return errInjected
			}
			return nil
		}})
		if !errors.Is(err, errInjected) || errors.Is(err, ErrCorrupt) {
			t.Errorf("%s without memory gave %v", name, err)
		}
	}
}

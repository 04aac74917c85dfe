package cache

import (
	"archive/zip"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	checksumStep = "source Checksum"
	// zipEndBytes covers what is read of a zip to find its directory.
	zipEndBytes = 140 * kib
)

// earlierCopies bring the first upload to a stage, under the lease "first".
var earlierCopies = map[string]func(*node, sample) held{
	"secured": func(n *node, s sample) held {
		h := n.lease("first", filling, s)
		n.awaitSecured(h)
		return h
	},
	"durable": func(n *node, s sample) held {
		h := n.lease("first", eager, s)
		n.items.MakeDurable(context.Background(), 0)
		return h
	},
}

func (n *node) awaitChecksum(h held) {
	it, err := n.catalog.Find(h.ID)
	must(n.t, err)
	eventually(n.t, "the checksum is known", func() bool { return it.Record(record.Use{}).Indexed.Checksum != "" })
}

// awaitFamily waits until a resource is known to have a duplicate, or to have taken it over.
func (n *node) awaitFamily(h held) {
	eventually(n.t, "it has a family", func() bool {
		e, _ := n.catalog.Entry(h.ID)
		return e.Family != 0 || len(n.List(everyone)) == 1
	})
}

func TestSameBytesAreFetchedOnce(t *testing.T) {
	forSamples(t, uploadNames, func(t *testing.T, name string) {
		for stage, bring := range earlierCopies {
			for _, earlier := range []string{"in use", "idle", "gone", "gone and in use"} {
				t.Run(stage+", "+earlier, func(t *testing.T) {
					n := newSummingNode(t)
					first := bring(n, n.upload(1, name, tree))
					n.awaitChecksum(first)
					if !strings.HasSuffix(earlier, "in use") {
						n.release("first")
					}
					if strings.HasPrefix(earlier, "gone") {
						n.removeSources()
					}
					n.restart()
					second := n.wantReused("second", filling, n.upload(2, name, tree))
					n.awaitSecured(second)
					n.awaitFamily(second)
					n.Clean()
					equal(t, "the earlier one is kept", n.cached(first), earlier != "gone")
					if earlier != "gone" {
						must(t, n.readAll(first))
						n.release("first")
					}

					// The second needs neither the first nor its own source, and is what a new node would have.
					fresh := newSummingNode(t)
					want := membersOf(t, fresh.warm(fresh.upload(2, name, tree)).Path)
					_ = n.Evict(first.ID) // it may have gone
					n.removeSources()
					n.restart()
					equal(t, "tree", membersOf(t, n.lease("third", eager, second.sample.at(second.Timestamp)).Path), want)
					equal(t, "repairs", n.Totals().Repairs, 0)
					n.release("second")
					n.release("third")
					n.wantAccountsRight()
				})
			}
		}
	})
}

// membersOf is describeTree without the directories, which the archives only imply.
func membersOf(t *testing.T, top string) string {
	lines := strings.Split(describeTree(t, top), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, " dr") }), "\n")
}

func TestOrphanIsTakenOverAsItIs(t *testing.T) {
	forSamples(t, uploadNames, func(t *testing.T, name string) {
		n := newSummingNode(t)
		h := n.warm(n.upload(0, name, tree))
		inode := func() uint64 {
			var st unix.Stat_t
			must(t, unix.Stat(filepath.Join(h.Path, h.sample.big()), &st))
			return st.Ino
		}
		want := inode()
		for number, between := range []func(){func() {}, n.loseStoreBriefly, n.rebootCleanly} {
			n.removeSources()
			between()
			h = n.wantReused("job", none, n.upload(number+1, name, tree))
			equal(t, "the job is linked to the disk", h.direct(), true)
			equal(t, "inode", inode(), want)
			equal(t, "folders", len(n.folders()), 1)
			n.release("job")
			audits := n.steps.Count("disk audit")
			n.warm(h.sample)
			equal(t, "inspections for the next job", n.steps.Count("disk audit"), audits)
		}
		for _, left := range n.stored() {
			equal(t, "whose "+left+" is", strings.HasPrefix(filepath.Base(left), fmt.Sprint(h.ID)), true)
		}
	})
}

func (n *node) loseStoreBriefly() {
	n.keys = append(n.keys, graceKey+"=0")
	n.loseStore()
}

func (n *node) rebootCleanly() {
	n.stop(true)
	n.powerCycle()
	n.open()
}

func TestPartialCopyGivesWhatItHas(t *testing.T) {
	forSamples(t, []string{"plain", "a.zip", "a.tar", libsZip}, func(t *testing.T, name string) {
		for _, gone := range []bool{false, true} {
			n := newSummingNode(t)
			content := files{bigFile: content(1, 3*mib), "unread": content(2, 2*mib)}
			if name == "plain" {
				content[bigFile] = append(content[bigFile], content["unread"]...)
			}
			read := func(h held) { must(t, n.readRange(h, h.sample.big(), 0, 3*mib)) }
			read(n.lease("first", none, n.upload(1, name, content)))
			// Its read-ahead would otherwise count as the second lease's cost.
			eventually(t, "the fetches to end", n.items.Queue.Idle)
			n.release("first")
			if gone {
				n.removeSources()
			}
			var h held
			fetched, reused := n.cost(func() {
				h = n.lease("second", none, n.upload(2, name, content))
				must(t, n.readAll(h))
			})
			if fetched > 2*mib+zipEndBytes || reused < 3*mib-100*kib {
				t.Errorf("with the source gone %v, %d bytes were fetched and %d reused", gone, fetched, reused)
			}
			n.awaitComplete(h)
		}
	})
}

func TestOneOtherByteIsNotReused(t *testing.T) {
	forSamples(t, uploadNames, func(t *testing.T, name string) {
		for _, file := range []string{bigFile, "bin/tool"} {
			n := newSummingNode(t)
			first := n.warm(n.upload(1, name, tree))
			size := first.sample.size(t)
			n.removeSources()
			second := n.upload(2, name, withOtherByte(file, 60*kib))
			if name != "a.tgz" && name != "a.zip" {
				equal(t, "length", second.size(t), size)
			}
			fetched, _ := n.cost(func() { must(t, n.readAll(n.lease("second", eager, second))) })
			if changed := int64(len(tree[file])); strings.HasSuffix(name, ".zip") && fetched > changed+zipEndBytes {
				t.Errorf("%d bytes were fetched for a member of %d", fetched, changed)
			}
		}
	})
}

func TestMembersAreReusedHoweverTheyArePacked(t *testing.T) {
	t.Parallel()
	more := maps.Clone(tree)
	more["added"], more[bigFile] = content(9, 10), content(2, 20*mib) // more than a batch
	for _, methods := range [][2]uint16{{zip.Store, zip.Deflate}, {zip.Deflate, zip.Store}} {
		for stage, bring := range earlierCopies {
			t.Run(fmt.Sprint(methods, stage), func(t *testing.T) {
				n := newSummingNode(t)
				first, second := n.describe("first.zip", resource.Archive, maps.Clone(more)), n.describe("second.zip", resource.Archive, more)
				delete(first.files, "added")
				writeFile(t, first.path, zipAt(first.files, uploadTime(1), methods[0]))
				writeFile(t, second.path, zipAt(more, uploadTime(2), methods[1]))
				bring(n, first)
				fetched, _ := n.cost(func() {
					h := n.lease("second", none, second)
					must(t, n.readRange(h, bigFile, 17*mib+5, 10))
					must(t, n.readAll(h))
					n.awaitComplete(h)
				})
				equal(t, "little was fetched", fetched < zipEndBytes, true)
			})
		}
	}
}

func TestWhoMayReuseWhat(t *testing.T) {
	type asker struct {
		who        remote.Identity
		visibility resource.Visibility
		app        string
		foreign    bool
	}
	private, application := asker{who: alice, visibility: resource.Private}, asker{who: alice, visibility: resource.Application, app: "app-1"}
	public := asker{who: alice, visibility: resource.Public}
	forSamples(t, []string{"plain", libsZip}, func(t *testing.T, name string) {
		for _, c := range []struct {
			first, second asker
			may           bool
		}{
			{public, asker{who: bob, visibility: resource.Public}, true},
			{private, private, true},
			{application, application, true},
			{private, asker{who: bob, visibility: resource.Private}, false},
			{application, asker{who: alice, visibility: resource.Application, app: "app-2"}, false},
			{private, public, false},
			{public, private, false},
			{private, application, false},
			{public, asker{who: alice, visibility: resource.Public, foreign: true}, false},
			{private, asker{who: alice, visibility: resource.Private, foreign: true}, false},
		} {
			n := newSummingNode(t)
			for number, a := range []asker{c.first, c.second} {
				s := n.upload(number, name, tree)
				if a.foreign {
					moved := n.describe(foreignFolder+"/"+name, s.Type, s.files)
					must(t, os.Mkdir(filepath.Dir(moved.path), 0o755))
					must(t, os.Rename(s.path, moved.path))
					s = moved
				}
				must(t, n.readAll(n.ask(cacheapi.Request{ID: "job", Who: a.who, App: a.app, Fill: eager}, s.as(a.visibility))))
				n.release("job")
				n.removeSources()
			}
			equal(t, fmt.Sprintf("reuse in %+v", c), n.Totals().ReusedBytes > 0, c.may)
		}
	})
}

func TestNothingIsReusedWithoutTheRightToRead(t *testing.T) {
	t.Parallel()
	n := newSummingNode(t)
	first := n.warm(n.upload(1, "plain", tree))
	n.removeSources()
	n.steps.FailOnce("source CheckRead", os.ErrPermission)
	_, err := n.try(cacheapi.Request{ID: "second"}, n.upload(2, "plain", tree))
	wantError(t, err, os.ErrPermission)
	equal(t, "the earlier one is kept", n.cached(first), true)
}

func TestReuseCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	n := newSummingNode(t, "yarnfs.reuse.enabled=false")
	n.warm(n.upload(1, libsZip, tree))
	n.warm(n.upload(2, libsZip, tree))
	equal(t, "reused bytes and checksums", n.Totals().ReusedBytes+n.steps.Count(checksumStep), 0)
}

func TestLeaseWaitsForAChecksumOnlyIfALengthMatches(t *testing.T) {
	t.Parallel()
	n := newSummingNode(t)
	stalled, resume := n.steps.Stall(checksumStep, n.root)
	defer resume()
	first := n.lease("first", none, n.upload(1, "plain", tree))
	eventually(t, "the checksum is asked for", func() bool { return stalled.Load() == 1 })
	must(t, n.readAll(first))
	resume()
	n.release("first")
	n.removeSources()
	n.wantReused("second", none, n.upload(2, "plain", tree))
}

func TestChecksumThatWasNotRecordedIsAskedForLater(t *testing.T) {
	t.Parallel()
	n := newSummingNode(t)
	n.steps.FailOnce(checksumStep, remote.ErrUnavailable)
	n.warm(n.upload(1, "a.tgz", tree))
	n.wantReused("second", none, n.upload(2, "a.tgz", tree))
}

func TestFailedReuseFallsBackToTheSource(t *testing.T) {
	mishaps := map[string]func(n *node, donor held, lease func() held) held{
		"evicted": func(n *node, donor held, lease func() held) held {
			defer func() { must(n.t, n.Evict(donor.ID)) }()
			return lease()
		},
		"overwritten": func(n *node, donor held, lease func() held) held {
			n.removeSources()
			n.flipByte(donor, donor.sample.big(), mib+5)
			return lease()
		},
		"rotten": func(n *node, donor held, lease func() held) held {
			unseal(donor.Path)
			n.rot(donor, donor.sample.big(), mib+5)
			return lease()
		},
		"deleted": func(n *node, donor held, lease func() held) held {
			n.removeSources()
			removeTree(n.t, filepath.Dir(donor.Path))
			return lease()
		},
		"hung": func(n *node, donor held, lease func() held) held {
			n.removeSources()
			n.hang(n.diskOf(donor), true)
			return lease()
		},
		"no checksum": func(n *node, _ held, lease func() held) held {
			n.steps.FailOnce(checksumStep, remote.ErrUnavailable)
			return lease()
		},
	}
	for _, step := range []string{"move", "write .json", "write .complete"} {
		mishaps[step] = func(n *node, _ held, lease func() held) held {
			n.removeSources()
			failed := n.steps.FailOnce("disk "+step, unix.EIO)
			defer func() { equal(n.t, "the step was taken", failed.Load(), true) }()
			return lease()
		}
	}
	forSamples(t, slices.Sorted(maps.Keys(mishaps)), func(t *testing.T, mishap string) {
		for _, name := range []string{"plain", "a.tgz", libsZip} {
			t.Run(name, func(t *testing.T) {
				n := newSummingNode(t, quickTimeout)
				donor := n.warm(n.upload(1, name, tree))
				n.restart() // so that nothing is being written
				h := mishaps[mishap](n, donor, func() held { return n.lease("second", none, n.upload(2, name, tree)) })
				must(t, n.readAll(h))
				must(t, n.readAll(n.lease("third", eager, h.sample)))
				equal(t, "failed reads", n.Totals().FailedReads, 0)
			})
		}
	})
}

func TestCorruptZipDoesNotSpoilItsSoundSuccessor(t *testing.T) {
	t.Parallel()
	n := newSummingNode(t)
	corrupt := n.corruptZip()
	n.awaitSecured(n.lease("first", filling, corrupt))
	n.release("first")
	n.removeSources()
	sound := n.archive("sound.zip", files{bigFile: content(1, splitChunks*mib), smallFile: tree[smallFile]})
	h := n.lease("second", none, sound)
	must(t, n.readChunk(h, 1))
	must(t, n.readAll(h))
}

func TestApplicationKeepsWhatItHasLeased(t *testing.T) {
	t.Parallel()
	n := newSummingNode(t)
	first := n.ask(cacheapi.Request{ID: "first", App: "app-1", Fill: eager}, n.upload(1, "a.tgz", tree))
	n.release("first")
	n.removeSources()
	n.awaitFamily(n.wantReused("second", eager, n.upload(2, "a.tgz", tree)))
	n.Clean()
	must(t, n.readAll(n.ask(cacheapi.Request{ID: "later", App: "app-1"}, first.sample.at(first.Timestamp))))
	n.release("later")
	n.EndApplication("app-1", everyone)
	eventually(t, "the earlier one has gone", func() bool { return !n.cached(first) })
}

func TestOneOfAFamilyOutlastsItsSources(t *testing.T) {
	t.Parallel()
	n := newSummingNode(t)
	for number := range 3 {
		n.warm(n.upload(number, libsZip, withOtherByte(smallFile, number)))
	}
	unrelated := n.warm(n.archive("other.zip", files{bigFile: content(8, 3*mib), smallFile: tree[smallFile]}))
	n.restart()
	n.Clean()
	equal(t, "resources while their sources are there", len(n.List(everyone)), 4)
	n.removeSources()
	n.Clean()
	equal(t, "resources", len(n.List(everyone)), 2)
	equal(t, "the unrelated one is kept", n.cached(unrelated), true)
}

func TestManyUploadsAtOnceShareOneOrphan(t *testing.T) {
	forSamples(t, uploadNames, func(t *testing.T, name string) {
		n := newSummingNode(t)
		n.warm(n.upload(0, name, tree))
		n.removeSources()
		var uploads []sample
		for number := range 4 {
			uploads = append(uploads, n.upload(number+1, name, tree))
		}
		must(t, together(len(uploads), func(i int) error {
			h, err := n.try(cacheapi.Request{ID: fmt.Sprint("job-", i)}, uploads[i])
			if err != nil {
				return err
			}
			return n.readAll(h)
		})())
		equal(t, "something was reused", n.Totals().ReusedBytes > 0, true)
	})
}

func TestMostlyReadZipIsCompletedForTheNextUpload(t *testing.T) {
	t.Parallel()
	n := newSummingNode(t)
	content := files{bigFile: content(1, 4*mib), "unread": content(2, mib)}
	first := n.lease("first", filling, n.upload(1, libsZip, content))
	n.awaitSecured(first)
	must(t, n.readFile(first, bigFile))
	n.awaitComplete(first)
	n.release("first")
	n.removeSources()
	equal(t, "the next job is linked to the disk", n.wantReused("second", filling, n.upload(2, libsZip, content)).direct(), true)
}

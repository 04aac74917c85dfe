package group

import (
	"crypto/ed25519"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
)

func TestNoAcknowledgedWriteIsLost(t *testing.T) {
	seeds, steps := uint64(2), 6
	if soak.On() {
		seeds, steps = 8, 60
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := newCluster(t, "a", "b", "c")
			c.start(c.names...)
			random, want := rand.New(rand.NewPCG(seed, 0)), map[string]string{}
			write := func() {
				name, value := fmt.Sprint(random.IntN(8)), random.Uint64()
				c.put(name, value)
				want[name] = fmt.Sprint(value)
			}
			for range steps {
				victim := c.awaitWhole().member.opts.Name
				if random.IntN(3) == 0 {
					victim = c.names[random.IntN(3)]
				}
				write()
				[]func(string){c.crash, c.wipe, func(name string) { c.members[name].stop() }}[random.IntN(3)](victim)
				if random.IntN(2) == 0 {
					write()
				}
				c.start(victim)
				c.wantRecords(want)
			}
		})
	}
}

// With the old disk's vote, the new one would elect a member that lacks an acknowledged write.
func TestNewDiskDoesNotVoteForItsFormerOne(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.start(c.names...)
	c.awaitWhole()
	c.crash("c")
	c.put("only", "on a and b")
	c.crash("b")
	c.wipe("a")
	c.start("a", "c")
	c.awaitLog("c", "a has a new state dir")
	if c.leading() != nil {
		t.Fatal("a and c have a leader")
	}

	// Had a leader added a, and given it the longer log, c must vote for it without having heard of that.
	a, voter := c.members["a"], c.members["c"].id
	var reply raft.RequestPreVoteResponse
	check.OK(t, a.transport.RequestPreVote(voter, raft.ServerAddress(voter), &raft.RequestPreVoteRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(a.id), Addr: []byte(a.id)},
		Term:      1000, LastLogIndex: 1000, LastLogTerm: 999,
	}, &reply))
	check.Equal(t, "the vote for an unknown member", reply.Granted, true)

	c.start("b")
	c.awaitWhole()
	c.wantRecords(map[string]string{"only": `"on a and b"`})
}

// A member votes only for those that it knows of, and may have to before it has had any of the log.
func TestNewcomersSnapshotListsThePresentMembers(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.start(c.names...)
	for _, name := range []string{"b", "c"} {
		c.awaitWhole()
		c.wipe(name)
		c.start(name)
	}
	c.awaitWhole()
	list, err := c.members["c"].disk.snapshots.List()
	check.OK(t, err)
	if voters := fmt.Sprint(list[0].Configuration); !strings.Contains(voters, string(c.members["b"].id)) {
		t.Errorf("%s lacks %s", voters, c.members["b"].id)
	}
}

// The leader sends this again if the answer was lost.
func TestFirstEntryAfterASnapshotMayComeTwice(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.start(c.names...)
	check.Eventually(t, "a repeated entry to be taken", func() bool {
		follower := "a"
		if c.awaitWhole().member.opts.Name == follower {
			follower = "b"
		}
		c.wipe(follower)
		c.start(follower)
		term := c.awaitWhole()
		leader, id := term.member, c.members[follower].id
		list, err := c.members[follower].disk.snapshots.List()
		check.OK(t, err)
		var next raft.Log
		var reply raft.AppendEntriesResponse
		if leader.disk.GetLog(list[0].Index+1, &next) != nil {
			return false
		}
		err = leader.transport.AppendEntries(id, raft.ServerAddress(id), &raft.AppendEntriesRequest{
			RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(leader.id), Addr: []byte(leader.id)},
			Term:      term.raftTerm, PrevLogEntry: list[0].Index, PrevLogTerm: list[0].Term, Entries: []*raft.Log{&next},
		}, &reply)
		return err == nil && reply.Success
	})
}

func TestGroupFormsOnceAllHaveStartedAndFromTheSeed(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.start("a", "b")
	c.awaitLog("a", "the group forms once all of its members have started")
	seeded := make(chan bool, 1)
	c.member("c").Seed = seed("old", "1")
	c.member("c").Seeded = func() error { seeded <- true; return nil }
	c.start("c")
	c.awaitWhole()
	check.Equal(t, "calls of Seeded", len(seeded), 1)
	c.wipe("c")
	c.wantRecords(map[string]string{"old": "1"})

	c.member("c").Seed = seed("other", "2")
	c.start("c")
	check.Error(t, <-c.members["c"].ended, nil, "is in a group already", "resourcemanager.db")
}

func TestTwoSeedsAreRefused(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.member("a").Seed, c.member("c").Seed = seed("x", "1"), seed("y", "2")
	c.start(c.names...)
	for _, name := range []string{"a", "c"} {
		check.Error(t, <-c.members[name].ended, nil, "a and c each have the state of a single resource manager")
	}
}

func TestMembersFollowTheConfiguration(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.start(c.names...)
	c.put("kept", 1)
	c.awaitWhole()
	for _, names := range [][]string{{"a", "b", "c", "d", "e"}, {"b", "d", "e"}, {"b", "d", "f"}} {
		leaving := slices.DeleteFunc(c.names, func(name string) bool { return slices.Contains(names, name) })
		c.names = names
		for _, name := range names {
			c.member(name).stop()
			c.start(name)
		}
		for _, name := range leaving {
			c.members[name].stop()
		}
		c.awaitWhole()
		c.wantRecords(map[string]string{"kept": "1"})
	}
}

func TestLeaderWithoutMajorityAnswersNothing(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.start(c.names...)
	old := c.put("k", 1)
	check.OK(t, old.member.wire.Close())
	next := c.inTerm(func(term *Term) bool { return term != old })
	if old.Sync() == nil || old.Context().Err() == nil || next.Number() <= old.Number() || next.Group() != old.Group() {
		t.Errorf("term %d of %s lives on beside %d of %s", old.Number(), old.Group(), next.Number(), next.Group())
	}
	old.Put("b", "k", 2)
	old.Flush()
	check.Error(t, old.Sync(), nil)
	c.wantRecords(map[string]string{"k": "1"})
}

func TestLeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.start(c.names...)
	hung := c.awaitWhole().member
	c.inTerm(func(term *Term) bool {
		hung.disk.writingSince.Store(new(time.Now().Add(-time.Hour)))
		return term.member != hung
	})
}

func TestLogIsBoundedByItsBytes(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.start(c.names...)
	c.put("k", 1)
	c.awaitWhole()
	c.put("k", 2)
	for _, n := range c.members {
		check.Eventually(t, "the write to arrive", func() bool { return string(n.state.bucket("b")["k"]) == "2" })
		n.state.mu.Lock()
		n.state.logged += minLogBytes
		n.state.mu.Unlock()
		check.Eventually(t, "a snapshot", func() bool {
			list, err := n.disk.snapshots.List()
			return err == nil && len(list) == 1 && list[0].Index > 1
		})
	}
	c.put("later", 3)
	for _, name := range c.names {
		c.crash(name)
	}
	c.start(c.names...)
	c.wantRecords(map[string]string{"k": "2", "later": "3"})
}

func TestOnlyTheClustersKeyIsAnswered(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	_, c.member("c").Key, _ = ed25519.GenerateKey(nil)
	c.start(c.names...)
	c.awaitLog("c", "is not a resource manager with the same yarnfs.auth.key-file")

	address := c.members["a"].Addresses["a"]
	answer := func(certificates []tls.Certificate) string {
		secure := c.members["a"].wire.secure.Clone()
		secure.NextProtos, secure.Certificates = []string{introductionProtocol}, certificates
		conn, err := tls.Dial("tcp", address, secure)
		check.OK(t, err)
		defer conn.Close()
		text, _ := io.ReadAll(conn)
		return string(text)
	}
	check.Equal(t, "the answer without a certificate", answer(nil), "")
	check.Equal(t, "the answer to another key", answer(c.members["c"].wire.secure.Certificates), "")
	check.Equal(t, "an answer to the same key", strings.Contains(answer(c.members["b"].wire.secure.Certificates), `"id":"a/`), true)

	plain, err := net.Dial("tcp", address)
	check.OK(t, err)
	defer plain.Close()
	_, err = io.WriteString(plain, "GET / HTTP/1.0\r\n\r\n")
	check.OK(t, err)
	text, _ := io.ReadAll(plain)
	check.Equal(t, "the answer without TLS", string(text), "")
}

func TestExportAndDamage(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.member("a").Seed = seed("old", "1")
	c.start(c.names...)
	b := c.members[c.put("new", 2).member.opts.Name]
	c.crash(b.Name)
	records, err := Export(b.Dir)
	check.OK(t, err)
	check.Equal(t, "the records", fmt.Sprintf("%s", records), "map[{b new}:2 {b old}:1]")

	check.OK(t, os.RemoveAll(filepath.Join(b.Dir, "snapshots")))
	_, err = Open(b.Options)
	check.Error(t, err, nil, "damaged", "delete its folder")
	check.OK(t, os.WriteFile(filepath.Join(b.Dir, logName), []byte(strings.Repeat("noise", 10_000)), 0o600))
	_, err = Open(b.Options)
	check.Error(t, err, nil, "damaged", "delete its folder")
	_, err = Export(t.TempDir() + "/none")
	check.Error(t, err, nil, "has no state of a group")
}

package simulate

import (
	"fmt"
	"testing"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

// The outcomes in this file, and most in outcomes_test.go and preemption_test.go, are those that Hadoop's own tests expect of YARN.

var fineGrained = []string{"yarn.scheduler.minimum-allocation-mb=1", "yarn.scheduler.increment-allocation-mb=1",
	"yarn.scheduler.maximum-allocation-vcores=100"}

func TestShares(t *testing.T) {
	const none = 1000
	for _, c := range []struct {
		total       int64
		weights     [4]float64
		least, most [4]int
		want        string
	}{
		{40, [4]float64{1, 1, 1, 1}, [4]int{}, [4]int{none, none, none, none}, "[10 10 10 10]"},
		{40, [4]float64{1, 1, 1, 1}, [4]int{}, [4]int{100, 50, 11, 3}, "[13 13 11 3]"},
		{40, [4]float64{1, 1, 1, 1}, [4]int{20, 18, 0, 2}, [4]int{none, none, none, none}, "[20 18 0 2]"},
		{45, [4]float64{2, 1, 1, 0.5}, [4]int{}, [4]int{none, none, none, none}, "[20 10 10 5]"},
		{45, [4]float64{2, 1, 1, 0.5}, [4]int{}, [4]int{10, 11, 30, 20}, "[10 11 16 8]"},
		{45, [4]float64{2, 1, 1, 0.5}, [4]int{20, 0, 5, 15}, [4]int{none, none, none, none}, "[20 5 5 15]"},
		{40, [4]float64{0, 0, 1, 1}, [4]int{0, 10, 0, 0}, [4]int{none, none, none, none}, "[0 10 15 15]"},
	} {
		file := ""
		for i, weight := range c.weights {
			file += queue(fmt.Sprint("q", i), fmt.Sprint("weight=", weight),
				fmt.Sprintf("minResources=%dmb,0vcores", c.least[i]), fmt.Sprintf("maxResources=%dmb,100vcores", c.most[i]))
		}
		conf := configure(t, file, fineGrained...)
		s, w := newSteps(t, conf, mb(c.total, 100)), Workload{Nodes: []Nodes{nodes(1, c.total, 100)}}
		for i := range c.weights {
			s.app(api.AppID(fmt.Sprint(i)), fmt.Sprint("q", i), api.Size{})
			w.Apps = append(w.Apps, job(fmt.Sprint("q", i), 100, 1, 1))
		}
		var shares []int64
		for i := range c.weights {
			shares = append(shares, s.queue(fmt.Sprint("q", i)).Share.MemoryMB)
		}
		expect(t, file, shares, c.want)
		expect(t, "granted under "+file, "["+run(t, conf, w).running()+"]", c.want)
	}
}

func TestSharesRoundUpAndNest(t *testing.T) {
	for _, c := range []struct {
		total  int64
		leaves []string
		want   string
	}{
		{10240, []string{"default", "queue1", "queue2"}, "[3414 3414 3414]"},
		{240, []string{"default", "parent.queue2", "parent.queue3"}, "[120 60 60]"},
	} {
		s := newSteps(t, configure(t, ""), mb(c.total, 10))
		for _, leaf := range c.leaves {
			s.app(api.AppID(leaf), leaf, api.Size{})
		}
		var shares []int64
		for _, leaf := range c.leaves {
			shares = append(shares, s.queue(leaf).Share.MemoryMB)
		}
		expect(t, "shares", shares, c.want)
	}
}

func TestDRFOrder(t *testing.T) {
	for _, c := range []struct {
		cluster, a, b  api.Size
		aTerms, bTerms string
		first          string
	}{
		{mb(8000, 4), mb(1000, 1), mb(2000, 1), "", "", "a"},
		{mb(8000, 8), mb(4000, 3), mb(2000, 5), "", "", "a"},
		{mb(8000, 8), mb(2000, 5), mb(4000, 3), "minResources=0mb,6vcores", "", "a"},
		{mb(8000, 100), mb(2000, 5), mb(4000, 3), "minResources=3000mb,6vcores", "minResources=5000mb,4vcores", "a"},
		{mb(8000, 8), mb(3000, 1), mb(2000, 1), "weight=2", "", "a"},
		{mb(8000, 8), mb(1000, 3), mb(2000, 1), "weight=2", "", "a"},
		{mb(4000, 5), mb(2000, 1), mb(1000, 2), "", "", "b"},
		{mb(8000, 6), mb(2000, 1), mb(1000, 2), "", "", "a"},
	} {
		// Each goes by both names, so that a tie cannot give the answer. The asks need no vcore, since two rows have none free.
		for _, names := range [][2]string{{"x", "y"}, {"y", "x"}} {
			conf := configure(t, drf+queue(names[0], c.aTerms)+queue(names[1], c.bTerms), append(fineGrained, "yarn.scheduler.minimum-allocation-vcores=0")...)
			s := newSteps(t, conf, c.cluster)
			for i, id := range []api.AppID{"a", "b"} {
				s.app(id, names[i], api.Size{})
				s.Recover(core.Container{App: id, Node: "h1", Size: []api.Size{c.a, c.b}[i]})
				s.ask(id, 1, mb(1, 0))
			}
			if order := owners(s.pass()); len(order) != 2 || string(order[0]) != c.first {
				t.Errorf("%+v: served %v", c, order)
			}
		}
	}
}

func TestDRFInOneQueueTakesTurns(t *testing.T) {
	s := newSteps(t, configure(t, drf), mb(8192, 5))
	s.app("app1", "queue1", api.Size{})
	s.app("app2", "queue1", api.Size{})
	s.ask("app1", 2, mb(2048, 1))
	s.ask("app2", 2, mb(1024, 2))
	expect(t, "grants", owners(s.pass()), "[app1 app2 app1]")
}

func TestMaxAMShare(t *testing.T) {
	s := newSteps(t, configure(t, queue("queue1", "maxAMShare=0.2")), mb(20480, 20))
	expect(t, "the idle queue's share", s.queue("queue1").Share.MemoryMB, "0")
	s.app("other", "default", api.Size{})
	s.ask("other", 1, mb(1024, 1))
	held := s.pass()
	step := func(what, want string) {
		t.Helper()
		granted := s.pass()
		held = append(held, granted...)
		expect(t, what, fmt.Sprint(owners(granted), s.queue("queue1").MasterUsed.MemoryMB), want)
	}
	end := func(id api.AppID) {
		s.RemoveApp(id)
		for _, c := range held {
			if c.App == id {
				s.Free(c)
			}
		}
	}
	s.app("app1", "queue1", mb(1024, 1))
	step("the first master", "[app1] 1024")
	s.app("app2", "queue1", mb(1024, 1))
	step("the second", "[app2] 2048")
	s.app("app3", "queue1", mb(1024, 1))
	step("the third", "[] 2048")
	s.ask("app1", 1, mb(1024, 1))
	step("a task", "[app1] 2048")
	end("app1")
	step("app1 ends", "[app3] 2048")
	s.app("app4", "queue1", mb(2048, 2))
	s.app("app5", "queue1", mb(2048, 2))
	step("two large masters", "[] 2048")
	end("app4")
	step("app4 is killed", "[] 2048")
	end("app2")
	end("app3")
	step("the small ones end", "[app5] 2048")
}

// YARN reserves the full node at once. Here that waits until part of it is free.
func TestAReservationIsGivenUpForRoomElsewhere(t *testing.T) {
	s := newSteps(t, configure(t, ""), mb(2048, 2))
	s.app("first", "queue1", api.Size{})
	s.ask("first", 2, mb(1024, 1))
	held := s.pass()
	s.app("second", "queue2", api.Size{})
	s.ask("second", 1, mb(2048, 1))
	s.ask("first", 1, mb(1024, 1))
	state := func() string {
		s.pass()
		return fmt.Sprint(s.queue("queue2").Used.MemoryMB, s.queue("queue2").Reserved.MemoryMB)
	}
	s.Free(held[0])
	expect(t, "used and reserved, on one node", state(), "0 2048")
	s.node("h2", mb(2048, 2))
	expect(t, "with a second node", state(), "2048 0")
}

func TestFIFOGrantsAllAtOnce(t *testing.T) {
	s := newSteps(t, configure(t, "", asFIFO), mb(65536, 64))
	s.app("a", "default", api.Size{})
	s.ask("a", 3, mb(64, 1), "h1", "/r")
	expect(t, "one pass", owners(s.Schedule(epoch).Granted), "[a a a]")
	s.ask("a", 1, mb(64, 1))
	expect(t, "the host's ask is used up", s.pass()[0].Locality == core.Anywhere, "true")
}

func TestFIFOFollowsANodeThatShrinks(t *testing.T) {
	s := newSteps(t, configure(t, "", asFIFO), mb(2048, 4))
	s.node("h1", mb(1024, 4))
	s.app("a", "default", api.Size{})
	s.ask("a", 2, mb(1024, 1))
	expect(t, "used before", s.queue("default").Used.MemoryMB, "0")
	s.pass()
	expect(t, "used and maximum", fmt.Sprint(s.queue("default").Used.MemoryMB, s.queue("default").Max.MemoryMB), "1024 1024")
}

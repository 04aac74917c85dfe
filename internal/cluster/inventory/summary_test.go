package inventory

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
)

func TestACopyAttractsOnlyThoseWhoMayUseIt(t *testing.T) {
	held := func(v resource.Visibility) Key {
		return Summarize([]resource.Status{{
			URL: "hdfs://nn/env.zip", Timestamp: 7, Type: resource.Archive, Visibility: v, User: "alice", App: "a1", State: resource.Complete, SourceSize: 100,
		}})[0].Key()
	}
	for _, c := range []struct {
		held, asked resource.Visibility
		user, app   string
		timestamp   int64
		want        bool
	}{
		{resource.Public, resource.Public, "bob", "a2", 7, true},
		{resource.Public, "", "bob", "a2", 7, true},
		{resource.Public, resource.Public, "alice", "a1", 8, false},
		{resource.Public, resource.Private, "alice", "a1", 7, false},
		{resource.Private, resource.Private, "alice", "a2", 7, true},
		{resource.Private, "", "alice", "a2", 7, true},
		{resource.Private, "", "bob", "a1", 7, false},
		{resource.Application, resource.Application, "alice", "a1", 7, true},
		{resource.Application, resource.Application, "alice", "a2", 7, false},
	} {
		asked := resource.Resource{URL: "hdfs://nn//./env.zip", Link: "env", Type: resource.Archive, Visibility: c.asked, Timestamp: c.timestamp}
		if got := slices.Contains(Keys([]resource.Resource{asked}, c.user, c.app), held(c.held)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAnItemCountsWhatNeedNotBeFetched(t *testing.T) {
	for _, c := range []struct {
		state  resource.State
		leases int
		want   float64
	}{{resource.Complete, 0, 1e9}, {resource.Partial, 1, 1e9}, {resource.Partial, 0, 25e7}, {resource.Failed, 1, 0}} {
		var got float64
		for _, item := range Summarize([]resource.Status{{Type: resource.Archive, State: c.state, Leases: c.leases, SourceSize: 1e9, Size: 4e9, ResidentBytes: 1e9}}) {
			got += float64(item.Bytes())
		}
		if got < 0.9*c.want || got > 1.1*c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestASummaryIsBounded(t *testing.T) {
	var list []resource.Status
	for i := range 3 * Max {
		list = append(list, resource.Status{URL: fmt.Sprint("file:///", i), State: resource.Complete, SourceSize: 1 << (10 * (1 + i%3))})
	}
	summary := Summarize(list)
	if len(summary) != Max || slices.ContainsFunc(summary, func(i Item) bool { return i.Bytes() != 1<<30 }) {
		t.Errorf("kept %d, want the %d largest", len(summary), Max)
	}
	var got Summary
	text, _ := json.Marshal(summary)
	if err := json.Unmarshal(text, &got); err != nil || !slices.Equal(got, summary) {
		t.Errorf("the summary came back changed; error: %v", err)
	}
	tooLong, _ := json.Marshal(append(summary, 1))
	for text, cause := range map[string]string{string(tooLong): "may have 200", `"AAAA"`: "8 for each", `"?"`: "base64"} {
		if err := json.Unmarshal([]byte(text), &got); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func FuzzSummary(f *testing.F) {
	seed, _ := Summary{0x305, 0x101, 0x3ff}.MarshalText()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		var s Summary
		if s.UnmarshalText(text) != nil {
			return
		}
		for i, item := range s {
			if i >= Max || i > 0 && s[i-1].Key() >= item.Key() || item.Bytes() < 1 || item.Bytes() > maxBytes {
				t.Fatalf("took %x", s)
			}
		}
	})
}

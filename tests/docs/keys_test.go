package docs

import (
	"go/constant"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// ownKeysDir has the list of our keys, which must not vouch for itself.
const ownKeysDir = repository + "/internal/hadoopconf"

var (
	wholeKey = regexp.MustCompile(`^(yarnfs|yarn|dfs|ipc|hadoop|net)(\.[a-z][\w-]*)+$`)
	ourKey   = regexp.MustCompile(`(?:^|[ >])(yarnfs(?:\.[a-z][a-z-]*)+)(?:$|[ =<])`)
	// placeholder is a part of a key that the user names, such as NS or [.ID].
	placeholder = regexp.MustCompile(`\[?\.[A-Z]+\b\]?`)
	// lookAlikes are a file, two cookies, a flag, and what Capacity searches for among its keys.
	lookAlikes = []string{"yarnfs.log", "hadoop.auth", "yarnfs.session", "lifetime",
		"yarn.scheduler.capacity.root", "yarn.scheduler.capacity.root.queues", "yarn.scheduler.capacity.mapping-rule"}
)

// documented is a key in a table.
type documented struct{ page, key, fallback string }

func documentedKeys(pages []*page) (keys []documented) {
	for _, p := range pages {
		for _, r := range p.rows {
			prefix, isKey := strings.CutPrefix(r.headings[0], "Key")
			if !isKey || r.headings[1] != "Default" {
				continue
			}
			fallback, _, _ := strings.Cut(r.cells[1], " ")
			for _, name := range r.names {
				key := placeholder.ReplaceAllString(strings.TrimPrefix(prefix, " after ")+name, "")
				keys = append(keys, documented{p.path, key, strings.TrimSuffix(fallback, ";")})
			}
		}
	}
	return keys
}

func checkKeys(c *checker) {
	keys := documentedKeys(c.pages)
	wantListed := func(where string, name text) {
		if !slices.Contains(lookAlikes, name.value) && !slices.ContainsFunc(keys, func(k documented) bool { return c.source.names(k.key, name) }) {
			c.report(where, "no table has the key %s", name.value)
		}
	}
	for t := range c.source.texts {
		// Beside our own keys, that package has only older names of keys, and Java's properties.
		if wholeKey.MatchString(t.value) && (t.dir != ownKeysDir || strings.HasPrefix(t.value, "yarnfs.")) {
			wantListed(t.dir, t)
		}
	}
	for _, r := range c.source.reads {
		wantListed(r.dir, r.text)
	}
	for _, p := range c.pages {
		for _, m := range ourKey.FindAllStringSubmatch(strings.Join(p.code(), " , "), -1) {
			wantListed(p.path, text{value: m[1]})
		}
	}
	for _, k := range keys {
		checkDocumented(c, k)
	}
}

func checkDocumented(c *checker, k documented) {
	isRead := false
	for t := range c.source.texts {
		isRead = isRead || t.dir != ownKeysDir && c.source.names(k.key, t)
	}
	if !isRead {
		c.report(k.page, "nothing reads the key %s", k.key)
	}
	if strings.HasPrefix(k.key, "yarnfs.") && !slices.Contains(hadoopconf.OwnKeys(), k.key) {
		c.report(k.page, "hadoopconf.OwnKeys lacks %s", k.key)
	}
	var verdicts []bool
	for _, r := range c.source.reads {
		if r.fallback != nil && c.source.names(k.key, r.text) {
			if same, isValue := r.defaultsTo(k.fallback); isValue {
				verdicts = append(verdicts, same)
			}
		}
	}
	if len(verdicts) > 0 && !slices.Contains(verdicts, true) {
		c.report(k.page, "the default of %s is not %s", k.key, k.fallback)
	}
}

// names tells whether key is name, after none or more prefixes that the same package has.
func (s *source) names(key string, name text) bool {
	prefix, ok := strings.CutSuffix("."+key, "."+strings.Trim(name.value, "."))
	if !ok || prefix == "" {
		return ok
	}
	for i := range prefix {
		if last := (text{prefix[i+1:] + ".", name.dir}); prefix[i] == '.' && s.texts[last] && s.names(prefix[1:], last) {
			return true
		}
	}
	return false
}

// defaultsTo parses a word as the product would. The first of "the above" is no value.
func (r read) defaultsTo(word string) (same, isValue bool) {
	switch r.fallback.Kind() {
	case constant.Unknown:
		return true, true
	case constant.String:
		return constant.StringVal(r.fallback) == strings.TrimPrefix(word, "none"), word != "YARN's"
	}
	// A key of ours is strict, and so tells a value from a word.
	const key = "yarnfs.k"
	keys := hadoopconf.FromMap(map[string]string{key: word}).Reader()
	want, _ := constant.Float64Val(constant.ToFloat(r.fallback))
	switch {
	case r.fallback.Kind() == constant.Bool:
		same = keys.Bool(key, false) == constant.BoolVal(r.fallback)
	case r.unit != nil:
		unit, _ := constant.Int64Val(r.unit)
		same = float64(keys.Duration(key, 0, time.Duration(unit))) == want
	case strings.ContainsAny(word, "kmgt"):
		same = float64(keys.Bytes(key, 0)) == want
	default:
		same = keys.Float(key, 0, math.Inf(-1), math.Inf(1)) == want
	}
	return same, word != "" && keys.Err() == nil
}

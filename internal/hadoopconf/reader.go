package hadoopconf

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// forever stands for the times, such as Long.MAX_VALUE ms, with which operators say never. It can be added
// to the present, or to a few more of itself.
const forever = 50 * 365 * 24 * time.Hour

// Reader parses values and collects the bad ones, so that a program can report
// all of them at once. Each getter returns its default when the key is unset,
// empty or bad. A Reader is not safe for concurrent use.
type Reader struct {
	config  *Config
	errs    []error
	lenient bool
}

// Reader returns a Reader that has seen no errors yet.
func (c *Config) Reader() *Reader {
	return &Reader{config: c}
}

// LenientReader is for keys that YARN's daemons do not read when they start. A bad value in one of Hadoop's
// gives the default, with a warning.
func (c *Config) LenientReader() *Reader {
	return &Reader{config: c, lenient: true}
}

// Err names the key, value and origin of every bad value read so far.
func (r *Reader) Err() error {
	return errors.Join(r.errs...)
}

// Int reads a decimal or 0x-prefixed whole number from least to most.
func (r *Reader) Int(key string, def, least, most int64) int64 {
	want := fmt.Sprintf("a whole number from %d to %d", least, most)
	return read(r, key, def, want, func(text string) (int64, bool) {
		n, ok := parseInt(text)
		return n, ok && least <= n && n <= most
	})
}

// Float reads what ParseFloat does, from least to most.
func (r *Reader) Float(key string, def, least, most float64) float64 {
	want := fmt.Sprintf("a number from %g to %g", least, most)
	return read(r, key, def, want, func(text string) (float64, bool) {
		n, ok := ParseFloat(text)
		return n, ok && least <= n && n <= most
	})
}

// Bool reads true or false, in any case. In a key of Hadoop's, any other text means the default, with a warning.
func (r *Reader) Bool(key string, def bool) bool { return r.BoolOr(key, def, def) }

// BoolOr is Bool for a key whose default is not Hadoop's. Text that is no boolean still means Hadoop's.
func (r *Reader) BoolOr(key string, def, hadoopDefault bool) bool {
	return read(r, key, def, "true or false", func(text string) (bool, bool) {
		if text == "true" || text == "false" {
			return text == "true", true
		}
		if !isOwn(key) {
			r.config.Warn(key, "it is neither true nor false, so as in Hadoop it counts as %t", hadoopDefault)
		}
		return hadoopDefault, !isOwn(key)
	})
}

// Duration reads what ParseDuration does. A key of Hadoop's also takes hexadecimal, and times too long to count.
func (r *Reader) Duration(key string, def, bareUnit time.Duration) time.Duration {
	const want = "a duration such as 30s: a whole number, not negative, with ns, us, ms, s, m, h or d"
	parse := parseHadoopDuration
	if isOwn(key) {
		parse = ParseDuration
	}
	return read(r, key, def, want, func(text string) (time.Duration, bool) {
		d, ok := parse(text, bareUnit)
		return d, ok && d >= 0
	})
}

// Timeout is Duration for a key of yarnfs's whose time must be a millisecond at least. It refuses 0, which an
// operator would give to mean no limit, and which would expire at once.
func (r *Reader) Timeout(key string, def, bareUnit time.Duration) time.Duration {
	const want = "a time limit such as 30s, of 1ms at least; there is no value for never, so give a long time instead"
	return read(r, key, def, want, func(text string) (time.Duration, bool) {
		d, ok := ParseDuration(text, bareUnit)
		return d, ok && d >= time.Millisecond
	})
}

// Bytes reads what ParseBytes does.
func (r *Reader) Bytes(key string, def int64) int64 {
	const want = "a size such as 512m: a whole number of bytes, not negative, with an optional k, m, g or t"
	return read(r, key, def, want, ParseBytes)
}

// parseInt reads lower-case text as Hadoop does, to which 010 is ten and not octal.
func parseInt(text string) (int64, bool) {
	base := 10
	if strings.HasPrefix(strings.TrimPrefix(text, "-"), "0x") {
		text, base = strings.Replace(text, "0x", "", 1), 16
	}
	n, err := strconv.ParseInt(text, base, 64)
	return n, err == nil
}

// ParseFloat reads a number as Java does: it may end in f or d, be NaN, and overflow to infinity.
func ParseFloat(text string) (float64, bool) {
	if last := len(text) - 1; last > 0 && strings.ContainsAny(text[last:], "fFdD") {
		text = text[:last]
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, (err == nil || errors.Is(err, strconv.ErrRange)) && !strings.Contains(text, "_")
}

// parseHadoopDuration takes all that Hadoop's getLong and getTimeDuration do, in lower case.
func parseHadoopDuration(text string, bareUnit time.Duration) (time.Duration, bool) {
	count, ok := parseInt(text)
	unit := bareUnit
	if !ok {
		number := strings.TrimRight(text, "nusmhd")
		count, ok = parseInt(strings.TrimSpace(number))
		unit, _ = ParseDuration("1"+text[len(number):], bareUnit)
	}
	if !ok || unit <= 0 {
		return 0, false
	}
	most := int64(forever / unit)
	return time.Duration(min(max(count, -most), most)) * unit, true
}

// ParseDuration reads a whole number with one of the suffixes ns, us, ms, s, m, h
// and d. Without one, the number counts bareUnit.
func ParseDuration(text string, bareUnit time.Duration) (time.Duration, bool) {
	return parseQuantity(text, map[string]time.Duration{
		"": bareUnit, "ns": time.Nanosecond, "us": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
	})
}

// ParseBytes reads a whole number with an optional suffix k, m, g, t, p or e. These
// are powers of 1024, also when spelled KB or KiB.
func ParseBytes(text string) (int64, bool) {
	units := map[string]int64{"": 1, "b": 1}
	for i, prefix := range []string{"k", "m", "g", "t", "p", "e"} {
		for _, ending := range []string{"", "b", "ib"} {
			units[prefix+ending] = 1 << (10 * (i + 1))
		}
	}
	return parseQuantity(text, units)
}

// read hands parse the value in lower case.
func read[T any](r *Reader, key string, def T, want string, parse func(string) (T, bool)) T {
	s := r.config.settings[key]
	if s.Value == "" {
		return def
	}
	value, ok := def, false
	if s.Unexpanded == "" {
		value, ok = parse(strings.ToLower(s.Value))
	}
	switch {
	case ok:
		return value
	case r.lenient && !isOwn(key):
		r.config.Warn(key, "it is not %s, so the default holds", want)
	default:
		r.errs = append(r.errs, r.config.Invalid(key, want))
	}
	return def
}

var quantity = regexp.MustCompile(`^\+?([0-9]+) *([a-z]*)$`)

func parseQuantity[T ~int64](text string, units map[string]T) (T, bool) {
	match := quantity.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return 0, false
	}
	count, err := strconv.ParseInt(match[1], 10, 64)
	unit := units[match[2]]
	if err != nil || unit <= 0 || T(count) > math.MaxInt64/unit {
		return 0, false
	}
	return T(count) * unit, true
}

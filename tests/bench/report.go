package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

type unit struct {
	symbol string
	size   float64 // in seconds or bytes
	isTime bool
}

var (
	seconds      = unit{"s", 1, true}
	milliseconds = unit{"ms", 1e-3, true}
	microseconds = unit{"µs", 1e-6, true}
	nanosPerByte = unit{"ns/B", 1e-9, true}
	count        = unit{"", 1, false}
	percent      = unit{"%", 0.01, false}
	perSecond    = unit{"a second", 1, false}
	megabytes    = unit{"MB", 1e6, false}
	terabytes    = unit{"TB", 1e12, false}
	mebibytes    = unit{"MiB", 1 << 20, false}
)

// format is for the benchmark's own output. The pages have fewer digits.
func (u unit) format(figure float64) string {
	return strings.TrimSpace(u.number(figure) + " " + u.symbol)
}

func (u unit) number(figure float64) string {
	return strconv.FormatFloat(significant(figure/u.size, 3), 'f', -1, 64)
}

// significant rounds x to so many significant digits.
func significant(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64)
	return rounded
}

type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s samples) format(u unit) string {
	switch len(s) {
	case 0:
		return ""
	case 1:
		return u.format(s[0])
	}
	return fmt.Sprintf("%s (%s-%s in %d runs)", u.format(s.median()), u.number(slices.Min(s)), u.number(slices.Max(s)), len(s))
}

// result is what yarnfs and its peer gave in each round.
type result struct {
	unit         unit
	yarnfs, peer samples
}

// ratio is above 1 if yarnfs took the more.
func (r result) ratio() float64 { return r.yarnfs.median() / r.peer.median() }

func (r result) String() string {
	own := r.yarnfs.format(r.unit)
	if len(r.peer) == 0 {
		return own
	}
	ratio := fmt.Sprintf("%.2fx slower", r.ratio())
	if !r.unit.isTime {
		ratio = fmt.Sprintf("%.2fx as much", r.ratio())
	} else if r.ratio() <= 1 {
		ratio = fmt.Sprintf("%.2fx faster", 1/r.ratio())
	}
	return fmt.Sprintf("%s: %s compared with %s", ratio, own, r.peer.format(r.unit))
}

// target is the project's own goal for a case. It is printed, and never reaches a page.
type target struct {
	text string
	met  func(result) bool
}

// noTarget is for a figure that is only reported.
var noTarget = target{met: func(result) bool { return true }}

var neverSlower = target{"never slower", within(1).met}

func timesFaster(factor float64) target {
	return target{fmt.Sprintf("%gx faster", factor), within(1 / factor).met}
}

func within(factor float64) target {
	return target{fmt.Sprintf("within %gx", factor), func(r result) bool { return r.ratio() <= factor }}
}

func addsAtMost(amount float64, u unit) target {
	limit := amount * u.size
	return target{"at most " + u.format(limit) + " more", func(r result) bool { return r.yarnfs.median()-r.peer.median() <= limit }}
}

// atMost must hold in every round, not only for the median.
func atMost(amount float64, u unit) target {
	limit := amount * u.size
	return target{"at most " + u.format(limit), func(r result) bool { return slices.Max(r.yarnfs) <= limit }}
}

func medianAtMost(amount float64, u unit) target {
	limit := amount * u.size
	return target{"median at most " + u.format(limit), func(r result) bool { return r.yarnfs.median() <= limit }}
}

// atLeast must hold in every round too.
func atLeast(amount float64, u unit) target {
	limit := amount * u.size
	return target{"at least " + u.format(limit), func(r result) bool { return slices.Min(r.yarnfs) >= limit }}
}

// verdict is a case's row in the benchmark's own output.
type verdict struct {
	name, title, result string
	target              string // empty if it has none
	met                 bool
}

func (c benchCase) judge(r result) verdict {
	return verdict{c.name, c.title, r.String(), c.target.text, c.target.met(r)}
}

func (v verdict) String() string {
	text := fmt.Sprintf("%s: %s\n\t%s\n", v.name, v.title, v.result)
	switch {
	case v.target == "":
		return text
	case v.met:
		return text + "\ttarget met: " + v.target + "\n"
	default:
		return text + "\ttarget MISSED: " + v.target + "\n"
	}
}

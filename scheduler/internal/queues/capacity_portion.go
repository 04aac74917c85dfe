package queues

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/lazyregexp"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// percentSlack is how far YARN lets the percentages of siblings miss 100.
const percentSlack = 0.05 + 1e-9

func evenly(unit Unit, value float64) Portion { return Portion{Part{unit, value}, Part{unit, value}} }

func (u Unit) String() string { return [...]string{"absolute", "percentage", "weight"}[u] }

var partPattern = lazyregexp.New(`^\+?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)? *([a-z%]*)$`)

// parsePart reads 50%, 2w, or a number in the unit bare.
func parsePart(text string, bare Unit, memory bool) (Part, bool) {
	match := partPattern().FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return Part{}, false
	}
	value, err := strconv.ParseFloat(match[1]+match[2], 64)
	switch suffix := match[3]; {
	case err != nil:
		return Part{}, false
	case suffix == "w":
		return Part{InWeight, value}, value <= 10000
	case suffix == "%" || bare == InPercent && (suffix == "" || suffix == "f" || suffix == "d"):
		return Part{InPercent, value}, value <= 100
	case bare == InAbsolute && (suffix == "" || memory && hadoopconf.MegabytesIn(suffix) > 0):
		value = math.Floor(value * hadoopconf.MegabytesIn(suffix))
		return Part{InAbsolute, value}, value <= float64(Unbounded)
	}
	return Part{}, false
}

// parseVector reads "memory=10Gi, vcores=50%". As in Hadoop, the last amount of a resource counts, and what is
// not name=amount is passed over. remarks are on the parts that have no effect.
func (l *capacityLoader) parseVector(text string) (p Portion, remarks []string, ok bool) {
	for item := range strings.SplitSeq(text, ",") {
		name, value, found := strings.Cut(item, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		part := &p.Memory
		switch {
		case name == "" && !found:
			continue
		case !found || name != "memory" && name != "memory-mb" && name != "vcores":
			remarks = append(remarks, name+" has no effect: yarnfs counts memory and vcores")
			continue
		case name == "vcores":
			part = &p.VCores
		}
		number := strings.TrimRightFunc(value, unicode.IsLetter)
		if unit := value[len(number):]; unit != "w" && hadoopconf.MegabytesIn(unit) == 0 {
			if l.legacy {
				number = "0"
			}
			remarks = append(remarks, fmt.Sprintf("%s is not one of Hadoop's units, such as Mi and Gi, so as there %s is %s", unit, name, number))
			value = number
		}
		if *part, ok = parsePart(value, InAbsolute, part == &p.Memory); !ok {
			return p, nil, false
		}
	}
	return p, remarks, ok
}

func (l *capacityLoader) parsePortion(text string) (p Portion, remarks []string, ok bool) {
	text = strings.ToLower(text)
	if inner, isVector := strings.CutPrefix(text, "["); isVector {
		inner, closed := strings.CutSuffix(inner, "]")
		p, remarks, ok = l.parseVector(inner)
		return p, remarks, ok && closed
	}
	part, ok := parsePart(text, InPercent, false)
	return Portion{part, part}, nil, ok
}

func (l *capacityLoader) portion(p properties, name string, def Portion, want string) Portion {
	key, _ := p.key(name)
	text := p.conf.Get(key)
	if text == "" || text == "-1w" { // to Hadoop, that weight is none
		return def
	}
	portion, remarks, ok := l.parsePortion(text)
	if !ok {
		p.invalid(name, "%s", want)
		return def
	}
	l.remark(key, remarks)
	return portion
}

func (l *capacityLoader) remark(key string, remarks []string) {
	for _, remark := range remarks {
		l.conf.Warn(key, "%s", remark)
	}
}

const (
	wantGuarantee = "a percentage from 0 to 100, a weight such as 2w (up to 10000w), or [memory=10240,vcores=12]"
	wantMax       = "a percentage from 0 to 100, -1, or [memory=10240,vcores=12]"
)

func (l *capacityLoader) readSizes(q *Queue, p properties, guarantee Portion) {
	c, whole := &q.Capacity, evenly(InPercent, 100)
	c.Max = l.readMax(p)
	if q.Parent == nil {
		text := p.text("capacity")
		if own, _, _ := l.parsePortion(text); text != "" && own.Memory.Unit != InWeight && own != whole {
			p.warn("capacity", "it has no effect: root has the whole cluster")
		}
		if c.Max != whole && (!l.legacy || c.Max.Memory.Unit != InPercent || c.Max.VCores.Unit != InPercent) {
			p.warn("maximum-capacity", "it has no effect: root takes only a percentage, in the legacy queue mode")
			c.Max = whole
		}
		c.Guarantee = whole
		return
	}
	c.Guarantee = l.portion(p, "capacity", guarantee, wantGuarantee)
	if l.legacy && c.Max.Memory != whole.Memory && c.Max.Memory.Unit != InWeight && (c.Max.Memory.Unit == InAbsolute) != (c.Guarantee.Memory.Unit == InAbsolute) {
		p.warn("maximum-capacity", "as in Hadoop, it has no effect unless it and the capacity are both absolute or both not, or %slegacy-queue-mode.enabled=false", capacityPrefix)
		c.Max = whole
	}
	switch least, most := fixedFractions(q); {
	case c.Max.Memory.Unit == InWeight || c.Max.VCores.Unit == InWeight:
		p.invalid("maximum-capacity", wantMax)
	case l.exceeds(c.Guarantee, c.Max):
		p.invalid("maximum-capacity", "at least its capacity, %s", p.text("capacity"))
	case l.exceeds(c.Max, q.Parent.Capacity.Max):
		p.invalid("maximum-capacity", "no more than the maximum-capacity of %s", q.Parent.Path)
	case least > most+1e-9 && p.text("maximum-capacity") != "":
		p.warn("maximum-capacity", "that is %.4g%% of the cluster, and below its guarantee of %.4g%%; as in Hadoop, the maximum holds", 100*most, 100*least)
	}
}

func (l *capacityLoader) readMax(p properties) Portion {
	const name = "maximum-capacity"
	whole := evenly(InPercent, 100)
	if n, isNumber := hadoopconf.ParseFloat(p.text(name)); isNumber && n == -1 {
		return whole
	} else if isNumber {
		return evenly(InPercent, p.number(name, 100, 0, 100))
	}
	most := l.portion(p, name, whole, wantMax)
	// A resource that is left out has no maximum.
	return Portion{cmp.Or(most.Memory, whole.Memory), cmp.Or(most.VCores, whole.VCores)}
}

// exceeds compares absolute sizes as Hadoop does before it has nodes: by memory, or under the dominant
// calculator by having more of one resource and less of none.
func (l *capacityLoader) exceeds(a, b Portion) bool {
	compare := func(a, b Part) int {
		if a.Unit != InAbsolute || b.Unit != InAbsolute {
			return 0
		}
		return cmp.Compare(a.Value, b.Value)
	}
	if l.config.Capacity.Dominant {
		return compare(a.Memory, b.Memory)+compare(a.VCores, b.VCores) > 0
	}
	return compare(a.Memory, b.Memory) > 0
}

// fixedFractions gives a queue's guarantee and maximum as fractions of the cluster, or 0 and 1 unless
// percentages alone say.
func fixedFractions(q *Queue) (least, most float64) {
	least, most = 1, 1
	for ; q != nil; q = q.Parent {
		g, m := q.Capacity.Guarantee.Memory, q.Capacity.Max.Memory
		if g.Unit != InPercent || m.Unit != InPercent {
			return 0, 1
		}
		least, most = least*g.Value/100, most*m.Value/100
	}
	return least, most
}

func (l *capacityLoader) readMaxAllocation(q *Queue, p properties) {
	if q.Parent != nil {
		q.MaxAllocation = q.Parent.MaxAllocation
	}
	own := api.Size{MemoryMB: int64(p.count("maximum-allocation-mb", -1, math.MinInt32)), VCores: int64(p.count("maximum-allocation-vcores", -1, math.MinInt32))}
	names := [...]string{"maximum-allocation-mb", "maximum-allocation-vcores"}
	for i, amount := range [...]int64{own.MemoryMB, own.VCores} {
		if amount == 0 || amount < -1 {
			p.warn(names[i], "as in Hadoop, no container fits; only -1 is the parent's size")
			own.MemoryMB = 1 // since 0 would stand for the cluster's
		}
	}
	if text := p.text("maximum-allocation"); text != "" {
		v, remarks, ok := l.parseVector(strings.Trim(strings.ToLower(text), "[]"))
		if !ok || v.Memory.Unit != InAbsolute || v.VCores.Unit != InAbsolute {
			p.invalid("maximum-allocation", "a size such as memory-mb=4096,vcores=2")
			return
		}
		key, _ := p.key("maximum-allocation")
		l.remark(key, remarks)
		own, names = api.Size{MemoryMB: int64(v.Memory.Value), VCores: int64(v.VCores.Value)}, [...]string{"maximum-allocation", "maximum-allocation"}
	}
	switch {
	case own.MemoryMB > l.config.MaxAllocation.MemoryMB:
		p.invalid(names[0], "at most the %d MB of yarn.scheduler.maximum-allocation-mb", l.config.MaxAllocation.MemoryMB)
	case own.VCores > l.config.MaxAllocation.VCores:
		p.invalid(names[1], "at most the %d vcores of yarn.scheduler.maximum-allocation-vcores", l.config.MaxAllocation.VCores)
	}
	if own.MemoryMB > 0 {
		q.MaxAllocation.MemoryMB = own.MemoryMB
	}
	if own.VCores > 0 {
		q.MaxAllocation.VCores = own.VCores
	}
	q.Capacity.largest = api.Size{
		MemoryMB: cmp.Or(q.MaxAllocation.MemoryMB, l.config.MaxAllocation.MemoryMB), VCores: cmp.Or(q.MaxAllocation.VCores, l.config.MaxAllocation.VCores),
	}
}

// checkChildren holds siblings to the rules of YARN's legacy queue mode.
func (l *capacityLoader) checkChildren(q *Queue, children []*Queue, p properties) {
	var first *Queue
	var memory, vcores float64
	for _, child := range children {
		g := child.Capacity.Guarantee
		memory, vcores = memory+g.Memory.Value, vcores+g.VCores.Value
		if g.Memory.Unit != InWeight && g.Memory.Value == 0 && g.VCores.Value == 0 {
			continue
		}
		if first == nil {
			first = child
		} else if q.Parent == nil && first.Capacity.Guarantee.Memory.Unit == InPercent && endsAbsolute(children) {
			p.warn("queues", "it mixes percentages and absolute sizes, which Hadoop takes only in this order; the percentages are of what is left")
			return
		}
		if unit := first.Capacity.Guarantee.Memory.Unit; g.Memory.Unit != unit || g.VCores.Unit != unit && g.VCores.Value > 0 {
			l.own(child.Path).invalid("capacity", "%s sizes alone below %s, as %s has, or %slegacy-queue-mode.enabled=false", unit, q.Path, first.Path, capacityPrefix)
			return
		}
	}
	own, anySum := q.Capacity.Guarantee, p.flag("allow-zero-capacity-sum", false)
	if first == nil {
		if len(q.Children) > 0 && own.Memory.Unit == InPercent && own.Memory.Value > percentSlack && !anySum {
			l.failSum(q, p, 0)
		}
		return
	}
	switch unit := first.Capacity.Guarantee.Memory.Unit; {
	case q.Parent != nil && (unit == InAbsolute) != (own.Memory.Unit == InAbsolute):
		l.own(first.Path).invalid("capacity", "an absolute size if and only if %s has one, or %slegacy-queue-mode.enabled=false", q.Path, capacityPrefix)
	case unit == InAbsolute && q.Parent != nil && l.exceeds(Portion{Part{InAbsolute, memory}, Part{InAbsolute, vcores}}, own):
		p.invalid("capacity", "at least what its children have together, [memory=%.0f,vcores=%.0f]", memory, vcores)
	case unit == InPercent && math.Abs(memory-100) > percentSlack:
		l.failSum(q, p, memory)
	case unit == InPercent && own.Memory == Part{InPercent, 0} && !anySum:
		p.invalid("capacity", "more than 0, since its children have capacities")
	}
}

// endsAbsolute tells whether no queue has a weight, and none has a percentage after the last absolute size.
func endsAbsolute(queues []*Queue) (absolute bool) {
	for _, q := range queues {
		if g := q.Capacity.Guarantee.Memory; g.Unit == InWeight {
			return false
		} else if g.Value > 0 {
			absolute = g.Unit == InAbsolute
		}
	}
	return absolute
}

func (l *capacityLoader) failSum(q *Queue, p properties, sum float64) {
	const shown = 8
	var parts []string
	for _, child := range q.Children[:min(len(q.Children), shown)] {
		key, set := l.own(child.Path).key("capacity")
		if set {
			parts = append(parts, child.Path+".capacity is "+l.conf.Get(key)+" at "+l.conf.Origin(key))
		} else {
			parts = append(parts, child.Path+".capacity is not set")
		}
	}
	if len(q.Children) > shown {
		parts = append(parts, "...")
	}
	p.invalid("queues", "children whose capacities add up to 100, not %.6g (%s)", sum, strings.Join(parts, "; "))
}

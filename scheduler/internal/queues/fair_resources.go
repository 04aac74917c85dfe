package queues

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/lazyregexp"
)

var unbounded = Resources{Amount{Value: Unbounded}, Amount{Value: Unbounded}}

const spellings = `want "1024 mb, 2 vcores", "memory-mb=1024, vcores=2", "50%" or "40% memory, 60% cpu"`

const percentage = `(-?\d+(?:\.\d*)?)\s*%`

// As in YARN, these are looked for anywhere in the text, so any order and any separator will do.
var (
	megabytes     = lazyregexp.New(`(-?\d+)(?:\.\d*)?\s*mb`)
	vcores        = lazyregexp.New(`(-?\d+)(?:\.\d*)?\s*vcores`)
	percent       = lazyregexp.New(percentage)
	percentMemory = lazyregexp.New(percentage + `\s*memory`)
	percentCPU    = lazyregexp.New(percentage + `\s*cpu`)
	// misread has the numbers of which that search would take a part alone: 1,024 and 1.024, 1e4, .5
	misread       = lazyregexp.New(`(\d[,_'’e ]|(^|\D)\.)\d|\b\d{1,3}\.\d{3}\s*mb`)
	amountAndUnit = lazyregexp.New(`-?\d+(?:\.\d*)?\s*[a-z]+`)
)

// misreadAs gives what Hadoop takes from a size that has a separator inside a number, or "" if there is no such
// number or Hadoop refuses it. It finds 24 MB in "1,024 mb", and 1 MB in "1.024 mb".
func misreadAs(text string) string {
	text = strings.ToLower(text)
	if strings.Contains(text, "=") || !misread().MatchString(text) {
		return ""
	}
	parts := strings.Split(text, ",")
	// Hadoop looks in the first part that has the resource's word, which must begin with the amount.
	find := func(word string, amount *regexp.Regexp) string {
		for _, part := range parts {
			if part = strings.TrimSpace(part); strings.Contains(part, word) {
				if match := amount.FindStringSubmatch(part); match != nil && strings.HasPrefix(part, match[0]) {
					return match[1]
				}
				break
			}
		}
		return ""
	}
	memory, cpu, form := find("memory", percentMemory()), find("cpu", percentCPU()), "%s%% memory, %s%% cpu"
	if !strings.Contains(text, "%") {
		if len(parts) != 2 {
			parts = amountAndUnit().FindAllString(text, -1)
		}
		memory, cpu, form = find("mb", megabytes()), find("vcores", vcores()), "%s mb, %s vcores"
		if len(parts) != 2 {
			return ""
		}
	}
	if memory == "" || cpu == "" {
		return ""
	}
	return fmt.Sprintf(form, memory, cpu)
}

// parseResources reads any of YARN's spellings. A resource that is left out is missing, or 100%
// among percentages. others are the types beside memory and vcores.
func parseResources(text string, missing int64) (r Resources, others []string, err error) {
	text = strings.Join(strings.Fields(strings.ToLower(text)), " ")
	memory, cpu, relative := megabytes, vcores, strings.Contains(text, "%")
	switch {
	case strings.Contains(text, "="):
		return parseNamedResources(text, missing, relative)
	case misread().MatchString(text):
		return r, nil, errors.New("want plain numbers, such as 1024 or 0.5, with no separator between thousands")
	case relative && len(percent().FindAllString(text, 2)) == 1 && !strings.Contains(strings.TrimRight(text, ","), ","):
		memory, cpu = percent, percent
	case relative:
		memory, cpu = percentMemory, percentCPU
	}
	foundMemory, foundCPU := memory().FindStringSubmatch(text), cpu().FindStringSubmatch(text)
	if foundMemory == nil || foundCPU == nil {
		return r, nil, errors.New(spellings)
	}
	if r.Memory, err = parseAmount(foundMemory[1], relative); err == nil {
		r.VCores, err = parseAmount(foundCPU[1], relative)
	}
	return r, nil, err
}

func parseNamedResources(text string, missing int64, relative bool) (r Resources, others []string, err error) {
	r.Memory = Amount{Value: missing}
	if relative {
		r.Memory = Amount{Fraction: 1, Relative: true}
	}
	r.VCores = r.Memory
	for part := range strings.SplitSeq(strings.TrimRight(text, ","), ",") {
		name, value, ok := strings.Cut(part, "=")
		value, isPercent := strings.CutSuffix(strings.TrimSpace(value), "%")
		if !ok || isPercent != relative {
			return r, nil, errors.New("want name=value for each resource, with all values percentages or none")
		}
		amount, err := parseAmount(strings.TrimSpace(value), relative)
		if err != nil {
			return r, nil, err
		}
		switch name = strings.TrimSpace(name); name {
		case "memory-mb":
			r.Memory = amount
		case "vcores":
			r.VCores = amount
		case "", "memory", "mem", "mb", "cpu", "vcore":
			return r, nil, fmt.Errorf("there is no resource %q; want memory-mb or vcores", name)
		default:
			others = append(others, name)
		}
	}
	return r, others, nil
}

func parseAmount(text string, relative bool) (Amount, error) {
	if relative {
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || !(n >= 0) || math.IsInf(n, 0) {
			return Amount{}, errors.New("want percentages that are not negative")
		}
		return Amount{Fraction: n / 100, Relative: true}, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return Amount{}, errors.New("want whole amounts that are not negative, and no unit after name=value")
	}
	return Amount{Value: min(n, Unbounded)}, nil
}

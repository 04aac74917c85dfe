package queues

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var unbounded = Resources{Amount{Value: Unbounded}, Amount{Value: Unbounded}}

const spellings = `want "1024 mb, 2 vcores", "memory-mb=1024, vcores=2", "50%" or "40% memory, 60% cpu"`

// As in YARN, these are looked for anywhere in the text, so any order and any separator will do.
var (
	megabytes     = regexp.MustCompile(`(-?\d+)(?:\.\d*)?\s*mb`)
	vcores        = regexp.MustCompile(`(-?\d+)(?:\.\d*)?\s*vcores`)
	percent       = regexp.MustCompile(`(-?\d+(?:\.\d*)?)\s*%`)
	percentMemory = regexp.MustCompile(percent.String() + `\s*memory`)
	percentCPU    = regexp.MustCompile(percent.String() + `\s*cpu`)
	// misread has the numbers of which that search would take a part alone: 1,024 and 1.024, 1e4, .5
	misread     = regexp.MustCompile(`(\d[,_'’e ]|(^|\D)\.)\d|\b\d{1,3}\.\d{3}\s*mb`)
	memoryUnits = regexp.MustCompile(`^(\d+) ?([kKMGT]i?)?$`)
)

// parseResources reads any of YARN's spellings. A resource that is left out is missing, or 100%
// among percentages. others are the types beside memory and vcores.
func parseResources(text string, missing int64) (r Resources, others []string, err error) {
	text = strings.Join(strings.Fields(strings.ToLower(text)), " ")
	memory, cpu, relative := megabytes, vcores, strings.Contains(text, "%")
	switch {
	case strings.Contains(text, "="):
		return parseNamedResources(text, missing, relative)
	case misread.MatchString(text):
		return r, nil, errors.New("want plain numbers, such as 1024 or 0.5, with no separator between thousands")
	case relative && len(percent.FindAllString(text, 2)) == 1 && !strings.Contains(strings.TrimRight(text, ","), ","):
		memory, cpu = percent, percent
	case relative:
		memory, cpu = percentMemory, percentCPU
	}
	foundMemory, foundCPU := memory.FindStringSubmatch(text), cpu.FindStringSubmatch(text)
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

// parseMemory reads megabytes, or a number with one of YARN's units: G is 1000 M, and Gi is 1024 Mi.
func parseMemory(text string) (mb int64, ok bool) {
	match := memoryUnits.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	n, _ := strconv.ParseFloat(match[1], 64)
	n *= megabytesIn[strings.ToLower(match[2])]
	return int64(n), 1 <= n && n <= math.MaxInt32
}

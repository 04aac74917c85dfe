package hadoopconf

import (
	"math"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/lazyregexp"
)

// megabytesIn has the units of YARN's resources, in which G is 10^9 and Gi is 2^30.
var megabytesIn = map[string]float64{
	"": 1, "ki": 1.0 / (1 << 10), "mi": 1, "gi": 1 << 10, "ti": 1 << 20, "pi": 1 << 30,
	"k": 1e3 / (1 << 20), "m": 1e6 / (1 << 20), "g": 1e9 / (1 << 20), "t": 1e12 / (1 << 20), "p": 1e15 / (1 << 20),
}

var memoryAmount = lazyregexp.New(`^(\d+) ?([kKMGT]i?)?$`)

// MegabytesIn gives the size of one of the units of YARN's resources, or 0 if there is no such unit.
func MegabytesIn(unit string) float64 { return megabytesIn[strings.ToLower(unit)] }

// ParseMegabytes reads a whole number of megabytes, or of a unit that MegabytesIn knows.
func ParseMegabytes(text string) (mb int64, ok bool) {
	match := memoryAmount().FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	n, _ := strconv.ParseFloat(match[1], 64) // too many digits give infinity
	n *= MegabytesIn(match[2])
	return int64(min(n, math.MaxInt32)), n <= math.MaxInt32
}

//nolint:unused // the assembly reads these
package inflate

import "golang.org/x/sys/cpu"

// accelerated is a variable so that tests can run the portable loop too.
var accelerated = cpu.X86.HasBMI2 && cpu.X86.HasSSSE3

const vectorSize = 16

// repeat says how to fill a vector from a match that is nearer than one.
type repeat struct {
	shuffle [vectorSize]byte
	// stride is the most whole periods that fit a vector.
	stride int
	_      int
}

var repeats = func() (all [vectorSize]repeat) {
	for distance := 1; distance < vectorSize; distance++ {
		all[distance].stride = vectorSize - vectorSize%distance
		for i := range vectorSize {
			all[distance].shuffle[i] = byte(i % distance)
		}
	}
	return all
}()

// decodeBulk is decodeSymbols without its rare cases. It stops before the end of a block or an
// unassigned literal code, and within bulkInput bytes of the end of the input, which must have that
// many left. It writes less than overshoot bytes past limit.
//
//go:noescape
func decodeBulk(r *Reader, limit int) bulkResult

// Package erasure has the arithmetic of HDFS's erasure coding: where a byte lies, and how lost cells are rebuilt.
//
// A block of such a file is a group of units, each on a DataNode of its own. The first units have the data, dealt out
// to them one cell at a time, and the others have parity. The cells at the same offset in all units form a row.
package erasure

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

const (
	// maxUnits is Hadoop's limit, which the ids of a group's units impose.
	maxUnits = 16
	// maxCellSize bounds the memory for a row. It is four times what a NameNode allows by default.
	maxCellSize = 16 << 20
)

// Policy is how one file is striped.
type Policy struct {
	Codec        string
	Data, Parity int // numbers of units
	CellSize     int64
}

// builtIn has the policies of which a NameNode sends only the id.
var builtIn = map[uint64]Policy{
	1: {codecRS, 6, 3, 1 << 20},
	2: {codecRS, 3, 2, 1 << 20},
	3: {codecLegacyRS, 6, 3, 1 << 20},
	4: {codecXOR, 2, 1, 1 << 20},
	5: {codecRS, 10, 4, 1 << 20},
}

// Parse reads an ErasureCodingPolicyProto. It refuses a policy whose files could not be rebuilt, since a job
// would otherwise fail when a DataNode does.
func Parse(message wire.Message) (Policy, error) {
	const schemaField, cellSizeField, idField = 2, 3, 4
	const codecField, dataField, parityField = 1, 2, 3
	if p, ok := builtIn[message.Uint(idField)]; ok {
		return p, nil
	}
	schema := message.Bytes(schemaField)
	p := Policy{
		Codec:    schema.Text(codecField),
		Data:     int(uint16(schema.Uint(dataField))),
		Parity:   int(uint16(schema.Uint(parityField))),
		CellSize: int64(uint32(message.Uint(cellSizeField))),
	}
	fits := min(p.Data, p.Parity) > 0 && p.Units() <= maxUnits && p.CellSize > 0 && p.CellSize <= maxCellSize
	if !fits || p.matrix() == nil {
		name := cmp.Or(message.Text(1), fmt.Sprint("number ", message.Uint(idField)))
		return Policy{}, fmt.Errorf("the erasure coding policy %q is %w; copy the file to a directory with another", name, remote.ErrUnsupported)
	}
	return p, nil
}

// Units counts those with data and those with parity.
func (p Policy) Units() int { return p.Data + p.Parity }

// UnitSize is how many bytes a unit has in a group of groupSize. The rest of its last row counts as zeros.
func (p Policy) UnitSize(groupSize int64, unit int) int64 {
	if unit >= p.Data {
		unit = 0 // parity is as long as the longest
	}
	rowSize := p.CellSize * int64(p.Data)
	inLastRow := groupSize%rowSize - int64(unit)*p.CellSize
	return groupSize/rowSize*p.CellSize + min(max(inLastRow, 0), p.CellSize)
}

// Slice is the same range of neighbouring units, within one row.
type Slice struct {
	First, Count int   // of the units
	Offset, Size int64 // in each unit
}

// SliceAt gives the start of a range of a group: part of one cell, or as many whole cells as lie in one row.
func (p Policy) SliceAt(offset, length int64) Slice {
	cell, within := offset/p.CellSize, offset%p.CellSize
	s := Slice{
		First:  int(cell % int64(p.Data)),
		Count:  1,
		Offset: cell/int64(p.Data)*p.CellSize + within,
		Size:   min(length, p.CellSize-within),
	}
	if s.Size == p.CellSize {
		s.Count = int(min(length/p.CellSize, int64(p.Data-s.First)))
	}
	return s
}

// Has reports whether the slice takes from a unit.
func (s Slice) Has(unit int) bool { return unit >= s.First && unit < s.First+s.Count }

// String is the name that Hadoop gives the policy.
func (p Policy) String() string {
	return fmt.Sprintf("%s-%d-%d-%dk", strings.ToUpper(p.Codec), p.Data, p.Parity, p.CellSize>>10)
}

package erasure

import (
	"sync"

	"github.com/klauspost/reedsolomon"
)

// Hadoop's codecs.
const (
	codecRS       = "rs"
	codecLegacyRS = "rs-legacy"
	codecXOR      = "xor"
)

// coders has a reedsolomon.Encoder for each Policy in use. One remembers the matrices that it has inverted.
var coders sync.Map

// Rebuild fills in the cells of a slice that are empty. cells has an entry for each unit, and at least p.Data of them
// have the slice's size. An empty one with enough capacity is reused.
func (p Policy) Rebuild(cells [][]byte, s Slice) error {
	coder, known := coders.Load(p)
	if !known {
		made, err := reedsolomon.New(p.Data, p.Parity, p.matrix(), reedsolomon.WithMaxGoroutines(1))
		if err != nil {
			return err
		}
		coder, _ = coders.LoadOrStore(p, made)
	}
	wanted := make([]bool, p.Data)
	for unit := range wanted {
		wanted[unit] = s.Has(unit)
	}
	return coder.(reedsolomon.Encoder).ReconstructSome(cells, wanted)
}

// matrix gives nil for an unknown codec. Nothing notices a wrong matrix but the tests against Hadoop's encoders.
func (p Policy) matrix() reedsolomon.Option {
	switch {
	case p.Codec == codecRS:
		return reedsolomon.WithCauchyMatrix()
	case p.Codec == codecLegacyRS:
		return reedsolomon.WithCustomMatrix(legacyMatrix(p.Data, p.Parity))
	case p.Codec == codecXOR && p.Parity == 1:
		return reedsolomon.WithFastOneParityMatrix()
	}
	return nil
}

// legacyMatrix is that of a cyclic code. Its parity is the remainder of the data, as a polynomial times x^parity,
// divided by the generator (x+1)(x+2)(x+4)…, so column j has the remainder of x^(parity+j).
// Coefficients are listed from the lowest.
func legacyMatrix(data, parity int) [][]byte {
	var field reedsolomon.LowLevel
	generator, root := []byte{1}, []byte{1}
	for range parity {
		product := append([]byte{0}, generator...)
		field.GalMulSliceXor(root[0], generator, product[:len(generator)])
		generator = product
		field.GalMulSlice(2, root, root)
	}
	rows := make([][]byte, parity)
	remainder := generator[:parity]
	for range data {
		for i := range rows {
			rows[i] = append(rows[i], remainder[i])
		}
		timesX := append([]byte{0}, remainder...)
		field.GalMulSliceXor(timesX[parity], generator, timesX)
		remainder = timesX[:parity]
	}
	return rows
}

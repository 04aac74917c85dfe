package localcopy

import (
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Measure adds up the content of the files at and below top.
func (c *Copy) Measure(lay *Layout, top filetree.ID) (size, resident int64) {
	files := map[filetree.ID]bool{}
	for queue := []filetree.ID{top}; len(queue) > 0; queue = queue[1:] {
		e := lay.Entry(queue[0])
		if e.Kind == filetree.Regular {
			files[e.Inode] = true
		}
		for i := range filetree.ID(e.Children) {
			queue = append(queue, e.FirstChild+i)
		}
	}
	for n := range lay.Chunks() {
		present := c.Chunks.Present(lay.Index, n)
		for p := range lay.Pieces(n) {
			if !files[p.File] {
				continue
			}
			size += p.Length
			if present {
				resident += p.Length
			}
		}
	}
	return size, resident
}

// Map says which parts of the content are resident.
func (c *Copy) Map(lay *Layout) resource.Map {
	return mapChunks(lay.Chunks(), func(n int) (int64, bool) { return lay.Chunk(n).Size, c.Chunks.Present(lay.Index, n) })
}

// mapChunks counts each byte as MapCells units. Then a cell is a whole number of units, whatever the size.
func mapChunks(chunks int, chunk func(n int) (size int64, here bool)) resource.Map {
	var cell, at int64
	for n := range chunks {
		size, _ := chunk(n)
		cell += size
	}
	var filled [resource.MapCells]int64
	for n := range chunks {
		size, here := chunk(n)
		end := at + size*resource.MapCells
		for here && at < end {
			step := min(end-at, cell-at%cell)
			filled[at/cell] += step
			at += step
		}
		at = end
	}
	cells := make(resource.Map, resource.MapCells)
	for i, length := range filled {
		if length > 0 {
			cells[i] = max(int(100*length/cell), 1)
		}
	}
	return cells
}

package localcopy

import (
	"cmp"
	"slices"
	"sync"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// maxDonors bounds the layouts that are loaded for one copy's sake.
	maxDonors = 4
	// maxSamples bounds the chunks by which a donor is judged.
	maxSamples = 4096
	// A zip's layout is not loaded for another that has far fewer entries.
	entriesFactor, fewEntries = 4, 10_000
)

// Donor is the copy of another item, which has some of the same bytes. A copy only saves time by it: whatever
// goes wrong, the bytes come from the source.
type Donor struct {
	*Copy
	// Twin says that its source has all the same bytes. Otherwise both are zips, and may have members in common.
	Twin bool
}

// ItemID returns the id of the donor's item.
func (d Donor) ItemID() uint64 { return d.parent.Spec.ID }

// donors is those that a copy has found to be of use.
type donors struct {
	mu    sync.Mutex // held while they are judged
	known bool
	list  []Donor
}

// bestDonors returns the most promising first: twins, the nearest in size, and those that have the most.
func (p *Parent) bestDonors() []Donor {
	distance := func(d Donor) int64 {
		difference := d.parent.Spec.Source.Size - p.Spec.Source.Size
		return max(difference, -difference)
	}
	all := slices.DeleteFunc(p.Item.Donors(), func(d Donor) bool { return !d.canLend() })
	slices.SortFunc(all, func(a, b Donor) int {
		return cmp.Or(
			trueFirst(a.Twin, b.Twin),
			cmp.Compare(distance(a), distance(b)),
			trueFirst(a.Secured(), b.Secured()),
			cmp.Compare(b.Chunks.Resident(), a.Chunks.Resident()),
			cmp.Compare(b.ItemID(), a.ItemID()),
		)
	})
	return all[:min(len(all), maxDonors)]
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (c *Copy) canLend() bool { return c.State() != Discarded && !c.Space.Volume.Reads.Hung() }

// lender is a donor with its layout.
type lender struct {
	Donor
	lay *Layout
}

// openDonors leaves out those whose layouts cannot be had, or are not worth loading.
func openDonors(all []Donor, lay *Layout) (lenders []lender) {
	for _, d := range all {
		if !d.canLend() || d.Totals.Entries > max(entriesFactor*lay.Len(), fewEntries) {
			continue
		}
		if theirs, err := d.Layout(); err == nil {
			lenders = append(lenders, lender{d, theirs})
		}
	}
	return lenders
}

// lenders looks for donors when it is first called, and again once one of them has gone.
func (c *Copy) lenders(lay *Layout) []lender {
	d := &c.donors
	d.mu.Lock()
	if !d.known || slices.ContainsFunc(d.list, func(d Donor) bool { return d.State() == Discarded }) {
		d.known, d.list = true, nil
		for _, l := range openDonors(c.parent.bestDonors(), lay) {
			if l.commonBytes(lay) > 0 {
				d.list = append(d.list, l.Donor)
			}
		}
	}
	list := d.list
	d.mu.Unlock()
	return openDonors(list, lay)
}

// forgetDonors lets go of them, once the copy needs no more.
func (c *Copy) forgetDonors() {
	if d := &c.donors; d.mu.TryLock() { // it must not wait for another disk
		d.known, d.list = false, nil
		d.mu.Unlock()
	}
}

// sampleBytes estimates the content of the chunks that match.
func sampleBytes(lay *Layout, match func(chunk int) bool) (bytes int64) {
	stride := lay.Chunks()/maxSamples + 1
	for n := 0; n < lay.Chunks(); n += stride {
		if size := lay.Chunk(n).Size; size > 0 && match(n) {
			bytes += size * int64(stride)
		}
	}
	return bytes
}

// commonBytes estimates how much of lay's content is in the lender's tree, whether or not that has been fetched.
func (l lender) commonBytes(lay *Layout) int64 {
	if l.Twin {
		return lay.Size()
	}
	return sampleBytes(lay, func(n int) bool {
		_, found := l.sameMember(lay, lay.FirstPiece(n).File)
		return found
	})
}

// sameMember finds the lender's member that has the name, the size and the CRC of one in lay.
func (l lender) sameMember(lay *Layout, file filetree.ID) (theirs filetree.ID, found bool) {
	ourCRC, summed := lay.MemberCRC(file)
	theirs, found = filetree.Find(l.lay, lay.Path(file))
	if !summed || !found {
		return 0, false
	}
	theirCRC, summed := l.lay.MemberCRC(theirs)
	return theirs, summed && theirCRC == ourCRC && l.lay.Entry(theirs).Size == lay.Entry(file).Size
}

// MostlyLent reports whether donors have at least half of what is missing, so that a source copy would mostly
// fetch their bytes again.
func (c *Copy) MostlyLent() bool {
	lay, err := c.Layout()
	if err != nil {
		return false
	}
	lenders := c.lenders(lay)
	if len(lenders) == 0 {
		return false
	}
	var last loan // a member of many chunks is looked at once
	lent := sampleBytes(lay, func(n int) bool {
		if n >= last.ours.End {
			last = bestLoan(lenders, lay, chunks.Run{First: n, End: lay.Chunks()})
		}
		return last.from != nil && !c.Chunks.Present(lay.Index, n)
	})
	return lent >= cmp.Or((c.Totals.Size-c.Chunks.Resident())/2, 1)
}

// Duplicates returns the ids of the items that have mostly the same content, and little else.
func (c *Copy) Duplicates() (ids []uint64) {
	all := c.parent.bestDonors()
	if len(all) == 0 {
		return nil
	}
	lay, err := c.Layout()
	if err != nil {
		return nil
	}
	for _, l := range openDonors(all, lay) {
		if l.commonBytes(lay) > max(lay.Size(), l.lay.Size())/2 {
			ids = append(ids, l.ItemID())
		}
	}
	return ids
}

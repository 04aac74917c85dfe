package hdfs

import (
	"context"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
)

const (
	// A range is hedged when it has waited for the threshold within this many bytes, so that a
	// replica that trickles counts as well as one that is silent.
	hedgeStretch = 1 << 20
	// hedgeBytes is all that a hedge asks for. The range moves to its replica only if it wins.
	hedgeBytes = 32 << 10
	// After a hedge has lost, its slot in Backend.hedges stays taken for this many thresholds. All replicas
	// may be slow, and more requests would make them slower.
	lostHedgeRest  = 10
	slowNodeMemory = 30 * time.Second
)

// visit is a reader's time at one DataNode or, with an empty address, between two.
type visit struct {
	address string
	ctx     context.Context // ends with the visit
	end     context.CancelFunc
}

func newVisit(address string) *visit {
	v := &visit{address: address}
	v.ctx, v.end = context.WithCancel(context.Background())
	return v
}

func (s *session) moveTo(address string) { s.dataNode.Swap(newVisit(address)).end() }

func (b *Backend) isSlow(address string) bool {
	_, slow := b.slowNodes.Get(address)
	return slow
}

// readHedged reads from the range's reader and, if that is slow, from another replica too. It leaves
// the range without a reader if the other was first.
func (r *hdfsRange) readHedged(b []byte) (int, error) {
	backend, first, stopFirst, began := r.fs.backend, r.reader, r.stopReader, time.Now()
	if backend.maxHedges == 0 || backend.hedgeAfter <= 0 {
		return first.read(b, r.offset, r.left)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	result := make(chan []byte, 1)
	timer := time.AfterFunc(backend.hedgeAfter-r.waited, func() {
		got := r.hedge(ctx, first, min(len(b), hedgeBytes))
		if got != nil {
			stopFirst()
		}
		result <- got
	})
	n, err := first.read(b, r.offset, r.left)
	if timer.Stop() {
		r.waited += time.Since(began)
		r.stretch += n
		if r.stretch >= hedgeStretch {
			r.waited, r.stretch = 0, 0
		}
		return n, err
	}
	cancel()
	r.waited, r.stretch = 0, 0
	if got := <-result; got != nil {
		r.closeReader()
		return copy(b, got), nil
	}
	return n, err
}

// hedge returns the range's next bytes from another replica than first's, or nil once ctx has ended.
// It begins anew whenever first moves, as to the next block, since that may be to the hedge's own replica.
func (r *hdfsRange) hedge(ctx context.Context, first *blockReader, size int) (got []byte) {
	for grace := time.Duration(0); got == nil && ctx.Err() == nil; grace = r.fs.backend.hedgeAfter {
		at := first.dataNode.Load()
		during, end := context.WithCancel(ctx)
		unwatch := context.AfterFunc(at.ctx, end)
		if background.Sleep(during, grace) == nil && at.address != "" {
			got = r.race(during, first.location, at.address, size)
		}
		if got == nil {
			<-during.Done()
		}
		unwatch()
		end()
	}
	return got
}

// race reads from another replica than slow.
func (r *hdfsRange) race(ctx context.Context, known *location, slow string, size int) []byte {
	backend := r.fs.backend
	if backend.hedges.Acquire(ctx, 1) != nil {
		return nil
	}
	var rest time.Duration
	defer func() { time.AfterFunc(rest, func() { backend.hedges.Release(1) }) }()
	second, err := r.fs.open(ctx, newRetrier(backend.log, r.fs.url(r.file.Path), backend.stallTimeout), r.file, known)
	if err != nil {
		return nil
	}
	defer second.close()
	second.avoid = slow
	got := make([]byte, size)
	n, err := second.read(got, r.offset, int64(size))
	if err != nil || n == 0 {
		if second.dialled != "" { // otherwise there was no other replica to ask
			rest = lostHedgeRest * backend.hedgeAfter
		}
		return nil
	}
	if winner := second.dialled; backend.isSlow(winner) { // an earlier hedge outran this winner, so both replicas are slow
		backend.slowNodes.Remove(winner)
		rest = lostHedgeRest * backend.hedgeAfter
	}
	if !backend.isSlow(slow) {
		backend.slowNodes.Put(slow, struct{}{})
		backend.log.Info("a slow DataNode is passed over", "datanode", slow, "for", slowNodeMemory)
	}
	return got[:n]
}

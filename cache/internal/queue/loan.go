package queue

// minBuffers are never lent. With fewer, no pass could start.
const minBuffers = 2 * PassBuffers

// loan is the part of the budget that indexes have, in buffers.
type loan struct{ asked, given int }

// Lendable returns the bytes that indexes may have.
func (q *Queue) Lendable() int64 { return int64(q.all) * bufferBytes / 2 }

// Lend says how many bytes indexes have now. Fetches that have started keep their buffers.
func (q *Queue) Lend(bytes int64) {
	asked := int(min(bytes, q.Lendable()) / bufferBytes)
	asked = max(0, min(asked, q.all-minBuffers))
	q.mu.Lock()
	defer q.mu.Unlock()
	if asked != q.loan.asked {
		q.loan.asked = asked
		q.grantWaiting()
	}
}

// settleLoan leaves a quarter of the buffers free, and takes the rest of the loan as fetches end. Otherwise
// a loan on top of fetches that have stalled would leave none for the others.
func (q *Queue) settleLoan() {
	spare := max(0, q.free-q.all/4)
	change := min(q.loan.asked-q.loan.given, spare)
	q.loan.given += change
	q.free -= change
	q.perHost = perHost(q.all - q.loan.given)
}

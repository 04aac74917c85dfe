package core

import (
	"fmt"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// fifoPolicy gives each application, oldest first, all that it can use. As in YARN's FIFO scheduler, the
// queue and the priority that one names make no difference, and nothing is reserved or delayed.
// Where the configuration names that scheduler it counts memory alone, as YARN does.
type fifoPolicy struct{ s *Scheduler }

func (f fifoPolicy) rules() rules {
	return rules{breaksDeadlocks: true, memoryOnly: f.s.conf.Queues.Named}
}

func (fifoPolicy) resized()                                             {}
func (fifoPolicy) queueChanged(*queue, bool)                            {}
func (fifoPolicy) admit(App, *queues.Queue, *app) error                 { return nil }
func (fifoPolicy) priority(spec App, _ *queues.Queue) (int, error)      { return spec.Priority, nil }
func (f fifoPolicy) added(a *app)                                       { f.s.activate(a) }
func (fifoPolicy) removed(*app)                                         {}
func (fifoPolicy) changed(*app)                                         {}
func (fifoPolicy) rankQueue(*queue) rank                                { return rank{} }
func (fifoPolicy) rankApp(*app) rank                                    { return rank{} }
func (fifoPolicy) delays(*app, *request) (rack, anywhere time.Duration) { return 0, 0 }
func (fifoPolicy) reserves(*app, api.Size) bool                         { return false }
func (fifoPolicy) preempt(time.Time) time.Time                          { return time.Time{} }
func (f fifoPolicy) headroom(*app) api.Size                             { return f.s.free }

func (f fifoPolicy) allows(_ *app, size api.Size, master bool) refusal {
	if master && (f.s.stall.victims > 0 || !f.withinMasterShare(size)) {
		return refusal{queue: f.s.root}
	}
	return refusal{}
}

func (f fifoPolicy) masterLimit() api.Size { return scaled(f.s.capacity, f.s.conf.MasterShare) }

func (f fifoPolicy) withinMasterShare(size api.Size) bool {
	masters := f.s.root.masters
	return masters.Containers == 0 || fits(f.s.counted(add(masters.Used, size, 1)), f.masterLimit())
}

func (f fifoPolicy) whyRefused(_ *app, size api.Size, _ bool) string {
	if f.withinMasterShare(size) {
		return "room is being made for an older application"
	}
	return fmt.Sprintf("masters hold %s, and may have %s (yarnfs.scheduler.fifo.max-am-share)", describe(f.s.root.masters.Used), describe(f.masterLimit()))
}

func (f fifoPolicy) describe(_ *queue, view *api.Queue) {
	view.Policy = string(queues.OrderFIFO)
	view.Share, view.SteadyShare, view.Max = f.s.capacity, f.s.capacity, f.s.capacity
	if view.Leaf {
		view.MasterMax = f.masterLimit()
	}
}

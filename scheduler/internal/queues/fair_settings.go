package queues

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// readSetting gives q the value of e, which stands for the queue's element of that name.
func (c *Config) readSetting(q *Queue, name string, e *element) (err error) {
	f, text := &q.Fair, strings.TrimSpace(e.Text)
	setting := fairSetting{c, e, q.Path}
	switch name {
	case "minResources", "maxResources", "maxChildResources", "maxContainerAllocation":
		err = c.readResources(q, name, e)
	case "weight":
		f.Weight, err = setting.number(0, math.MaxFloat32)
	case "maxRunningApps":
		f.MaxRunningApps, err = setting.appLimit()
	case "maxAMShare":
		f.MaxAMShare, err = setting.masterShare()
	case "schedulingPolicy", "schedulingMode":
		f.Order, err = parseOrder(text)
	case "minSharePreemptionTimeout":
		f.MinShareTimeout, err = setting.timeout()
	case "fairSharePreemptionTimeout":
		f.FairShareTimeout, err = setting.timeout()
	case "fairSharePreemptionThreshold":
		f.FairShareThreshold, err = setting.number(0, 1)
	case "allowPreemptionFrom":
		allowed := strings.EqualFold(text, "true")
		if !allowed && !strings.EqualFold(text, "false") {
			setting.warn("as in Hadoop, anything but true counts as false")
		}
		f.Preemptable = allowed && (q.Parent == nil || q.Parent.Fair.Preemptable)
	case "aclSubmitApps":
		q.Submit = parseACL(e.Text)
	case "aclAdministerApps":
		q.Administer = parseACL(e.Text)
	default:
		c.ignore(e, q.Path)
	}
	if err != nil {
		return wrongValue(e, q.Path, err)
	}
	return nil
}

func (c *Config) readResources(q *Queue, name string, e *element) error {
	missing := Unbounded
	if name == "minResources" || name == "maxContainerAllocation" {
		missing = 0
	}
	text := strings.TrimSpace(e.Text)
	if taken := misreadAs(text); taken != "" {
		fairSetting{c, e, q.Path}.warn("as in Hadoop, it counts as %s", taken)
		text = taken
	}
	r, others, err := parseResources(text, missing)
	if err != nil {
		return err
	}
	for _, other := range others {
		c.warnf("%s: %.100q is ignored: only memory-mb and vcores are scheduled", where(e, q.Path), other)
	}
	switch {
	case name == "maxResources":
		q.Fair.Max = r
	case name == "maxChildResources":
		q.Fair.MaxChild = &r
	case r.Memory.Relative:
		c.warnf("%s is ignored, as in YARN: it cannot be a percentage", where(e, q.Path))
	case name == "minResources":
		q.Fair.Min = r
	case q.Parent == nil:
		c.warnf("%s is ignored, as in YARN: root has yarn.scheduler.maximum-allocation-mb and -vcores", where(e, q.Path))
	default:
		q.MaxAllocation = r.Of(api.Size{})
	}
	return nil
}

// fairSetting is an element with a value. Hadoop checks the range of none, so a number that is out of range
// counts as the nearest one, which has the same effect there.
type fairSetting struct {
	config *Config
	*element
	// path is that of the queue that it is in, if any.
	path string
}

func (s fairSetting) warn(effect string, args ...any) {
	s.config.warnf("%s is %.100q; %s", where(s.element, s.path), strings.TrimSpace(s.Text), fmt.Sprintf(effect, args...))
}

func (s fairSetting) number(least, most float64) (float64, error) {
	n, ok := hadoopconf.ParseFloat(strings.TrimSpace(s.Text))
	if !ok {
		return 0, errors.New("want a number")
	}
	nearest := min(max(n, least), most)
	if math.IsNaN(n) {
		nearest = 0
	}
	if nearest != n {
		s.warn("it counts as %g", nearest)
	}
	return nearest, nil
}

func (s fairSetting) masterShare() (float64, error) {
	share, err := s.number(math.Inf(-1), 1)
	switch {
	case math.Abs(share+1) < 1e-4:
		return -1, err
	case share < 0:
		s.warn("as in Hadoop, no master starts; only -1 is no limit")
		return 0, err
	}
	return share, err
}

// count takes 0 for a negative number, and warns with the effect of that.
func (s fairSetting) count(effectOfZero string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(s.Text), 10, 64)
	if err != nil {
		return 0, errors.New("want a whole number")
	}
	if n < 0 {
		s.warn("as in Hadoop, it counts as 0, so %s", effectOfZero)
	}
	return int(min(max(n, 0), Unlimited)), nil
}

func (s fairSetting) appLimit() (int, error) {
	return s.count("no application runs; leave it out for no limit")
}

func (s fairSetting) timeout() (time.Duration, error) {
	seconds, err := s.count("preemption does not wait; leave it out for never")
	switch {
	case err != nil:
		return 0, errors.New("want a whole number of seconds")
	case seconds == Unlimited:
		return Never, nil
	}
	return time.Duration(seconds) * time.Second, nil
}

func parseOrder(text string) (Order, error) {
	switch strings.TrimPrefix(strings.ToLower(text), "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.policies.") {
	case "fair", "fairsharepolicy":
		return OrderFair, nil
	case "drf", "dominantresourcefairnesspolicy":
		return OrderDRF, nil
	case "fifo", "fifopolicy":
		return OrderFIFO, nil
	}
	return "", errors.New("want fair, drf or fifo")
}

package queues

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// readSetting gives q the value of e, which stands for the queue's element of that name.
func (c *Config) readSetting(q *Queue, name string, e *element) (err error) {
	f, text := &q.Fair, strings.TrimSpace(e.Text)
	switch name {
	case "minResources", "maxResources", "maxChildResources", "maxContainerAllocation":
		err = c.readResources(q, name, e)
	case "weight":
		f.Weight, err = parseNumber(text, 0, "want a number that is not negative")
	case "maxRunningApps":
		f.MaxRunningApps, err = parseCount(text)
	case "maxAMShare":
		const want = "want a fraction from 0 to 1, or -1 for no limit"
		f.MaxAMShare, err = parseNumber(text, -1, want)
		f.MaxAMShare = min(f.MaxAMShare, 1)
		if f.MaxAMShare < 0 && f.MaxAMShare != -1 {
			err = errors.New(want)
		}
	case "schedulingPolicy", "schedulingMode":
		f.Order, err = parseOrder(text)
		f.orderChosen = true
	case "minSharePreemptionTimeout":
		f.MinShareTimeout, err = parseTimeout(text)
	case "fairSharePreemptionTimeout":
		f.FairShareTimeout, err = parseTimeout(text)
	case "fairSharePreemptionThreshold":
		f.FairShareThreshold, err = parseNumber(text, -math.MaxFloat32, "want a fraction from 0 to 1")
		f.FairShareThreshold = min(max(f.FairShareThreshold, 0), 1)
	case "allowPreemptionFrom":
		allowed := strings.EqualFold(text, "true")
		if !allowed && !strings.EqualFold(text, "false") {
			err = errors.New("want true or false")
		}
		f.Preemptable = allowed && (q.Parent == nil || q.Parent.Fair.Preemptable)
	case "aclSubmitApps":
		q.Submit = ParseACL(e.Text)
	case "aclAdministerApps":
		q.Administer = ParseACL(e.Text)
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
	r, others, err := parseResources(strings.TrimSpace(e.Text), missing)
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

// parseNumber reads a Java float, which may end in f or d.
func parseNumber(text string, least float64, want string) (float64, error) {
	if last := len(text) - 1; last > 0 && strings.ContainsAny(text[last:], "fFdD") {
		text = text[:last]
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(least <= n && n <= math.MaxFloat32) {
		return 0, errors.New(want)
	}
	return n, nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < 0 {
		return 0, errors.New("want a whole number that is not negative")
	}
	return int(min(n, Unlimited)), nil
}

func parseTimeout(text string) (time.Duration, error) {
	seconds, err := parseCount(text)
	switch {
	case err != nil:
		return 0, errors.New("want a whole number of seconds that is not negative")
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

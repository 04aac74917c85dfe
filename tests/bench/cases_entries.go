package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/mount/control"
)

// These archives are read from the local disk, so that no fixed cost of HDFS flatters a ratio.
var entriesCases = []benchCase{
	{"entries/twelve-zips", "the server's peak memory with twelve zips of 500,000 entries", megabytes, atMost(400, megabytes), twelveZips},
	{"entries/refuse-zip-time", "refusing a zip past the entry limit, the worst of three shapes", seconds, atMost(2, seconds), refusal(".zip", timeOf)},
	{"entries/refuse-zip-memory", "the server's peak memory in that refusal", megabytes, atMost(200, megabytes), refusal(".zip", peakOf)},
	{"entries/refuse-tgz-memory", "the same for a tar.gz", megabytes, atMost(200, megabytes), refusal(".tar.gz", peakOf)},
	{"entries/zip-time", "lease of a zip of a million files, beside one of 100,000", seconds, within(11), tenTimesTheFiles(".zip", timeOf)},
	{"entries/zip-memory", "the memory that the zip's lease adds to the server", megabytes, within(11), tenTimesTheFiles(".zip", growthOf)},
	{"entries/tgz-time", "lease of a tar.gz of a million files without an index, beside one of 100,000", seconds, within(11), tenTimesTheFiles(".tar.gz", timeOf)},
	{"entries/tgz-memory", "the memory that the tar.gz's lease adds to the server", megabytes, within(11), tenTimesTheFiles(".tar.gz", growthOf)},
}

// leaseCost is what one request has cost a new server.
type leaseCost struct {
	seconds, peakBefore, peak float64
	refusal                   error
}

func timeOf(c leaseCost) float64   { return c.seconds }
func peakOf(c leaseCost) float64   { return c.peak }
func growthOf(c leaseCost) float64 { return c.peak - c.peakBefore }

func (s *scope) costOfLease(archives ...crowded) (cost leaseCost, err error) {
	request := control.LeaseRequest{Fill: resource.FillNone}
	for _, a := range archives {
		file, err := a.file()
		if err != nil {
			return cost, err
		}
		request.Resources = append(request.Resources, resource.Resource{URL: "file://" + file, Type: resource.Archive})
	}
	m, err := s.startMount()
	if err != nil {
		return cost, err
	}
	if cost.peakBefore, err = m.peakMemory(); err != nil {
		return cost, err
	}
	cost.seconds, cost.refusal = timed(func() error {
		_, err := m.hold("crowded", request)
		return err
	})
	cost.peak, err = m.peakMemory()
	return cost, err
}

// granted measures a lease that must succeed.
func granted(figure func(leaseCost) float64, archives ...crowded) measurement {
	return func(s *scope) (float64, error) {
		cost, err := s.costOfLease(archives...)
		return figure(cost), errors.Join(err, cost.refusal)
	}
}

func twelveZips(*scope) (trial, error) {
	var zips []crowded
	for n := range 12 {
		zips = append(zips, crowded{shape: impliedDirs, entries: 500_000, suffix: ".zip", version: n})
	}
	return trial{yarnfs: granted(peakOf, zips...)}, nil
}

func tenTimesTheFiles(suffix string, figure func(leaseCost) float64) func(*scope) (trial, error) {
	return func(*scope) (trial, error) {
		return trial{
			yarnfs:   granted(figure, crowded{shape: tinyFiles, entries: 1_000_000, suffix: suffix}),
			baseline: granted(figure, crowded{shape: tinyFiles, entries: 100_000, suffix: suffix}),
		}, nil
	}
}

func refusal(suffix string, figure func(leaseCost) float64) func(*scope) (trial, error) {
	const pastTheLimit = archive.DefaultEntries + 1000
	worstShape := func(s *scope) (worst float64, err error) {
		for _, shape := range []shape{tinyFiles, filesFirst, impliedDirs} {
			var cost leaseCost
			err := s.inScope(func(s *scope) (err error) {
				cost, err = s.costOfLease(crowded{shape: shape, entries: pastTheLimit, suffix: suffix})
				return err
			})
			if err != nil {
				return 0, err
			}
			if cost.refusal == nil || !strings.Contains(cost.refusal.Error(), archive.EntriesKey) {
				return 0, errors.Join(fmt.Errorf("the shape %q was not refused for its entries", shape.name), cost.refusal)
			}
			worst = max(worst, figure(cost))
		}
		return worst, nil
	}
	return func(*scope) (trial, error) { return trial{yarnfs: worstShape, rounds: 3}, nil }
}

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
	{"entries/zip-time", "lease of a zip of a million files, compared with one of 100,000", seconds, within(11), tenTimesTheFiles(".zip", timeOf)},
	{"entries/zip-memory", "the memory that the zip's lease adds to the server", megabytes, within(11), tenTimesTheFiles(".zip", growthOf)},
	{"entries/tgz-time", "lease of a tar.gz of a million files without an index, compared with one of 100,000", seconds, within(11), tenTimesTheFiles(".tar.gz", timeOf)},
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
		if err == nil {
			err = intoPageCache(file)
		}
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

// granted is for a lease that must succeed.
func granted(archives ...crowded) probe[leaseCost] {
	return func(s *scope) (leaseCost, error) {
		cost, err := s.costOfLease(archives...)
		return cost, errors.Join(err, cost.refusal)
	}
}

func twelveArchives() (zips []crowded) {
	for n := range 12 {
		zips = append(zips, crowded{shape: impliedDirs, entries: 500_000, suffix: ".zip", version: n})
	}
	return zips
}

func largeAndSmall(suffix string) (large, small crowded) {
	return crowded{shape: tinyFiles, entries: 1_000_000, suffix: suffix}, crowded{shape: tinyFiles, entries: 100_000, suffix: suffix}
}

// pastTheLimit has an archive of each shape.
func pastTheLimit(suffix string) (archives []crowded) {
	for _, shape := range []shape{tinyFiles, filesFirst, impliedDirs} {
		archives = append(archives, crowded{shape: shape, entries: archive.DefaultEntries + 1000, suffix: suffix})
	}
	return archives
}

// allCrowded is what these cases read.
func allCrowded() []crowded {
	all := twelveArchives()
	for _, suffix := range []string{".zip", ".tar.gz"} {
		large, small := largeAndSmall(suffix)
		all = append(all, large, small)
		all = append(all, pastTheLimit(suffix)...)
	}
	return all
}

func twelveZips(*scope) (trial, error) {
	return trial{slow: true, yarnfs: func(s *scope) (float64, error) {
		cost, err := granted(twelveArchives()...)(s)
		return cost.peak, err
	}}, nil
}

func tenTimesTheFiles(suffix string, figure func(leaseCost) float64) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		large, small := largeAndSmall(suffix)
		rounds := share(s, "tenfold "+suffix, granted(large), granted(small))
		return trial{slow: true, yarnfs: rounds.figure(0, figure), peer: rounds.figure(1, figure)}, nil
	}
}

func refusal(suffix string, figure func(leaseCost) float64) func(*scope) (trial, error) {
	worstShape := func(s *scope) (worst leaseCost, err error) {
		for _, a := range pastTheLimit(suffix) {
			cost, err := runProbe(s.harness, func(s *scope) (leaseCost, error) { return s.costOfLease(a) })
			if err != nil {
				return worst, err
			}
			if cost.refusal == nil || !strings.Contains(cost.refusal.Error(), archive.EntriesKey) {
				return worst, errors.Join(fmt.Errorf("the shape %q was not refused for its entries", a.shape.name), cost.refusal)
			}
			worst.seconds = max(worst.seconds, cost.seconds)
			worst.peak = max(worst.peak, cost.peak)
		}
		return worst, nil
	}
	return func(s *scope) (trial, error) {
		return trial{slow: true, yarnfs: share(s, "refusal "+suffix, worstShape).figure(0, figure)}, nil
	}
}

package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	schedulerKey  = "yarn.resourcemanager.scheduler.class"
	fairClass     = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"
	capacityClass = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler"

	// The tree has queueLevels below the root, with ten children in each queue.
	queueLevels = 3
)

// workload is the input of yarnfs simulate.
type workload struct {
	Nodes []nodeGroup   `json:"nodes"`
	Apps  []workloadApp `json:"apps"`
	Until float64       `json:"until_s,omitempty"`
}

type nodeGroup struct {
	Count    int    `json:"count"`
	MemoryMB int    `json:"memory_mb"`
	VCores   int    `json:"vcores"`
	Rack     string `json:"rack,omitempty"`
	CacheMB  int    `json:"cache_mb,omitempty"`
}

type workloadApp struct {
	Name       string         `json:"name"`
	User       string         `json:"user"`
	Queue      string         `json:"queue"`
	Containers int            `json:"containers"`
	MemoryMB   int            `json:"memory_mb"`
	VCores     int            `json:"vcores"`
	Arrival    float64        `json:"arrival_s,omitempty"`
	Duration   float64        `json:"duration_s"`
	Resources  []workloadFile `json:"resources,omitempty"`
}

type workloadFile struct {
	Name   string `json:"name"`
	SizeMB int    `json:"size_mb"`
}

// site gives Hadoop's XML for keys and values in turn.
func site(pairs ...string) string {
	var text strings.Builder
	for pair := range slices.Chunk(pairs, 2) {
		fmt.Fprintf(&text, "<property><name>%s</name><value>%s</value></property>\n", pair[0], pair[1])
	}
	return "<configuration>\n" + text.String() + "</configuration>\n"
}

func fairDRF() map[string]string {
	var children func(levels int) string
	children = func(levels int) (text string) {
		for i := 0; i < 10 && levels > 0; i++ {
			text += fmt.Sprintf("<queue name=\"q%d\"><weight>%d</weight>%s</queue>\n", i, 1+i%3, children(levels-1))
		}
		return text
	}
	return map[string]string{
		"yarn-site.xml":      site(schedulerKey, fairClass),
		"fair-scheduler.xml": "<allocations><defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>\n" + children(queueLevels) + "</allocations>\n",
	}
}

func capacity() map[string]string {
	const prefix = "yarn.scheduler.capacity."
	pairs := []string{
		prefix + "resource-calculator", "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
		prefix + "maximum-applications", "10000000", // each queue gets its share of this
	}
	var describe func(path string, levels int)
	describe = func(path string, levels int) {
		if levels == 0 {
			pairs = append(pairs, prefix+path+".minimum-user-limit-percent", "25", prefix+path+".user-limit-factor", "2")
			return
		}
		pairs = append(pairs, prefix+path+".queues", "q0,q1,q2,q3,q4,q5,q6,q7,q8,q9")
		for i := range 10 {
			child := fmt.Sprint(path, ".q", i)
			pairs = append(pairs, prefix+child+".capacity", fmt.Sprint(8+i%5))
			describe(child, levels-1)
		}
	}
	describe("root", queueLevels)
	return map[string]string{"yarn-site.xml": site(schedulerKey, capacityClass), "capacity-scheduler.xml": site(pairs...)}
}

// crowd asks for far more than the cluster has. It fills the cluster, and then the room of each container
// that ends in the first 40 s.
func crowd(apps int) workload {
	random := rand.New(rand.NewPCG(1, 1))
	w := workload{Until: 40}
	for rack := range manyNodes / 40 {
		w.Nodes = append(w.Nodes, nodeGroup{Count: 40, MemoryMB: 64 << 10, VCores: 32, Rack: fmt.Sprint("/rack", rack)})
	}
	for i := range apps {
		w.Apps = append(w.Apps, workloadApp{
			Name: fmt.Sprint("app", i), User: fmt.Sprint("user", i%1000, "-", random.IntN(4)), Queue: fmt.Sprintf("root.q%d.q%d.q%d", i/100%10, i/10%10, i%10),
			Containers: 200, MemoryMB: 1024 << random.IntN(4), VCores: 1 + random.IntN(3), Duration: float64(10_000+random.IntN(50_000)) / 1000,
		})
	}
	return w
}

// repeatedJobs is four hours of a cluster that is overloaded for a part of each. Most runs repeat
// one of some hundred jobs, which share fewer environments. Both are chosen by Zipf's law.
func repeatedJobs() workload {
	const (
		nodes, slots        = 200, 16
		hour, hours         = 3600.0, 4
		meanLoad, swing     = 0.75, 0.35
		environments, kinds = 100, 300
		oneOffShare         = 0.1
	)
	random := rand.New(rand.NewPCG(1, 1))
	around := func(median, spread, most float64) int {
		return int(math.Ceil(min(median*math.Exp(spread*random.NormFloat64()), most)))
	}
	popular := func(among int) int { return int(rand.NewZipf(random, 1.1, 5, uint64(among-1)).Uint64()) }
	var shared []workloadFile
	for i := range environments {
		shared = append(shared, workloadFile{fmt.Sprint("environment", i), around(600, 0.6, 3000)})
	}
	newJob := func(name string) workloadApp {
		user := fmt.Sprint("user", random.IntN(30))
		job := workloadApp{
			User: user, Queue: user, MemoryMB: 4096, VCores: 1, Containers: around(10, 1, 200), Duration: float64(around(120, 0.8, 1800)),
			Resources: []workloadFile{shared[popular(environments)], {name + ".jar", around(50, 0.8, 500)}},
		}
		if random.IntN(3) == 0 {
			job.Resources = append(job.Resources, workloadFile{name + ".model", around(300, 0.8, 2000)})
		}
		return job
	}
	var recurring []workloadApp
	for i := range kinds {
		recurring = append(recurring, newJob(fmt.Sprint("job", i)))
	}
	w := workload{Nodes: []nodeGroup{{Count: nodes, MemoryMB: slots * 4096, VCores: slots, CacheMB: 10 << 10}}}
	for work := 0.0; work < meanLoad*nodes*slots*hours*hour; {
		name, job := fmt.Sprint("run", len(w.Apps)), recurring[popular(kinds)]
		if random.Float64() < oneOffShare {
			job = newJob(name)
		}
		job.Name, job.Duration = name, math.Round(job.Duration*(800+400*random.Float64()))/1000
		for job.Arrival == 0 || random.Float64()*(meanLoad+swing) > meanLoad+swing*math.Sin(2*math.Pi*job.Arrival/hour) {
			job.Arrival = math.Round(random.Float64()*hours*hour*1000) / 1000
		}
		w.Apps, work = append(w.Apps, job), work+job.Duration*float64(job.Containers)
	}
	return w
}

package main

import (
	"fmt"
	"path"
	"strings"
)

const wildcardJars = 300

var callsCases = []benchCase{
	{"node/wildcard-public", "NameNode calls for `DIR/*` over 300 cached public jars", count, atMost(10, count), wildcardCalls("public")},
	{"node/wildcard-private", "NameNode calls for `DIR/*` over 300 cached private jars", count, atMost(10, count), wildcardCalls("private")},
}

// wildcardCalls goes by the NameNode's own counters, over a whole `yarnfs run`.
func wildcardCalls(visibility string) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		first, err := s.upload("0.jar", strings.NewReader("0"))
		for i := 1; i < wildcardJars && err == nil; i++ {
			err = first.network.Put(fmt.Sprintf("%s/%d.jar", path.Dir(first.path), i), fmt.Append(nil, i))
		}
		if err != nil {
			return trial{}, err
		}
		m, err := s.startMount()
		if err != nil {
			return trial{}, err
		}
		flags := []string{"--visibility", visibility, "--libjars", strings.TrimSuffix(first.url, "0.jar") + "*"}
		_, err = m.run(append(flags, "--fill", "eager"), "true")
		return trial{rounds: 3, yarnfs: func(*scope) (float64, error) {
			before, err := first.network.Counters()
			if err != nil {
				return 0, err
			}
			found, err := m.run(flags, "sh", "-c", "grep -l . *.jar | wc -l")
			if err != nil {
				return 0, err
			}
			if found != fmt.Sprint(wildcardJars) {
				return 0, fmt.Errorf("the job has read %s jars", found)
			}
			after, err := first.network.Counters()
			return float64(after.NameNodeCalls - before.NameNodeCalls), err
		}}, err
	}
}

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

// containerRun is when a container's life reached each stage.
type containerRun struct {
	submitted, requested, began, ended time.Time
	node                               int
	output                             string
}

// runContainer runs a shell command as an application's master, with a PUBLIC resource for each link.
// It submits over REST, because a client's JVM would compete with the container for the cores.
func (y *stockCluster) runContainer(s *scope, command, kind string, links map[string]upload) (run containerRun, err error) {
	var app struct {
		ID string `json:"application-id"`
	}
	resources, err := y.localResources(kind, links)
	if err = errors.Join(err, y.rest(s, http.MethodPost, "/apps/new-application", nil, &app)); err != nil {
		return run, err
	}
	script, result := filepath.Join(s.dir, app.ID+".sh"), filepath.Join(s.dir, app.ID)
	text := fmt.Sprintf("began=$EPOCHREALTIME\noutput=$(%s) && echo $began $EPOCHREALTIME $CONTAINER_ID $output >%q\n", command, result)
	if err := os.WriteFile(script, []byte(text), 0o644); err != nil {
		return run, err
	}
	run.submitted = time.Now()
	if err := y.rest(s, http.MethodPost, "/apps", map[string]any{
		"application-id": app.ID, "max-app-attempts": 1, "resource": map[string]int{"memory": 2048, "vCores": 1},
		"am-container-spec": map[string]any{
			"local-resources": map[string]any{"entry": resources},
			"commands":        map[string]string{"command": "env LC_ALL=C bash " + script},
		},
	}, nil); err != nil {
		return run, err
	}
	diagnostics, err := y.awaitEnd(s, app.ID, result)
	written, readErr := os.ReadFile(result)
	fields := strings.Fields(string(written))
	if err != nil || len(fields) < 3 {
		return run, errors.Join(fmt.Errorf("%s failed: %s", command, diagnostics), err, readErr)
	}
	began, beganErr := time.ParseDuration(fields[0] + "s")
	ended, endedErr := time.ParseDuration(fields[1] + "s")
	run.began, run.ended, run.output = time.Unix(0, 0).Add(began), time.Unix(0, 0).Add(ended), strings.Join(fields[3:], " ")
	run.node, run.requested, err = y.startRequest(fields[2])
	return run, errors.Join(beganErr, endedErr, err)
}

func (y *stockCluster) localResources(kind string, links map[string]upload) (entries []any, err error) {
	err = y.Do(func(client *hdfs.Client) error {
		for name, file := range links {
			info, err := client.Stat(file.path)
			if err != nil {
				return err
			}
			entries = append(entries, map[string]any{"key": name, "value": map[string]any{
				"resource": file.url, "type": kind, "visibility": "PUBLIC", "size": info.Size(), "timestamp": info.ModTime().UnixMilli(),
			}})
		}
		return nil
	})
	return entries, err
}

// awaitEnd seldom asks the resource manager until the result is there, so as to take no CPU from the job.
// The command never registers as a master, so YARN calls each application failed.
func (y *stockCluster) awaitEnd(s *scope, app, result string) (diagnostics string, err error) {
	for polls := 1; ; polls++ {
		time.Sleep(20 * time.Millisecond)
		if _, err := os.Stat(result); err != nil && polls%250 != 0 {
			continue
		}
		var reply struct {
			App struct {
				FinishedTime int64
				Diagnostics  string
			}
		}
		if err := y.rest(s, http.MethodGet, "/apps/"+app, nil, &reply); err != nil || reply.App.FinishedTime > 0 {
			return reply.App.Diagnostics, err
		}
	}
}

// startRequest finds in the NodeManagers' logs which of them was asked to start a container, and when.
func (y *stockCluster) startRequest(container string) (node int, at time.Time, err error) {
	line := regexp.MustCompile(`(?m)^(\S+ \S+) .*Start request for ` + container)
	for node = 1; node <= stockNodes; node++ {
		if found := line.FindStringSubmatch(y.Log(hadooptest.NodeManager(node))); found != nil {
			at, err = time.ParseInLocation(time.DateTime, found[1], time.Local)
			return node, at, err
		}
	}
	return 0, at, fmt.Errorf("no NodeManager logged the start of %s", container)
}

func (y *stockCluster) rest(s *scope, method, route string, body, reply any) error {
	me, userErr := user.Current()
	sent, err := json.Marshal(body)
	if err = errors.Join(userErr, err); err != nil {
		return err
	}
	if body == nil {
		sent = nil
	}
	request, err := http.NewRequestWithContext(s.ctx, method, y.ResourceManagerURL()+"/ws/v1/cluster"+route+"?user.name="+me.Username, bytes.NewReader(sent))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return errors.Join(fmt.Errorf("%s %s: %s: %s", method, route, response.Status, text), err)
	}
	if reply == nil {
		return nil
	}
	return json.Unmarshal(text, reply)
}

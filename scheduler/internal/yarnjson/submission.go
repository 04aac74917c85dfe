// Package yarnjson reads the body of YARN's POST /ws/v1/cluster/apps. That JSON mirrors an XML
// document, so numbers and booleans may be quoted, and a list of one may be just the one.
package yarnjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Submission is YARN's ApplicationSubmissionContextInfo.
type Submission struct {
	ID       string     `json:"application-id"`
	Name     string     `json:"application-name"`
	Type     string     `json:"application-type"`
	Queue    string     `json:"queue"`
	Priority loose[int] `json:"priority"`
	Tags     struct {
		Tag list[string]
	} `json:"application-tags"`
	Resource struct {
		Memory, VCores loose[int64]
	} `json:"resource"`
	Unmanaged      loose[bool]  `json:"unmanaged-AM"`
	MaxAttempts    loose[int]   `json:"max-app-attempts"`
	FailuresValid  loose[int64] `json:"attempt-failures-validity-interval"`
	KeepContainers loose[bool]  `json:"keep-containers-across-application-attempts"`
	Master         struct {
		Resources   entries[localResource] `json:"local-resources"`
		Environment entries[text]
		Commands    struct{ Command list[string] }
		Credentials credentials
	} `json:"am-container-spec"`
}

type localResource struct {
	Resource, Type, Visibility, Pattern string
	Timestamp                           loose[int64]
}

type entries[T any] struct {
	Entry list[struct {
		Key   string
		Value T
	}]
}

type list[T any] []T

func (l *list[T]) UnmarshalJSON(data []byte) error {
	if data[0] == '[' || string(data) == "null" {
		return json.Unmarshal(data, (*[]T)(l))
	}
	*l = make([]T, 1)
	return json.Unmarshal(data, &(*l)[0])
}

type loose[T int | int64 | bool] struct{ value T }

func (l *loose[T]) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(bytes.Trim(data, `"`), &l.value) == nil {
		return nil
	}
	return json.Unmarshal(data, &l.value) // this error names the field
}

// text is a string, which may be written as a number or a boolean.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if strings.ContainsRune(`"{[n`, rune(data[0])) {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = text(data)
	return nil
}

// Convert gives the submission in our terms. defaultFS completes hdfs:///path and /path.
func (s *Submission) Convert(defaultFS string) (api.Submission, error) {
	if s.Unmanaged.value {
		return api.Submission{}, api.Errorf(api.BadRequest, "unmanaged-AM is not supported: a master runs in a container")
	}
	launch := api.Launch{Shell: strings.Join(s.Master.Commands.Command, " "), Env: map[string]string{}}
	if strings.TrimSpace(launch.Shell) == "" {
		return api.Submission{}, api.Errorf(api.BadRequest, "am-container-spec has no commands.command")
	}
	for _, e := range s.Master.Environment.Entry {
		launch.Env[e.Key] = string(e.Value)
	}
	for _, e := range s.Master.Resources.Entry {
		r, err := e.Value.convert(e.Key, defaultFS)
		if err != nil {
			return api.Submission{}, api.Errorf(api.BadRequest, "local-resources %.100q: %.1000v", e.Key, err)
		}
		launch.Resources = append(launch.Resources, api.LocalResource{Resource: r})
	}
	var err error
	launch.Tokens, err = s.Master.Credentials.file()
	return api.Submission{
		Name: s.Name, Type: cmp.Or(s.Type, "YARN"), Queue: s.Queue, Priority: s.Priority.value, Tags: s.Tags.Tag,
		Master: launch, MasterSize: api.Size{MemoryMB: s.Resource.Memory.value, VCores: s.Resource.VCores.value},
		MaxAttempts: max(s.MaxAttempts.value, 0), FailuresValidMS: max(s.FailuresValid.value, 0), KeepContainers: s.KeepContainers.value,
	}, err
}

func (l localResource) convert(link, defaultFS string) (resource.Resource, error) {
	location := strings.TrimSpace(l.Resource)
	if strings.HasPrefix(location, "/") {
		scheme, _, _ := strings.Cut(cmp.Or(defaultFS, "file"), ":")
		location = scheme + "://" + location
	}
	r := resource.Resource{URL: location, Type: resource.Type(strings.ToUpper(l.Type))}
	if strings.HasPrefix(location, "hdfs:") || strings.HasPrefix(location, "viewfs:") {
		var err error
		if r, err = resource.Parse(location, r.Type, defaultFS); err != nil {
			return r, err
		}
	}
	r.Link, r.Visibility, r.Timestamp = link, resource.Visibility(strings.ToUpper(l.Visibility)), l.Timestamp.value
	if r.Type == resource.Pattern {
		r.Pattern = l.Pattern
	}
	return r, r.Validate()
}

// Priority is the body that changes an application's priority.
type Priority struct {
	Priority loose[int] `json:"priority"`
}

// Convert gives it in our terms.
func (p Priority) Convert() api.Prioritize { return api.Prioritize{Priority: p.Priority.value} }

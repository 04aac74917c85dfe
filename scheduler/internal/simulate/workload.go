package simulate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

const maxWorkloadMiB = 256

// Workload is a cluster, and the applications that come to it.
type Workload struct {
	Nodes []Nodes
	Apps  []Apps
	// Until, in seconds, stops the clock. 0 lets it run until nothing more changes.
	Until float64
}

// Nodes is Count nodes of one kind.
type Nodes struct {
	Count    int   `json:"count"`
	MemoryMB int64 `json:"memory_mb"`
	VCores   int64 `json:"vcores"`
	// Host is numbered from 1 if Count is over 1, and Rack likewise if the nodes are dealt out to several Racks.
	Host    string `json:"host"`
	Rack    string `json:"rack"`
	Racks   int    `json:"racks"`
	CacheMB int64  `json:"cache_mb"`
}

// Apps is Count applications of one kind, which arrive Interval seconds apart.
type Apps struct {
	Name     string   `json:"name"`
	User     string   `json:"user"`
	Groups   []string `json:"groups"`
	Queue    string   `json:"queue"`
	Priority int      `json:"priority"`
	Count    int      `json:"count"`
	Arrival  float64  `json:"arrival_s"`
	Interval float64  `json:"interval_s"`
	Master   *Size    `json:"master"`

	Containers int   `json:"containers"`
	MemoryMB   int64 `json:"memory_mb"`
	VCores     int64 `json:"vcores"`
	// Duration is each container's. With 0 they never end.
	Duration  float64    `json:"duration_s"`
	Hosts     []string   `json:"hosts"`
	Racks     []string   `json:"racks"`
	Strict    bool       `json:"strict"`
	Resources []Resource `json:"resources"`
}

// Size is a master's. It is rounded up like any container's.
type Size struct {
	MemoryMB int64 `json:"memory_mb"`
	VCores   int64 `json:"vcores"`
}

// Resource is a file that each container needs on its node.
type Resource struct {
	Name       string  `json:"name"`
	SizeMB     float64 `json:"size_mb"`
	Visibility string  `json:"visibility"`
}

// Parse reads a workload in JSON, and fills in the defaults.
func Parse(r io.Reader) (w Workload, err error) {
	data, err := hadoopconf.ReadText(r, maxWorkloadMiB)
	if err != nil {
		return w, err
	}
	var top struct {
		Nodes []json.RawMessage `json:"nodes"`
		Apps  []json.RawMessage `json:"apps"`
		Until float64           `json:"until_s"`
	}
	if err := decode(data, &top); err != nil {
		return w, err
	}
	if top.Nodes == nil || top.Apps == nil {
		return w, errors.New(`a workload needs the lists "nodes" and "apps"`)
	}
	w.Until = top.Until
	if w.Nodes, err = decodeEach("nodes", top.Nodes, Nodes{Count: 1, Racks: 1, CacheMB: 10240}, maxNodes); err != nil {
		return w, err
	}
	w.Apps, err = decodeEach("apps", top.Apps, Apps{Count: 1, Containers: 1, User: "nobody"}, maxApps)
	return w, err
}

func decodeEach[T any](list string, items []json.RawMessage, defaults T, most int) ([]T, error) {
	if len(items) > most {
		return nil, fmt.Errorf("%s may have up to %d entries", list, most)
	}
	values := make([]T, len(items))
	for i, item := range items {
		values[i] = defaults
		if err := decode(item, &values[i]); err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", list, i, err)
		}
	}
	return values, nil
}

// decode says what is wrong in the workload's terms, not in Go's.
func decode(data []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	err := d.Decode(into)
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("line %d: malformed JSON: %w", line(syntax.Offset-1), syntax)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fmt.Errorf("found a JSON %.40s; want an object", wrong.Value)
		}
		return fmt.Errorf("%s is a JSON %.40s; want %s", wrong.Field, wrong.Value, describeType(wrong.Type))
	}
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("the workload is empty")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("line %d: malformed JSON: it ends too soon", line(int64(len(data))))
	case err != nil:
		return fmt.Errorf("%.100s; the fields are %s", strings.TrimPrefix(err.Error(), "json: "), fieldNames(reflect.TypeOf(into).Elem()))
	case len(bytes.TrimSpace(data[d.InputOffset():])) > 0:
		return fmt.Errorf("line %d: malformed JSON: text follows the workload's last brace", line(d.InputOffset()))
	}
	return nil
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "a string"
	case reflect.Slice:
		return "a list"
	default:
		return "an object with " + fieldNames(t)
	}
}

func fieldNames(t reflect.Type) string {
	var names []string
	for field := range t.Fields() {
		name := field.Tag.Get("json")
		if kind := field.Type.Kind(); (kind == reflect.Pointer || kind == reflect.Slice) && field.Type.Elem().Kind() == reflect.Struct {
			name += " {" + fieldNames(field.Type.Elem()) + "}"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

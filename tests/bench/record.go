package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
)

// record has the latest figure of each case. The pages and the chart are made from it alone, so they agree
// with each other, also after a run of only some cases.
type record struct {
	// Conditions describe the machine and the inputs, by subject.
	Conditions map[string]string `json:"conditions"`
	// Figures are in seconds and bytes. Their keys are cases' names, peerKey's and cell.key's.
	Figures map[string]spread `json:"figures"`
}

func newRecord() record { return record{map[string]string{}, map[string]spread{}} }

func readRecord(name string) (record, error) {
	r := newRecord()
	text, err := os.ReadFile(name)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("%s: %w", name, err)
	}
	return r, nil
}

func peerKey(caseName string) string { return caseName + ", peer" }

func (r record) add(key string, s samples) {
	const digits = 4
	if len(s) > 0 {
		r.Figures[key] = spread{significant(s.median(), digits), significant(slices.Min(s), digits), significant(slices.Max(s), digits)}
	}
}

func (r record) update(newer record) {
	maps.Copy(r.Conditions, newer.Conditions)
	maps.Copy(r.Figures, newer.Figures)
}

// spread is what is kept of a measurement's samples.
type spread struct{ median, low, high float64 }

const spreadFormat = "%g (%g to %g)"

func (s spread) MarshalText() ([]byte, error) { //nolint:unparam // encoding.TextMarshaler has the error
	return fmt.Appendf(nil, spreadFormat, s.median, s.low, s.high), nil
}

func (s *spread) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscanf(string(text), spreadFormat, &s.median, &s.low, &s.high); err != nil {
		return fmt.Errorf("%q is not a median with its range: %w", text, err)
	}
	return nil
}

package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// The files that the benchmark writes, within the repository.
const (
	recordFile  = "tests/bench/figures.json"
	readmeFile  = "README.md"
	manualFile  = "docs/performance.md"
	chartFile   = "docs/performance.svg"
	notMeasured = "not measured"
)

// table is a part of a page that the benchmark writes, between two markers that have its name.
type table struct {
	file, name string
	headings   []string
	rows       func(record) [][]string
}

// row has the texts of its first cells, and the keys of the figures for the others.
type row struct {
	labels       []string
	unit         unit
	yarnfs, peer string
}

// column makes one cell from a row's figures.
type column func(u unit, yarnfs, peer spread) string

func yarnfsColumn(u unit, yarnfs, _ spread) string { return u.rounded(yarnfs.median) }
func peerColumn(u unit, _, peer spread) string     { return u.rounded(peer.median) }

// gainColumn claims no difference that the noise could have made.
func gainColumn(_ unit, yarnfs, peer spread) string {
	factor, direction := peer.median/yarnfs.median, "faster"
	if factor < 1 {
		factor, direction = 1/factor, "slower"
	}
	overlap := yarnfs.low <= peer.high && peer.low <= yarnfs.high
	if overlap || significant(factor, pageDigits) == 1 {
		return "about the same"
	}
	return count.rounded(factor) + " times " + direction
}

// pageDigits is as many significant digits as repeat from one run to the next.
const pageDigits = 2

// rounded gives a figure as the pages have it: 0.23, 4.0, 47 or 160,000.
func (u unit) rounded(figure float64) string {
	x := significant(figure/u.size, pageDigits)
	number := humanize.Commaf(x)
	if x > 0 && x < 10 {
		number = strconv.FormatFloat(x, 'f', pageDigits-1-int(math.Floor(math.Log10(x))), 64)
	}
	return strings.TrimSpace(number + " " + u.symbol)
}

// figureRows gives each row its labels, and then a cell for each column.
func figureRows(columns []column, rows ...row) func(record) [][]string {
	return func(r record) (all [][]string) {
		for _, row := range rows {
			yarnfs, hasOwn := r.Figures[row.yarnfs]
			peer, hasPeer := r.Figures[row.peer]
			cells := slices.Clone(row.labels)
			for _, column := range columns {
				cell := notMeasured
				if hasOwn && (hasPeer || row.peer == "") {
					cell = column(row.unit, yarnfs, peer)
				}
				cells = append(cells, cell)
			}
			all = append(all, cells)
		}
		return all
	}
}

// writeInto replaces what the page has between the table's markers.
func (t table) writeInto(page string, r record) (string, error) {
	begin, end := "<!-- bench:"+t.name+" -->", "<!-- /bench:"+t.name+" -->"
	before, rest, _ := strings.Cut(page, begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return "", fmt.Errorf("%s has no line %s with a later line %s", t.file, begin, end)
	}
	line := func(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	text := line(t.headings) + strings.Repeat("|---", len(t.headings)) + "|\n"
	for _, cells := range t.rows(r) {
		text += line(cells)
	}
	return before + begin + "\n\n" + text + "\n" + end + after, nil
}

// renderPages gives the content of each of the benchmark's files, with the measured figures in place of
// those that the repository has for the same cases.
func renderPages(repository string, measured record) (map[string]string, error) {
	r, err := readRecord(filepath.Join(repository, recordFile))
	if err != nil {
		return nil, err
	}
	r.update(measured)
	recorded, err := json.MarshalIndent(r, "", "\t")
	if err != nil {
		return nil, err
	}
	files := map[string]string{recordFile: string(recorded) + "\n", chartFile: chart(r)}
	for _, t := range tables {
		if files[t.file] == "" {
			page, err := os.ReadFile(filepath.Join(repository, t.file))
			if err != nil {
				return nil, err
			}
			files[t.file] = string(page)
		}
		if files[t.file], err = t.writeInto(files[t.file], r); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// updatePages writes nothing if a page lacks a marker.
func updatePages(repository string, measured record) error {
	files, err := renderPages(repository, measured)
	if err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(repository, name), []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

const (
	panelWidth, panelHeight = 435, 170
	labelWidth, barsWidth   = 135, 220
	barPitch, barHeight     = 20, 14

	// Mid tones on no background show on light and dark pages alike.
	textColour, ourColour, peerColour, limitColour = "#768089", "#2f81f7", "#959da5", "#2da44e"
)

type bar struct {
	way           *way
	label, colour string
}

var (
	treeBar  = bar{unpacked, "already on disk", limitColour}
	packBar  = bar{packed, "yarnfs, start pack", ourColour}
	indexBar = bar{indexed, "yarnfs, index only", ourColour}
	ratarBar = bar{ratarmounted, "ratarmount", peerColour}
	firstBar = bar{unpackFirst, "unpacking first", peerColour}
	yarnBar  = bar{yarn, "stock YARN", peerColour}

	panels = []struct {
		job  *job
		bars []bar
	}{
		{fiveJob, []bar{treeBar, {packedFive, packBar.label, ourColour}, indexBar, ratarBar, firstBar, yarnBar}},
		{numpyJob, []bar{treeBar, packBar, indexBar, ratarBar, firstBar, yarnBar}},
		{jvmJob, []bar{treeBar, packBar, ratarBar, firstBar, yarnBar}},
		{everythingJob, []bar{treeBar, packBar, ratarBar, firstBar, yarnBar}},
		{statsJob, []bar{treeBar, indexBar, ratarBar, firstBar}},
		{tensorJob, []bar{treeBar, {lazyFile, "yarnfs", ourColour}, {unpackFirst, "copying first", peerColour}, yarnBar}},
	}
)

// chart draws the median times: a panel for each job, each with a scale of its own.
func chart(r record) string {
	var b strings.Builder
	width, height := 2*panelWidth, (len(panels)+1)/2*panelHeight
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `, width, height)
	fmt.Fprintf(&b, `font-family="Helvetica, Arial, 'DejaVu Sans', sans-serif" font-size="12" fill="%s">`+"\n", textColour)
	b.WriteString("<title>Seconds from an empty cache to the end of each job; shorter is better</title>\n")
	for i, p := range panels {
		fmt.Fprintf(&b, `<g transform="translate(%d %d)">`+"\n", i%2*panelWidth, i/2*panelHeight)
		drawPanel(&b, p.job, p.bars, r)
		b.WriteString("</g>\n")
	}
	return b.String() + "</svg>\n"
}

func drawPanel(b *strings.Builder, j *job, bars []bar, r record) {
	title := html.EscapeString(strings.ReplaceAll(pageTitles[j], "`", ""))
	fmt.Fprintf(b, `<text x="%d" y="20" font-size="14" font-weight="bold">%s</text>`+"\n", labelWidth, title)
	var medians []float64
	for _, bar := range bars {
		medians = append(medians, r.Figures[cell{j, bar.way}.key()].median)
	}
	for i, bar := range bars {
		y, length, figure := 32+i*barPitch, 0.0, notMeasured
		if medians[i] > 0 {
			length, figure = max(1, barsWidth*medians[i]/slices.Max(medians)), seconds.rounded(medians[i])
		}
		fmt.Fprintf(b, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-6, y+11, bar.label)
		fmt.Fprintf(b, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`, labelWidth, y, length, barHeight, bar.colour)
		fmt.Fprintf(b, `<text x="%.1f" y="%d">%s</text>`+"\n", labelWidth+length+5, y+11, figure)
	}
}

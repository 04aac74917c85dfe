package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/workdir"
)

func TestResourcesAreSplitOutsideBraces(t *testing.T) {
	for list, want := range map[string]string{
		"a": "a", "a,b": "a|b", "a,,": "a||", "lib/{a,b}.jar,c": "lib/{a,b}.jar|c", "a{1},b{2}": "a{1}|b{2}", "a{,d/b}": "a{|d/b}", "\xff,a": "\xff|a",
	} {
		check.Equal(t, list, strings.Join(splitResources(list), "|"), want)
	}
}

func TestLikeGlobsAreNoClashOfLinkNames(t *testing.T) {
	flags := resourceFlags{libjars: []string{"/a/*.jar,/b/*.jar"}, fill: "none"}
	req, err := flags.request(hadoopconf.FromMap(nil))
	check.OK(t, err)
	check.OK(t, workdir.Check(req.Resources))
}

func TestUnknownFlagsGetASuggestion(t *testing.T) {
	for line, want := range map[string]string{
		"run -archives a":     "unknown flag: -archives; did you mean --archives?",
		"run --archive=a":     "unknown flag: --archive; did you mean --archives?",
		"logs -applicationId": "unknown flag: -applicationId",
		"cache warm a.zip":    `say how "a.zip" is shipped, with --archives, --files or --libjars`,
	} {
		root := newRoot()
		root.SetArgs(strings.Fields(line))
		check.Equal(t, line, fmt.Sprint(root.Execute()), want)
	}
}

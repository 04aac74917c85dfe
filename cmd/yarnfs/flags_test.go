package main

import (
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

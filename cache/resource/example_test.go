package resource_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/yarnfs/yarnfs/cache/resource"
)

// A resource has this form in a request for a lease, and in a container's launch context.
func ExampleResource() {
	env := resource.Resource{
		URL:        "hdfs://prod/apps/env-1.4.tar.gz",
		Link:       "env",
		Type:       resource.Archive,
		Visibility: resource.Public,
	}
	text, err := json.Marshal(env)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(text))
	// Output:
	// {"url":"hdfs://prod/apps/env-1.4.tar.gz","link":"env","type":"ARCHIVE","visibility":"PUBLIC"}
}

// Parse takes what a user gives to --files or --archives.
func ExampleParse() {
	const defaultFS = "hdfs://prod"
	for _, text := range []string{
		"hdfs:///apps/env-1.4.tar.gz#env",
		"hdfs://backup:8020/models/bert.zip",
		"/opt/tools/spark libs.zip#jars",
	} {
		r, err := resource.Parse(text, resource.Archive, defaultFS)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(r.LinkName(), "->", r.URL)
	}
	// Output:
	// env -> hdfs://prod/apps/env-1.4.tar.gz
	// bert.zip -> hdfs://backup:8020/models/bert.zip
	// jars -> file:///opt/tools/spark%20libs.zip
}

// A URL without a NameNode needs the cluster's fs.defaultFS.
func ExampleParse_noDefaultFS() {
	_, err := resource.Parse("hdfs:///apps/job.jar", resource.File, "")
	fmt.Println(errors.Is(err, resource.ErrNoNameNode))
	// Output: true
}

// Two spellings of a URL have one location, and so share one copy in the cache.
func ExampleResource_Location() {
	r := resource.Resource{URL: "hdfs://prod/apps//old/../env.zip", Type: resource.Archive}
	location, err := r.Location()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(location)
	// Output: hdfs://prod/apps/env.zip
}

// Validate finds a mistake before a job is submitted. It does not ask the file system.
func ExampleResource_Validate() {
	jar := resource.Resource{URL: "hdfs://prod/apps/job.jar", Type: resource.Pattern, Pattern: `(classes|lib)/.*`}
	fmt.Println(jar.Validate())

	jar.Link = "../job.jar"
	fmt.Println(jar.Validate())
	// Output:
	// <nil>
	// resource "hdfs://prod/apps/job.jar": the link name "../job.jar" must be a relative path inside the working directory
}

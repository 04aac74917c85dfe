package control_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
)

// A program reads one file of a large archive, without waiting for the rest of it.
func Example() {
	ctx := context.Background()
	client := control.NewClient(os.Getenv("YARNFS_SOCKET"))
	defer client.Close()

	lease, err := client.Lease(ctx, "reader-"+rand.Text(), control.LeaseRequest{
		Resources: []resource.Resource{{URL: "hdfs://namenode:8020/apps/model.zip", Type: resource.Archive}},
		Fill:      resource.FillNone, // fetch only what is read
		Bound:     true,              // if this process dies, the mount releases the lease
	})
	if err != nil {
		log.Print(err)
		return
	}
	config, readErr := os.ReadFile(filepath.Join(lease.Resources[0].Path, "config.json"))
	ended, err := client.Release(ctx, lease.ID)
	if err := errors.Join(readErr, err); err != nil {
		log.Print(err, ended.Failures) // a read says only "input/output error", and Failures has the cause
		return
	}
	fmt.Printf("%s\n", config)
}

// A launcher runs a command as YARN would: in a working directory that has a link to each resource.
func ExampleClient_Lease() {
	ctx := context.Background()
	client := control.NewClient(os.Getenv("YARNFS_SOCKET"))
	defer client.Close()

	dir, err := os.MkdirTemp("", "job-")
	if err != nil {
		log.Print(err)
		return
	}
	defer os.RemoveAll(dir)
	lease, err := client.Lease(ctx, "job-"+rand.Text(), control.LeaseRequest{
		Resources: []resource.Resource{
			{URL: "hdfs://namenode:8020/apps/env.tar.gz", Type: resource.Archive, Link: "env"},
			{URL: "hdfs://namenode:8020/apps/train.py", Type: resource.File},
		},
		// If the launcher dies, the lease lasts for as long as any process works in dir.
		Bound:   true,
		WorkDir: dir,
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer func() {
		if _, err := client.Release(ctx, lease.ID); err != nil {
			log.Print(err)
		}
	}()
	for _, r := range lease.Resources {
		if err := os.Symlink(r.Path, filepath.Join(dir, r.LinkName())); err != nil {
			log.Print(err)
			return
		}
	}

	job := exec.CommandContext(ctx, "env/bin/python", "train.py")
	job.Dir, job.Stdout, job.Stderr = dir, os.Stdout, os.Stderr
	job.Env = append(os.Environ(), control.LeaseEnv+"="+lease.ID) // for the processes that leave dir
	if err := job.Run(); err != nil {
		log.Print(err)
	}
}

// A program that can download files itself takes from the mount only what that can serve.
func ExampleClient_Lease_bestEffort() {
	ctx := context.Background()
	client := control.NewClient(os.Getenv("YARNFS_SOCKET"))
	defer client.Close()

	wanted := []resource.Resource{
		{URL: "hdfs://namenode:8020/apps/model.zip", Type: resource.Archive},
		{URL: "hdfs://namenode:8020/apps/words.txt", Type: resource.File},
	}
	lease, err := client.Lease(ctx, "task-"+rand.Text(), control.LeaseRequest{Resources: wanted, BestEffort: true, Bound: true})
	if errors.Is(err, control.ErrUnreachable) {
		fmt.Println("this node has no mount, so download everything")
		return
	}
	if err != nil {
		log.Print(err)
		return
	}
	for i, r := range lease.Resources {
		if r.Refusal != nil {
			fmt.Printf("download %s: %s\n", wanted[i].URL, r.Refusal.Message)
		} else {
			fmt.Printf("read %s at %s\n", wanted[i].URL, r.Path)
		}
	}
	// The lease is bound, so it ends with this process.
}

// Before HDFS is taken down, an operator's script lists what running jobs would still need it for.
func ExampleClient_Resources() {
	client := control.NewClient(os.Getenv("YARNFS_SOCKET"))
	defer client.Close()

	all, err := client.Resources(context.Background())
	if err != nil {
		log.Print(err)
		return
	}
	for _, r := range all {
		if r.Leases > 0 && !r.Secured {
			fmt.Println(r.URL)
		}
	}
}

package api_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// This submits an application whose master is a program in an archive, and follows it to its end.
func ExampleClient_Submit() {
	ctx := context.Background()
	rm, err := api.NewClient("http://127.0.0.1:8088", "")
	if err != nil {
		log.Fatal(err)
	}
	rm.User = "alice"         // on a cluster with authentication, set Token instead
	rm.Patience = time.Minute // to ride out a restart of the resource manager

	reserved, err := rm.NewApplication(ctx)
	if err != nil {
		log.Fatal(err)
	}
	env := resource.Resource{URL: "hdfs://namenode:8020/user/alice/env.tar.gz", Link: "env", Type: resource.Archive}
	app, err := rm.Submit(ctx, reserved.ID, api.Submission{
		Name:       "train",
		MasterSize: api.Size{MemoryMB: 1024, VCores: 1},
		Master: api.Launch{
			Command:   []string{"env/bin/python", "-m", "train.master"},
			Resources: []api.LocalResource{{Resource: env}},
		},
	})
	for err == nil && !app.State.Ended() {
		fmt.Println(app.ID, app.State, app.Waiting)
		app, err = rm.AwaitApp(ctx, app.ID, app.Version)
	}
	if err != nil {
		log.Fatal(err)
	}
	// An application whose master reports a failure is FINISHED too, so look at the final status.
	fmt.Println(app.FinalStatus, app.Diagnostics)
}

// This is a whole master, which runs one command in three containers. It exits at any error, such as
// NotRegistered after a restart of the resource manager, and the application's next attempt then starts afresh.
// A master that is to keep its containers registers again instead, and lists them in Registration.Holding.
func ExampleClient_Allocate() {
	const tasks = 3
	ctx := context.Background()
	rm, err := api.MasterClient()
	if err != nil {
		log.Fatal(err)
	}
	if _, err := rm.Register(ctx, api.Registration{}); err != nil {
		log.Fatal(err)
	}

	// An ask is sent once. The resource manager counts it down with each grant.
	request := api.AllocateRequest{Asks: []api.Ask{{Size: api.Size{MemoryMB: 512, VCores: 1}, Count: tasks}}}
	finish := api.Finish{Status: api.Succeeded}
	for ended := 0; ended < tasks; {
		request.WaitMS = 30_000 // the reply comes as soon as there is news
		reply, err := rm.Allocate(ctx, request)
		if err != nil {
			log.Fatal(err)
		}
		for _, container := range reply.Allocated {
			launch := api.Launch{Command: []string{"echo", "hello from", string(container.ID)}}
			_, err := rm.Node(container.NodeURL).Start(ctx, container, launch)
			// The client repeats a call whose answer was lost, and the container then runs already.
			if err != nil && !api.Refused(err, api.AlreadyStarted) {
				log.Fatal(err)
			}
		}
		for _, end := range reply.Completed {
			ended++
			if end.ExitCode != 0 {
				finish = api.Finish{Status: api.Failed, Diagnostics: end.Diagnostics}
			}
		}
		// The next request acknowledges this reply.
		request = api.AllocateRequest{ResponseID: reply.ResponseID, Progress: float64(ended) / tasks}
	}
	if err := rm.Finish(ctx, finish); err != nil {
		log.Fatal(err)
	}
}

func ExampleContainerID_Owner() {
	id, err := api.ParseContainerID("container_e02_1700000000000_0007_01_000003")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(id.Owner())
	// Output: application_1700000000000_0007 1
}

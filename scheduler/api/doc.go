// Package api has the wire types and the client of a yarnfs cluster: what it takes to submit an application,
// and to write its master. Times are milliseconds since 1970, as in YARN.
//
// A user's program gets a Client from [NewClient]. It reserves an id, submits a [Submission] under that, and
// follows the application with [Client.AwaitApp].
//
// The application's master gets its client from [MasterClient]. It registers, and then calls [Client.Allocate]
// in a loop, to ask for containers and to hear of their grants and ends. It starts each container on its node,
// through [Client.Node], and at last calls [Client.Finish].
//
// A daemon's refusal is an [*Error], whose kind [Refused] tests. Every call is safe to repeat, and a client does
// so for [Client.Patience] while the daemon restarts or fails over.
package api

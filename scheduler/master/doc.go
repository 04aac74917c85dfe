// Package master is the built-in application master: it runs one command in a number of containers, its tasks.
//
// `yarnfs submit` turns a Job into a submission, which carries the job in the master's environment. On the node,
// ReadJob finds it there, and Run speaks to the resource manager and starts the containers. The decisions are
// the ledger's, which does no I/O: what to ask for, what to run again, and when the job is over.
//
// A master may die at any moment. So the ledger's record is stored with the resource manager, as a checkpoint,
// and the next attempt goes on from there with the containers that still run.
//
// # Stored formats
//
// A job and a checkpoint are each gzipped JSON with the fields "version" and "value". The value is a Job, which
// travels in base64 in the master's environment, or a record, which the resource manager keeps for the next
// attempt. A checkpoint has version 1. A job has the oldest version that says all of it, so that a cluster can
// be upgraded node by node: 1 as a rule, 2 if it names hosts or racks, and 3 if it runs in Docker. A master
// that meets a newer version fails, and says so.
package master

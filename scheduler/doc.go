// Package scheduler is the resource manager: the daemon that takes applications, and shares the
// nodes among them.
//
// # The parts
//
// This package has our own routes, the rules of access and the start of the daemon. The rest is under internal:
//
//	manager   applications, attempts and nodes, with no HTTP
//	core      places containers, with no I/O and no clock
//	simulate  runs core on a virtual clock
//	queues    reads the schedulers' files
//	hostfiles reads the include and exclude files, and finds each host's rack
//	yarnrest  answers YARN's routes
//	yarnjson  reads YARN's form of a submission
//	group     keeps the records of several resource managers, and says which of them leads
//	renewer   keeps applications' HDFS tokens alive
//	webui     the web page
//
// Package api has the wire types and the client, and package master is the built-in master.
//
// Two types differ in how long they live. services lasts as long as the process: keys, metrics and the client
// of HDFS. A server puts one manager on HTTP. A single resource manager makes one server. A member of a group
// makes a new one for each term that it leads, and its front answers as a standby in between.
//
// # Words
//
//   - An ask is a master's request for containers of one size at one place, which YARN calls a ResourceRequest.
//   - A checkpoint is what a master stores with the resource manager for its next attempt.
//   - News is the changes that the other side of a heartbeat or of an allocate call has not yet heard of.
//   - An inventory is what a node's cache has, in the form in which the resource manager hears of it.
//   - An earmark is room that core keeps on a node for one container. It is either YARN's reservation, or a
//     promise of the room that a preemption will free.
//   - The epoch counts the restarts and failovers that the state has seen. A container's token is good for one
//     epoch.
//   - A group's resource managers are its members. A term is one member's unbroken time as the leader, and the
//     term's lease is the time for which no other can be chosen. That has nothing to do with a mount's leases.
//   - An incarnation is a member with one state dir. After the loss of that dir, the member is another
//     incarnation.
package scheduler

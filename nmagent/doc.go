// Package nmagent is the node agent. It runs one node's containers for a resource manager, and reaches the
// node's cache through the mount's control socket. It is a part of the yarnfs binary, and no public API: that
// is scheduler/api.
//
// # The parts
//
// This package only wires the packages under internal together. Start with containers and uplink.
//
//	containers     the records of containers and applications, and the life of each
//	uplink         the heartbeats to the resource manager, and the commands that come back
//	routes         the agent's HTTP routes
//	mountlink      the calls to the mount, and the start of a private one
//	sandbox        a container's user, folders and environment
//	executor       the interface for running a command
//	process        its implementation, with the supervisor and cgroups
//	docker         whether a container runs in an image, and on what terms
//	docker/engine  the supervisor of such a container, which speaks to the engine
//	warmup         the lease of `yarnfs cache warm`, with its user's rights
//	health         what keeps the node from taking containers
//	logs           the applications' logs
//
// A new way to run containers would be a further supervisor, as docker/engine is. The folder hadoop is no part
// of the agent: it has the Java plug-in for stock NodeManagers.
//
// # Words
//
//   - A container's phase is how far it has come on this node: admitted, launched or ended. One that is stopped
//     before its start arrives is barred.
//   - A supervisor is the process that starts one container, outlives the agent, and records the exit code.
//   - News is the changes that the resource manager has not yet heard of.
//   - The inventory is what the node's cache has, in the form in which the resource manager hears of it.
//   - A stray is a command that runs on the node, and that the store does not know.
package nmagent

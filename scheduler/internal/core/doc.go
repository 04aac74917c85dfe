// Package core decides which application gets which room. It has no I/O, no clock and no lock: the same calls
// give the same answers, and the caller makes one at a time.
//
// The caller tells a Scheduler of nodes, applications and asks, and then calls Schedule. That returns a Plan:
// the containers that are granted, those that are to be preempted, and when to call again.
//
// # One grant
//
// Queues form a tree. A leaf has users, and a user has applications. Each level keeps books, which sum up what
// is used and asked for below it. Schedule repeats these steps while any node has room:
//
//  1. It descends from the root to the application whose turn it is (loop.go). Each level keeps those who wait
//     below it sorted by rank (order.go).
//  2. It asks whether a limit forbids the container.
//  3. It chooses a node (place.go): by the hosts and racks that were asked for, or else by the nodes' caches
//     (affinity.go), or else the emptiest (index.go).
//  4. If no node has room, it may earmark one, so that smaller containers do not starve this one (earmarks.go).
//
// Ranks, limits and preemption are all that differs between YARN's three schedulers. They are behind the
// interface in policy.go, which fifo.go, fair.go and capacity.go implement.
//
// # Waiting
//
// A turn's cost must not grow with the number of applications that cannot be served. So one that gets nothing
// notes what it waits for, and has no further turn until that may have changed (turns.go):
//
//   - A shape is a kind of container, chiefly its size. Each has one bit in a set, so a search can pass over a
//     whole subtree whose applications all wait for shapes that cannot be had.
//   - A queue or user whose limit has refused a shape is barred for it, until it is reopened.
//   - An application that waits for certain hosts watches them, and one that waits for a time sleeps.
//
// A change that forgets to wake or reopen leaves an application waiting beside free room.
//
// # Preemption
//
// A policy never just frees room. It picks victims on one node for one container, and that container gets a
// promise of their room (preempt.go). A victim is warned first, and is killed after a grace period. From the
// warning on, its room counts as doomed. It is spared if the promise can be kept without it.
package core

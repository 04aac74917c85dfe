// Package group keeps the resource manager's records on several machines, through hashicorp/raft, and says
// which of them may act on the records.
//
// A Member is one resource manager's part in the group. While it leads it has a Term, which is the store of
// one manager.Manager. The term ends at the first doubt, and the next leader's manager then recovers from
// the records as after a restart. Three rules make that safe:
//
//   - Each write carries its term's number, and the records ignore one of an earlier term. So a late write
//     cannot land among those of another manager, not even on the same member.
//   - A term lasts only while most members have heard from it so lately that they cannot have chosen another
//     leader. That is its lease. A leader that is cut off, or wakes from a pause, thus answers nothing more.
//   - A member that has lost its disk has forgotten what it voted for and acknowledged. So each new state dir
//     gets a new incarnation, which raft takes for a new server. It counts only once the leader has added it.
//
// The records lie in memory. On disk are raft's log, in bbolt, and a snapshot. Every member's history begins
// with a snapshot, so that a single manager's records can be the group's first state.
//
// # On disk, version 1
//
// A member's folder is group/ in its state dir. It has raft's log.db, which also holds the incarnation, and
// snapshots/. An entry of the log is the JSON of type entry, which lists changes by bucket and name. A snapshot
// is a line of JSON of type header, and then a line for each record. The records are those of package manager.
// Each entry and each snapshot has the format's version, and a member that meets another version stops.
package group

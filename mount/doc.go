// Package mount serves a cache as a FUSE mount that outlives its server's crashes and upgrades. It is a part of
// the yarnfs binary, and no public API: that is mount/control. docs/glossary.md has the words that users know,
// and the last section here has the code's own.
//
// # Two processes
//
// A FUSE mount dies when the last descriptor of /dev/fuse for it is closed, and every job that reads it
// then fails. So the process that holds the descriptor does as little as it can. That is the keeper. It
// mounts, listens on the control socket, and starts a second process, the server, which inherits both and
// does all the work. When the server ends, the keeper starts another. Meanwhile the kernel queues its
// requests and clients queue on the socket, so they see only a pause.
//
// The keeper also holds the server's binary and configuration, so a restart needs no file that may have
// changed. SIGHUP has it read both anew. That replaces the server and never the keeper, so a keeper may be
// many releases older than its server. All that the two agree on is in package handoff.
//
// The packages in mount/internal are these:
//
//	keeper    mounts or adopts, and starts, watches and replaces servers
//	loop      reads the kernel's requests, and answers them from package fs
//	controld  the control socket's routes, the end of bound leases, jobs' logs and metrics
//	layer     the overlays in which jobs write, and the bytecode that they leave
//	preload   fills the kernel's caches ahead of a job, through a helper process
//	handoff   descriptors, roles, exit codes and shared memory
//	kernel    mounting and unmounting
//
// Package launch starts a mount on behalf of `yarnfs run` or the node agent. The cache comes in through
// the interface Cache, so none of these packages links it.
//
// # When the keeper dies
//
// The server holds the same descriptors, so it serves on. Alone, its next crash would end the mount, and
// nobody starts the keeper of a private mount again. So it starts a keeper itself, the stand-in, and a
// server that has to end before then becomes one, by exec. Thus every mount is ended by a keeper, in one
// function, cleanUp. A keeper that replaces its server first starts a spare, a stand-in that waits for the
// keeper's death, so that it is not the only holder in between.
//
// The next `yarnfs mount` gets the descriptors from the stand-in, or from systemd, which holds them too. It
// kills the stand-in, and reloads, so that its own binary, configuration and log take effect. Such keepers
// are not their server's parent. So the processes find each other by locks on the shared memory's file,
// the roles, and the server leaves its spec and the way it ended in that memory.
//
// # When a disk hangs
//
// No signal ends a system call on a disk that hangs. So a server that ends meanwhile is stuck: it runs no more
// code, but cannot be reaped, and keeps its descriptors and locks until the disk answers. The keeper sees that
// in /proc and starts the next one, which ignores the locks of such a process. See internal/pidlock.
//
// # Why a request can be answered by another server
//
// The kernel hands out each request once. If the server read it and died, its job would wait for ever. So
// the server reads each request straight into a slot of memory that the keeper holds, and clears the slot
// after the reply. A new server answers the slots that it finds in use.
//
// That works because the server holds nothing that the kernel relies on. It refuses OPEN, so there are no
// file handles. It ignores FORGET, since a node id is computed from a resource's id and an entry's place in
// its tree, and needs no table. And as the mount is read-only, any request can be answered twice.
//
// A job cannot die while the server has its request. So when the kernel has interrupted a request, the server
// watches its caller, and answers EINTR if that is being killed. The fetch goes on, since it is shared.
//
// # What the kernel remembers
//
// Within a resource nothing ever changes, so the kernel may keep names, misses, attributes and pages for
// ever, and a warm job hardly reaches the server. This has two prices. A resource id can never be used
// again, or the kernel would show the old resource's pages. And when bytes turn out to be bad after they
// were served, refusing later reads is not enough: the kernel must be told to drop its pages.
//
// Without OPEN there is no RELEASE either, so the mount never learns which files are in use. Leases say
// that. A bound lease ends when /proc shows none of its processes any more.
//
// # Crashes that repeat
//
// After a panic, locks may be held and state half changed, so the server never recovers from one: it
// crashes, and the next server starts from the store. But the request that caused the crash comes again,
// from its slot or from its client, and would end every server in turn. So each request that has been in
// flight for two crashes is refused: the kernel's with EIO, and a client's with status 500. When both kinds
// reach that limit together, the client's is refused first, since an EIO would cost a running job. A reload,
// or a kill from outside, counts against no request.
//
// A server that hangs cannot say so. It leaves a pulse in the shared memory each second, and the keeper
// makes one whose pulse stops crash, which leaves its stacks in the log.
//
// # Deadlocks to avoid
//
// The server must never wait for its own mount, since it is the one who would have to answer. So it runs
// no job, has a helper process mount the layers that lie on it, and refuses a source that lies in a yarnfs
// mount. Dropping a file's pages waits for the reads of that file, in a way that not even SIGKILL ends. So
// a helper process does it, and no read waits for that.
//
// The keeper must never touch the mount while a server is expected to answer. Were it killed with a request
// in flight, that thread would keep /dev/fuse open and wait for ever.
//
// # Words
//
//   - The holdings are the descriptors that a mount consists of: /dev/fuse, the shared memory and the control
//     socket.
//   - To adopt a mount is to take over one that has lost its keeper, as the next `yarnfs mount` does.
//   - The ward is the part of a server that sees to it that the mount has a keeper.
//   - A generation is a server's binary and configuration. A reload replaces it.
//   - A standing mount is one that `yarnfs mount` runs until it is stopped, as opposed to a private mount.
//   - A layer's members are the resources that it serves. To cover a resource is to put a layer on it.
//   - A scope is the folder that holds the resources of one visibility, user and application, such as
//     usercache/<user>/filecache.
//   - Bytecode is the new files in a resource's __pycache__ folders, which are kept for the same user's next
//     layers.
package mount

// Package cache holds a node's resources. It leases them, fetches their bytes when they are first read, keeps
// them on the local disks, and evicts them. It is a part of the yarnfs binary, and no public API: that is
// cache/resource and mount/control. docs/glossary.md has the words that users know, and the last section here
// has the code's own.
//
// # The parts
//
// Cache only wires the packages under internal together. Each of them owns its state and its locks, and
// uses only those that come after it in this list:
//
//	item       one version of a resource, through all of its copies
//	runahead   does the work for a starting job before it asks, on idle cores
//	predict    tells from a module or a library which others a job will load
//	pack       an item's start pack: its download, its file, and the recording of a new one
//	localcopy  one copy of an item on one disk: fetching, sealing, checking and repairing it
//	sourcecopy an archive's own bytes, as one file beside a copy
//	readahead  guesses which chunks a reader will want next
//	chunks     which chunks of a copy are present, and which are being fetched
//	origin     an item's way to its source: whose rights, how fast, and whether it has stalled
//	queue      the one queue in which all fetches wait for memory
//	cpu        whether a core is free for work that no job waits for
//	indexes    the memory of layouts: which are kept, and whose turn it is to build or load one
//	store      keeps the catalog and the copies' progress in bbolt
//	volume     the local dirs: their health and gates, their promised room and their trash
//	disk       the files of a copy
//	catalog    which items there are, which leases and applications want them, and which are evicted next
//	bounded    a table that forgets, to stay within its memory
//	record     what is stored, in its released form
//
// # A lease
//
// A request begins a catalog.Change, which lets one request at a time work on a lease. For each resource
// the source is checked with the asker's rights, which gives its version. The change then holds the item
// for that version, and makes one if there is none. A new item is prepared in a goroutine of its own, so
// that twenty jobs that ask at once share one build, and none of them can end it for the others by giving
// up. Preparing means getting the index and reserving room on a disk. No content is fetched yet, except
// that a tar.gz without an index has to be read whole to get one.
//
// When every resource is ready, the mount is asked to cover those that the job may write. Then the change
// is committed, and only then do the lease's terms change. If anything fails, the change is aborted, which lets
// go of the items that it took.
//
// The catalog does no I/O. When a change of it calls for some, such as discarding an evicted item or
// starting a fill, it hands Effects to Cache.apply after it has let go of its lock.
//
// # A read
//
// The index says which chunks hold a range of a file. If they are present, the read is one pread, which is
// checked. If not, it is served from the start pack where that has the range. Otherwise the reader claims the
// chunks that nobody has claimed, starts a fetch for them, and waits for all the claims that it needs. A fetch
// takes what it can from the source copy, which the fill downloads before it unpacks anything. It runs
// for as long as the item lives, and not just its reader, because others may be waiting for it too.
//
// For a job that is starting, or that reads file after file, a fetch may put short chunks into memory instead,
// and their files are made later.
//
// Read-ahead and the fill use the same fetch at a lower priority. They claim chunks only when the queue has
// let them in. Suppose that they claimed first: a job that then read one of those chunks would wait behind
// every fill on the node.
//
// # No wrong byte
//
// A chunk becomes present only when it is known to be of the item's version. Either its checksum in the
// index has matched, or it has none and the source was seen unchanged after the read.
//
// A large stored zip member has one CRC for many chunks. It is checked by the read that would give a job
// the last of them, so no job finishes reading a bad member. A member that fails its checksum costs only
// itself: the item is Failed, and its other files are served and filled as before.
//
// When a disk fails or a file is damaged, the item mends its copy or builds another, and the read is tried
// again. The new copy may take the old one's path. So the old one is marked Discarded first, and a read of
// its files counts only if it is still not Discarded afterwards. If no disk will take what the read needs,
// that is inflated into memory and served from there.
//
// # Reuse
//
// A copy takes bytes from donors, which are the copies of other items that it may reuse:
//
//   - If the donor is an orphan with the same tree, the new item takes its files over by renaming them.
//   - From any other twin it takes the index, and hard links to the source copy and the windows. Where it
//     cannot link, it copies the twin's chunks as they are needed.
//   - From any other zip it copies the members that match.
//
// No file of a tree is ever shared. A second link would change the file's ctime, and would tie two items to one
// time and one owner. Every byte from a donor is checked, and after any failure the rest comes from the source.
// So nothing holds a donor, and it may be evicted at any time.
//
// # Crashes
//
// Apart from a repair, nothing is synced on the path of a read or a lease. Progress is stored after the
// writes that it describes, so it holds after a crash of the server. It is dropped after a restart of the
// machine. The disks decide what exists: if the store is lost, the manifest beside each copy brings its item
// back. The leases are lost with the store, so for a grace period nothing is evicted, and jobs renew them.
//
// # Locks
//
// The locks of catalog, queue, indexes and chunks, and those over a volume's account and the table of open files,
// guard only memory. Nothing that blocks is called under them, and the kernel's requests find an item
// without any. The locks that are held across I/O each belong to one item, one copy or one disk, and that I/O
// passes the disk's gate, so a disk that hangs frees them within seconds. The journal has one writer, for which
// a lease waits, and which then moves to another disk. Start packs are made one at a time, which no read waits for.
//
// Where two are held, the order is: a lease's turn, an item's mending lock, a volume's freeing or checking
// lock, its granting lock, an item's own, a copy's, and then one of those that guard only memory.
//
// # Words
//
// internal/archive explains the words for the parts of an archive, such as chunk, piece, span and window.
//
// Of leases:
//
//   - The lessee is a lease's Hadoop user, with whose rights the source is read.
//   - The reader is the Unix user who may read a lease's private resources.
//   - A lease's terms are what it asks for beside its resources, such as its fill mode, tokens and log
//     directories.
//   - A job is one user's application, or a lease that names none.
//   - A renewal is a request that names a lease's resources by id, in case the store has been lost. The grace
//     is the time after such a loss in which nothing is evicted, so that jobs can renew.
//
// Of items:
//
//   - An item is one version of a resource, and has the id that jobs see. A copy is its content on one disk.
//   - A copy's files are its folder. Its layout is its index, once that is loaded, and its manifest is the file
//     beside it that says what it is a copy of.
//   - A part is one file of a resource whose source is a directory.
//   - A sidecar is an index or a start pack, as it lies beside its archive at the source.
//   - To retire an item is to give it to no further lease. To evict it is to take it out of the cache.
//   - To abandon a copy is to give it up and leave its folder. To discard it also moves the folder to the
//     trash.
//   - A copy lies aside if it is built under another name, because jobs are linked to the tree that it
//     replaces.
//   - A stray is a folder on a disk that is no item's copy.
//
// Of fetching:
//
//   - A chunk is present once it is on disk and known to be of the item's version.
//   - A batch is neighbouring chunks that are fetched as one range. It claims them, so that others wait for it.
//   - The source copy is an archive's own bytes, as one file beside a copy.
//   - The fill fetches all that jobs have not read. It first secures the item, and then unpacks it.
//   - A chunk is inflated while it is served from memory, before its files are made. Bytes are unstored if they
//     are served from memory because no disk will take them.
//   - To preload is to put what a job is expected to read into the kernel's caches.
//   - To seal a copy that has every chunk is to make it the final tree. Its item is then complete. A sealed
//     copy is durable once it has been synced, and is then trusted after a reboot.
//
// Of reuse:
//
//   - A donor is the copy of another item that a copy takes bytes from. With its layout loaded it is a lender.
//   - A twin is a donor whose source has the same length and checksum.
//   - An orphan is a donor that no job or application uses, and whose source has gone.
//   - A family is items that have mostly the same content.
//
// Of disks:
//
//   - A volume is a local dir, with its health and the room that is promised on it. Its disk is that directory
//     while it is open.
//   - Room is the blocks and inodes that files take. A reservation is the room that a volume has promised to
//     one copy, and the ballast is the file that takes up the promised room.
//   - A disk is hung while it does not answer. A gate is what lets a caller leave such a disk.
//   - Bytes are corrupt if they fail their checksum at the source. They are damaged if they are missing from a
//     local disk, or differ there from what was fetched. A repair fetches them again.
//   - A complete tree's stamp is the time after which all of it was found right. A survey looks for a later
//     ctime, and an inspection compares the whole tree with its index.
//   - The scrub slowly reads complete copies back to find rot, which changes no ctime.
//   - The store is the bbolt file, and the journal writes each change to it.
package cache

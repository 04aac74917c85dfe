// Package store keeps the cache's records in bbolt.
//
// The server's memory is the truth while it runs: the file is read once, written anew, and then
// only updated. So a damaged free list is never trusted, and the file shrinks at each start.
// Updates are not synced, because a lease must not wait for the disk. That is safe against a crash
// of the process; a file that was open when the machine went down is treated as damaged.
//
// # The file, version 1
//
// state.db lies in the first local dir that works. Its bucket "meta" has the one record "header", whose JSON
// has the version. A server refuses to start on a newer one. The bucket "records" has the JSON of package
// record's types, under these keys:
//
//	resource/<id>              record.Item, with the chunks that are present
//	lease/<id>                 record.Lease, with its tokens
//	app/<user>/<reader>/<app>  record.StoredApplication, with its tokens
//	node                       record.Node
//
// Every value ends with the little-endian IEEE CRC-32 of its key and its JSON. While the file may have unsynced
// writes, state.open beside it holds the boot id. A damaged store is kept as state.db.damaged.
package store

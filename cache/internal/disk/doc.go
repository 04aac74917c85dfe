// Package disk keeps copies of resources in a local dir, in YARN's layout under <local-dir>/yarnfs.
//
// # A local dir, version 1
//
//	<local-dir>/yarnfs/
//	  VERSION                                         the layout's version
//	  last-id                                         the highest id given out, so that none is used again
//	  state.db                                        the store, on one of the disks; see package store
//	  promised                                        the ballast, which takes up the promised room
//	  filecache/<id>/<name>                           PUBLIC
//	  usercache/<user>/filecache/<id>/<name>          PRIVATE
//	  usercache/<user>/appcache/<app>/filecache/<id>/<name>
//	                                                  APPLICATION
//	  layers/<name>/                                  left to mount/internal/layer
//	  trash/<time>-<id>                               waiting to be deleted
//	  run/                                            the private mount of `yarnfs run`, and its log
//
// The version is also the field "format" of each manifest. A mount refuses to start on a newer VERSION.
//
// Fetched bytes go straight into the final files below <name>, which start out sparse. So sealing a copy adds
// only the entries without content, and the times, modes and owner. A copy that lies aside has its tree in
// <id>/.aside, and what is left of the tree that it has replaced is <id>/.former-<time>.
//
// # The files beside a copy
//
// Beside each folder <id> lie files for the server alone, which type Meta names. Their integers are
// little-endian.
//
//   - <id>.json is the manifest, a record.Manifest. It has the resource's identity, the source's version and
//     checksum, and the damage that is known. A lost store is rebuilt from the manifests.
//   - <id>.index is an archive's index without its windows, in the format of internal/archive. For a source
//     directory it is the listing. A plain file has none.
//   - <id>.windows is the whole index of a tar.gz that was secured, or that this node has indexed. It may be a
//     hard link to a twin's, whose windows are the same.
//   - <id>.source is the source copy. It has the archive's bytes, then a CRC-32C for each 32 KiB of them, and
//     then 8 bytes that say how many have arrived. It is deleted once the tree is durable.
//   - <id>.sums has the checksums of the chunks for which the index has none, in 4 bytes at each chunk's place.
//   - <id>.pack is the start pack. It has the pack's prefix and table, then a byte for each frame that is 1
//     once the frame has arrived, and from the next multiple of 4 KiB on the unpacked content. It is deleted
//     once the copy is complete.
//   - <id>.complete holds the boot id once the tree is whole, and the word "durable" after a sync. Its
//     modification time is the tree's stamp.
//
// A file that is replaced whole is first written under its name with ".tmp" added.
package disk

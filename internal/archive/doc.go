// Package archive indexes zip, tar and tar.gz archives and plain files, and extracts any part of them through
// ranged reads.
//
// An index holds an archive's tree, and says which bytes of the archive give which bytes of each file. A zip's
// index comes from its central directory. That of a tar or tar.gz takes a pass over the archive, so it is worth
// keeping in a file and publishing.
//
// # Words
//
//   - A member is a file within an archive.
//   - A pass is the reading of a whole tar or tar.gz to make its index.
//   - The stream is the source once decompressed: the tar itself, or the contents of the zip's members or of
//     the plain files end to end.
//   - An extent places a run of one file's bytes in the stream. A sparse file has one for each run of data.
//   - A chunk is the unit of fetching. Chunks tile the stream, and each can be produced from one range of the
//     source.
//   - A piece is the part of one extent that lies within one chunk.
//   - A span is a chunk of a tar.gz.
//   - A window is the 32 KiB of output before a span, which inflating that span needs.
//   - A split member is a stored zip member that has many chunks and one CRC.
//   - A census counts a very large archive or index against the limits, before its tree is built.
//
// # Chunks
//
// Every format is reduced to chunks, and each kind of chunk is checked in its own way:
//
//	Source                        Chunk                       Checked by
//	tar.gz                        a span of at least 256 KiB  its sum in the index
//	zip member                    the member                  its CRC
//	stored zip member over 2 MiB  1 MiB                       its CRC, once all of its chunks are fetched
//	tar or plain file             1 MiB                       nothing, since these have no checksum of content
//
// A chunk's sum is the wrapping 32-bit sum of the CRC-32 of each of its pieces. So it can be computed again
// from the unpacked files.
//
// A span starts at a gzip header or at a deflate block. One that starts within a gzip member needs a window, in
// which the bytes that no later match refers to are set to zero. A window is read on demand, at the same time
// as its span, and a run of spans needs only the first one's. Without its windows the archive can still be read
// from its start.
//
// The length of a span is the writer's choice, and no part of the format. Shorter spans fetch fewer bytes that
// nobody reads, but they take more requests, a larger index and a slower pass. Each halving nearly doubles the
// index, since every span has a window. Below 256 KiB it saves a starting Python job few bytes for that price.
//
// # The index file, versions 1 and 2
//
// The file has the windows, then the table, and then a footer. Each window is one zstd frame, and they are in
// the order of their chunks. The table is one zstd frame with a look-back of at most 1 MiB. A lease loads only
// the table. A node's own copy of the index leaves out the windows, and keeps the same footer.
//
// Integers of a fixed size are little-endian, and CRCs are IEEE. The footer has 32 bytes:
//
//	Offset  Size  Field
//	0       8     the length of the windows
//	8       8     the length of the compressed table
//	16      4     the CRC of the compressed table and the two lengths
//	20      4     the format's version
//	24      8     "yarnfsix"
//
// The version is 2 if a chunk has a framing from 5 to 8, or if devices or FIFOs were left out. Otherwise it is
// 1, so that older releases can read the index.
//
// In the table, a number is an unsigned varint, a delta is a zigzag varint, a string is a length and that many
// bytes, and a CRC or a sum is 4 bytes. The table has these sections, in this order:
//
//   - The header has the source's version (a string), its size, and its format: 1 for zip, 2 for tar and 3 for
//     tar.gz.
//   - The entries begin with their count and the total length of all names and link targets. They are described
//     below.
//   - The extents begin with their count. Each has its entry, as a delta from the previous extent's, and its
//     gap in the stream from the end of the previous extent. An extent of a sparse file also has its offset in
//     the file and its length.
//   - The chunks begin with their count. Each has its framing, its length in the stream, its source offset as a
//     delta from the previous chunk's end in the source, its length in the source, and then what its framing
//     adds.
//   - The split members begin with their count. Each has its entry and its CRC.
//   - The last number says how many devices and FIFOs were left out. It is absent if there were none.
//
// The entries are in breadth-first order, with each directory's children sorted bytewise. So the counts of
// children give the whole shape of the tree. Entry 0 is the top. An entry has a name, a tag and a value. All
// but hard links then have a modification time: the seconds, as a delta from the previous time, and the
// nanoseconds.
//
//	Tag  Entry          Value
//	0    file           its size
//	1    directory      the number of its children
//	2    symbolic link  its target, as a string
//	3    sparse file    its size, holes included
//	4    hard link      the first entry of the same file
//
// A chunk's framing says what lies at its source offset:
//
//	Framing  At the source offset                        What it adds to the chunk
//	0        the stream's own bytes                      nothing
//	1        the local header of a stored zip member     the sum
//	2        the local header of a deflated zip member   the sum
//	3        a gzip header                               the sum
//	4        a deflate block                             the sum, the block's first bit (0 to 7), and the
//	                                                     window's compressed length and CRC
//	5        the local header of a bzip2 zip member      the sum
//	6        the local header of a Deflate64 zip member  the sum
//	7        the local header of a shrunk zip member     the sum
//	8        the local header of an imploded zip member  the sum
//
// The flags in an imploded member's local header give the size of its window and the number of its trees.
//
// A reader validates the whole table before it uses any of it. An index is stale if it is for another version
// or size of the source, or has an unknown format version.
//
// # Limits
//
// These apply both to an archive that is being indexed and to an index that is being read:
//
//   - yarnfs.limit.entries bounds the entries, with implied directories and replaced members. It can be at most
//     67,108,864.
//   - yarnfs.limit.unpacked-bytes bounds the unpacked size, with holes and replaced members.
//   - A name may have 255 bytes, a path or a link's target 4,095 bytes, and a path 256 levels.
//   - All names and link targets together may have 512 MiB, and the compressed table 256 MiB.
//   - The chunks, and likewise the extents, may number the limit on entries, plus one for each 256 KiB of the
//     limit on bytes, plus 65,536.
//   - A tar member's long name, its pax records and its sparse map may each have 1 MiB.
//
// A zip's central directory is counted before its tree is built. A tar has no directory, so its tree grows
// during the pass. When that tree passes 1,048,576 entries or 96 MiB, the pass waits for a census, which reads
// the whole tar a second time. An encoded index that claims more than 96 MiB also gets a census before it is
// loaded.
//
// # Odd archives
//
// An archive gives each file that Hadoop's FSDownload would give, or else it is refused in the lease, where the
// plug-in hands it back to YARN. hadoop_test.go compares the two.
//
// In a tar:
//
//   - Devices and FIFOs are left out with a warning. The plug-in hands such a tar back to YARN.
//   - The top, and the directories that are only implied, get the archive's own time.
//   - An end marker that is missing or only half there is accepted after a whole member. A plain tar then gets
//     a warning, since no checksum shows that it is whole.
//   - Data after a lone zero block is ignored in a tar.gz, with a warning. It is refused in a plain tar, where
//     that block may be a header that was wiped.
//   - The time in a pax global header is ignored, and a name or a size in one is refused.
//   - Solaris's extended headers, ".." in a name, and a .tgz that is not gzip are refused.
//   - A member below an earlier symbolic link follows that link within the tree, and is refused if the link
//     leads out.
//
// In a zip or jar:
//
//   - The methods store, deflate, Deflate64, bzip2, shrink and implode are read. Other methods, such as LZMA,
//     are refused, and so are encryption and archives that are split into several files.
//   - Bytes before the zip, and up to 4 MiB after it, are ignored.
//   - The names "/a", "./a" and "b/../a" all mean "a". A name that leads out of the archive is refused.
//   - If a name occurs twice, the member that lies later in the file wins.
//   - A zip's names are UTF-8, or come from the Unicode path field. Bytes that are not UTF-8 become "?", and in
//     a name without a slash, backslashes become slashes. A jar's names are kept as they are.
//   - A directory that is in the way of a file is left out with a warning.
//   - A symbolic link is kept if it leads to another entry. So is an absolute link in a directory named bin,
//     which is how a virtual environment names its interpreter. Any other link, and one to a directory that
//     holds it, becomes a file with the target as its text, as under YARN.
//   - Local headers that disagree with the central directory, members that it does not list, and zips that are
//     joined end to end are refused.
//
// YARN reads a zip's local headers, and this package reads its central directory. A lease compares the two in
// the last 128 KiB, and wherever the directory leaves an unusual amount of room between members. Elsewhere the
// directory's name counts, as with unzip, and a wrong size or method there fails the reads of that member.
package archive

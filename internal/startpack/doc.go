// Package startpack records what a job reads at its start, and stores those bytes in one file.
//
// A starting job reads a few hundred scattered ranges. From the archive, each costs a round trip and the
// inflating of its whole span or zip member. A start pack holds just those bytes, in the order of their first
// use, so a cold node gets them in one sequential read.
//
// A pack's bytes are checked against its own checksums, and not against the archive's. So whoever publishes one
// must first check them against the index, and a node trusts a pack by the rules of package sidecar.
//
// # The file, version 1
//
// The file has a prefix, then the table, and then the frames. Integers of a fixed size are little-endian, and
// CRCs are IEEE. The prefix has 20 bytes:
//
//	Offset  Size  Field
//	0       8     "yarnfspk"
//	8       4     the format's version
//	12      4     the length of the compressed table
//	16      4     the CRC of the compressed table
//
// The table is one zstd frame, which may have 8 MiB both compressed and decompressed. In it, a number is an
// unsigned varint, and a string is a length and that many bytes. It has these sections, in this order:
//
//   - The header has the archive's version (a string), and then 1 if a node made the pack by itself, or 0 if a
//     person recorded it.
//   - The files begin with their count. Each has its path and its size.
//   - The ranges begin with their count, which is at most 65,536. Each has its file's place in the list of
//     files, its offset and its length.
//   - The frames have no count, since that follows from the length of the content. Each has its compressed
//     length, and the CRC of its content in 4 bytes.
//
// The content is the ranges end to end, and may have 4 GiB. Each MiB of it, and then the rest, is compressed as
// one zstd frame. So a read need only wait for its own frame.
//
// A node ignores a pack of a newer version, and does not replace it.
package startpack

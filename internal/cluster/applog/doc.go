// Package applog keeps applications' logs after they end: where they lie, their format and their
// retention. Its Reader gives them wherever they are at the moment.
//
// # Where they lie
//
// At an application's end, each of its nodes writes one file with the user's rights, and then deletes its own
// logs:
//
//	<remote-app-log-dir>/<user>/bucket-<suffix>-yarnfs/<sequence mod 10000>/<application>/<host>_<port>
//
// YARN's tools look in bucket-<suffix>-tfile and -ifile. So both can share a root, and neither reads or removes
// the other's logs. The file is written under a temporary name and then renamed.
//
// As in YARN, the root has mode 1777 and the daemons' group, the folders below it have mode 0770, and the file
// 0640. That group lets the resource manager read logs and remove old ones. On a local disk the modes are 0700
// and 0600. The file also gets 0600 below a folder that has another group, or that belongs neither to its user
// nor to the root's owner.
//
// # The file, version 1
//
// The file has three parts:
//
//   - The logs come first, as one gzip member for each log that is not empty.
//   - The table of contents is one gzip member, with a line of JSON for each log. A line has container,
//     request_id, master, name and size, and the offset and length of the log's member. If the node knew how
//     the container ended, it also has exit_code and perhaps reason. The lines may have 256 MiB in all.
//   - The trailer has the table's offset in 8 bytes and the format's version in 4, both big-endian, and then
//     "YARNFSLG".
//
// So one log takes three ranges to read, and zcat prints the whole file before it warns of the trailer. A newer
// version is refused. Release bb5cd59 wrote neither exit_code nor reason, and passes over them, so they needed
// no new version.
package applog

// Package hdfs is the client of HDFS. It talks to NameNodes and Routers, with pooled connections, retries and failover,
// and reads through the packages block and datanode. Changes and writes are made by colinmarc/hdfs, which a session
// drives through sockets of ours, so that it gets the same logins and retries.
//
// Backend.Open gives an hdfsFS, which is one cluster as one caller sees it. A read then passes through:
//
//   - version.go, which finds the file's version, also after a rename
//   - locate.go, which gets its blocks from the NameNode, and its key from the KMS (keys.go, zone.go)
//   - read.go, which streams block after block, and locates the file again when a block's DataNodes have all failed
//
// Every call to a NameNode goes through namenode.go, and logs in by credentials.go. Writes are in write.go, session.go
// and pipeline.go, delegation tokens in delegate.go and renewer.go, and a lease's check of the DataNodes in proof.go.
//
// # The parts
//
//	ipc       a connection to a NameNode
//	sasl      the login with a token, which NameNodes and DataNodes share
//	datanode  checked ranges of one replica, over reused connections
//	block     which DataNodes to ask for a block, with hedges and rebuilds
//	erasure   the arithmetic of erasure coding
//	kerberos  this process's own login
//	kms       the keys of encryption zones
//	idle      connections between their uses
//
// # Words
//
//   - A caller is one identity on one cluster.
//   - A hedge is a second read of a slow block, from another replica or from parity.
//   - A route is all that can make the way to a block differ: the cluster, the login, the encryption zone, the
//     erasure coding policy and the types of storage.
//   - A proof is a byte that has lately come by a route. A probe reads one for a lease.
//
// A lease needs a proof, so that no job starts on a file that it cannot read. One proof serves all files of its
// route, so hundreds of jars cost one read. The price is that it says nothing of other DataNodes: a file whose
// replicas are all on DataNodes that have just died passes, until the NameNode notices.
package hdfs

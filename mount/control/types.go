// Package control is the client of a yarnfs mount, which speaks HTTP/JSON on a Unix socket.
//
// A program takes a lease on the resources that it needs, with [Client.Lease]. The answer has a path for
// each, which can be read at once: the mount fetches the bytes as they are read. The resources stay on the
// node until [Client.Release]. The mount cannot tell which files are open, so release a lease only when
// nothing reads its resources any more.
//
// A refusal by the mount is an [*Error], and a socket on which no mount listens gives [ErrUnreachable].
// docs/control-api.md describes the same routes for other languages.
package control

import (
	"fmt"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
)

// Prefix starts the path of every route but /metrics and /healthz.
const Prefix = "/yarnfs/v1"

// LeaseEnv is the environment variable that names the lease a process runs under. A lease that
// is bound to its caller lasts while any such process does.
const LeaseEnv = "YARNFS_LEASE"

// SchemesHeader is in each answer to /healthz. It has Stats.Schemes, between commas.
const SchemesHeader = "Yarnfs-Schemes"

// MaxTokenBytes bounds LeaseRequest.Tokens.
const MaxTokenBytes = tokenfile.MaxBytes

// LeaseRequest takes a lease, or adds to one. A resource with a timestamp that the lease holds
// already is answered as before, without a look at its source.
//
// EndsApp, Fill, Tokens, Bound, WorkDir and LogDirs are the lease's terms. A request changes only
// those that it sets, and only if it succeeds.
type LeaseRequest struct {
	Resources []resource.Resource `json:"resources"`
	// User is the Hadoop user, whose rights and cache scope apply. The default is the caller's name.
	// Only root and service users may name another, or a Reader.
	User string `json:"user,omitempty"`
	// Reader is the Unix user, by name or uid, who will read the private resources, and with whose
	// rights local files are read. The default is User's account if there is one, or else the caller.
	Reader string `json:"reader,omitempty"`
	App    string `json:"app,omitempty"`
	// EndsApp ends the application with its last lease, in place of a call to EndApplication.
	EndsApp bool `json:"ends_app,omitempty"`
	// Fill is background for a new lease that gives none.
	Fill resource.Fill `json:"fill,omitempty"`
	// Tokens is a Hadoop credentials file, as HADOOP_TOKEN_FILE_LOCATION names.
	Tokens []byte `json:"tokens,omitempty"`
	// Bound has the lease released once the calling process has ended, and with it every process
	// that has LeaseEnv set to the lease's id or works within WorkDir. Any other lease lasts until
	// it is released, or the machine restarts.
	Bound   bool   `json:"bound,omitempty"`
	WorkDir string `json:"work_dir,omitempty"`
	// Renew pins the resources of an earlier answer again, by id, in case the mount has lost its
	// store. Send it at least once a minute.
	Renew []uint64 `json:"renew,omitempty"`
	// RecordStart has the mount record what is read from each archive that is new to the node, for
	// Client.PublishPacks. It counts only in the request that takes the lease.
	RecordStart bool `json:"record_start,omitempty"`
	// BestEffort answers Resources one for one: one that cannot be served, or is a wildcard, gets a
	// Refusal and costs the others nothing.
	BestEffort bool `json:"best_effort,omitempty"`
	// Writable refuses a resource that the job could change under YARN, if it can get no writable layer.
	// Without it, such a resource is served read-only.
	Writable bool `json:"writable,omitempty"`
	// MountsLayers is for an ordinary user's mount, which cannot mount layers. It says that the caller will,
	// in a user namespace. It counts only in the request that takes the lease.
	MountsLayers bool `json:"mounts_layers,omitempty"`
	// LogDirs are the job's own log directories, which need not exist yet. Failed reads are explained
	// in the file yarnfs.log in the first that takes it, with the reader's rights.
	LogDirs []string `json:"log_dirs,omitempty"`
}

// Lease answers a LeaseRequest.
type Lease struct {
	ID string `json:"id"`
	// Resources is in the order of the request, with wildcards expanded.
	Resources []resource.Localized `json:"resources"`
	Warnings  []string             `json:"warnings,omitempty"`
	// Layers is what the caller must mount, under MountsLayers, before the paths lead anywhere.
	Layers []Layer `json:"layers,omitempty"`
}

// Layer is the folders of one overlayfs.
type Layer struct {
	Target string `json:"target"`
	// Lowers starts with the uppermost.
	Lowers []string `json:"lowers"`
	Upper  string   `json:"upper"`
	Work   string   `json:"work"`
}

// VerifyRequest is the optional body of a verification.
type VerifyRequest struct {
	// Tokens lets damage be mended on a secure cluster while no lease holds the resource.
	Tokens []byte `json:"tokens,omitempty"`
}

// Stats describes a mount.
type Stats struct {
	resource.Totals
	MountPoint string `json:"mount_point"`
	Version    string `json:"version"`
	ServerPID  int    `json:"server_pid"`
	KeeperPID  int    `json:"keeper_pid"`
	// Schemes are those of the URLs that the mount serves, such as "hdfs".
	Schemes []string `json:"schemes"`
	// Restarts counts the servers that were replaced because they crashed, hung or were killed.
	Restarts int `json:"restarts"`
	// Reloads counts the servers that were replaced on request: by SIGHUP, or when the mount was adopted.
	Reloads int `json:"reloads"`
	// ServerStarted is when this server began to answer.
	ServerStarted time.Time `json:"server_started,omitzero"`
	// StuckServers counts the earlier servers that have ended, but for a thread that waits for a disk.
	StuckServers int `json:"stuck_servers"`
	// Draining is set once the mount refuses new leases.
	Draining bool `json:"draining"`
	// Requests counts the kernel's requests to this server.
	Requests int64 `json:"fuse_requests"`
	// Layers counts the writable layers. LayerBytes is what jobs have written in them, with the bytecode
	// that is kept, as measured some seconds ago.
	Layers     int   `json:"layers"`
	LayerBytes int64 `json:"layer_bytes"`
}

// Cleaned says what a clean-up removed.
type Cleaned struct {
	Resources int   `json:"resources"`
	Bytes     int64 `json:"bytes"`
}

// Error is a refusal by the mount.
type Error struct {
	// Status is the HTTP status: 400 a wrong request, 403 not the caller's to ask, 404 unknown, 409 in
	// use, 413 and 429 past a limit, 422 a source that cannot be served, 500 a request under which the
	// server crashed twice, 501 no writable layer, 503 draining, 507 no room.
	Status  int    `json:"status"`
	Message string `json:"message"`
}

func (e *Error) Error() string {
	if e.Message == "" {
		return fmt.Sprintf("the mount answered with status %d", e.Status)
	}
	return e.Message
}

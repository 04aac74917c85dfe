package resource

import "time"

// Localized is a leased resource, with its link name, visibility and timestamp settled.
type Localized struct {
	Resource
	// ID is the cache's name for this copy. It is never used for another.
	ID uint64 `json:"id"`
	// Path is what the link must point at: in a writable layer, in the mount, or on disk.
	Path string `json:"path,omitempty"`
	// Target is the URL that the mount's own mount table has led to, where one applies.
	Target string `json:"target,omitempty"`
	// Refusal takes the place of ID and Path, only where the request asked for a best effort.
	Refusal *Refusal `json:"refusal,omitempty"`
}

// Refusal says why one resource of a request is not served.
type Refusal struct {
	// Status is the HTTP status that a request for it alone would have got.
	Status  int    `json:"status"`
	Message string `json:"message"`
}

// State says how much of a resource is on this node.
type State string

// The states of a cached resource.
const (
	// Preparing lasts until the resource's index is read or made.
	Preparing State = "preparing"
	Partial   State = "partial"
	Complete  State = "complete"
	// Failed means that a part of the archive proved corrupt after it was leased. Its other files are served.
	Failed State = "failed"
)

// Status describes a resource in the cache.
type Status struct {
	ID         uint64     `json:"id"`
	URL        string     `json:"url"`
	Timestamp  int64      `json:"timestamp"`
	Type       Type       `json:"type"`
	Visibility Visibility `json:"visibility"`
	User       string     `json:"user"`
	App        string     `json:"app"`
	State      State      `json:"state"`
	// Secured says that the source is no longer needed.
	Secured bool `json:"secured"`
	// Path is in the mount, and DiskPath in a local dir.
	Path     string `json:"path"`
	DiskPath string `json:"disk_path"`
	// Size counts the unpacked bytes, and ResidentBytes those of them that are on disk.
	Size          int64     `json:"size"`
	ResidentBytes int64     `json:"resident_bytes"`
	Leases        int       `json:"leases"`
	LastUsed      time.Time `json:"last_used"`
	// SourceSize is the source file's, and FetchedBytes what this server has read for the resource.
	SourceSize   int64 `json:"source_size"`
	FetchedBytes int64 `json:"fetched_bytes"`
	// BlockedReads counts the reads that are waiting for the source now.
	BlockedReads int    `json:"blocked_reads"`
	LastError    string `json:"last_error,omitempty"`
	// PackBytes is the start pack on disk, which goes once the resource is complete. PackReadBytes is
	// what this server has served from it, and PackProblem why it was ignored, wholly or in part.
	PackBytes     int64  `json:"pack_bytes"`
	PackReadBytes int64  `json:"pack_read_bytes"`
	PackProblem   string `json:"pack_problem,omitempty"`
}

// Pack describes a start pack that has been published.
type Pack struct {
	URL   string `json:"url"`
	Files int    `json:"files"`
	// Bytes counts what it holds, PackedBytes its own size, and LeftOutBytes the reads past its limit.
	Bytes        int64 `json:"bytes"`
	PackedBytes  int64 `json:"packed_bytes"`
	LeftOutBytes int64 `json:"left_out_bytes"`
}

// Totals describes a node's whole cache. Its counters start at 0 with each server.
type Totals struct {
	// SourceBytes counts the bytes taken from sources, indexes included.
	SourceBytes int64 `json:"source_bytes"`
	// ReusedBytes counts the bytes of sources that were not fetched, since another resource had them.
	ReusedBytes   int64 `json:"reused_bytes"`
	ResidentBytes int64 `json:"resident_bytes"`
	// ChargedBytes is what counts against TargetBytes: a leased resource with its full size.
	ChargedBytes  int64  `json:"charged_bytes"`
	TargetBytes   int64  `json:"target_bytes"`
	Resources     int    `json:"resources"`
	Leases        int    `json:"leases"`
	Hits          int64  `json:"hits"`
	Misses        int64  `json:"misses"`
	Evictions     int64  `json:"evictions"`
	BlockedReads  int64  `json:"blocked_reads"`
	FailedReads   int64  `json:"failed_reads"`
	NameNodeCalls int64  `json:"namenode_calls"`
	Disks         []Disk `json:"disks"`

	// SecuredResources counts those that no longer need their source, and UnsecuredLeased those that
	// do while a job holds them.
	SecuredResources int `json:"secured_resources"`
	UnsecuredLeased  int `json:"unsecured_leased_resources"`

	// Repairs counts the files and copies that were damaged or lost on a disk, and are fetched again.
	Repairs int64 `json:"repairs"`
	// ScrubbedBytes has been read back by the scrub. UnstoredBytes was served without being stored.
	ScrubbedBytes int64 `json:"scrubbed_bytes"`
	UnstoredBytes int64 `json:"unstored_bytes"`

	// IndexMemoryBytes is taken by the indexes that are loaded, and by the work on them.
	IndexMemoryBytes int64 `json:"index_memory_bytes"`

	PacksUsed      int64 `json:"packs_used"`
	PacksIgnored   int64 `json:"packs_ignored"`
	PacksPublished int64 `json:"packs_published"`
	PackReadBytes  int64 `json:"pack_read_bytes"`
}

// Disk describes one local dir.
type Disk struct {
	Dir string `json:"dir"`
	// State is "good", "full", "hung" or "failed", and Problem says why it is not good.
	State     string `json:"state"`
	Problem   string `json:"problem,omitempty"`
	FreeBytes int64  `json:"free_bytes"`
}

// Holding describes a lease.
type Holding struct {
	ID   string `json:"id"`
	User string `json:"user"`
	// Reader is the uid that may read the lease's private resources, and Caller the uid that took it.
	Reader uint32 `json:"reader"`
	Caller uint32 `json:"caller"`
	App    string `json:"app,omitempty"`
	// PID is the process whose end also ends the lease, if there is one.
	PID       int       `json:"pid,omitempty"`
	Created   time.Time `json:"created"`
	Resources []uint64  `json:"resources"`
	// Failures explains the reads of its resources that have ended in EIO.
	Failures []string `json:"failures,omitempty"`
}

// App describes one user's application, from its first lease on the node until its end.
type App struct {
	ID     string `json:"id"`
	User   string `json:"user"`
	Reader uint32 `json:"reader"`
	// Leases counts those that it holds now, and LastLease is the id of the last that was taken or renewed.
	Leases    int    `json:"leases"`
	LastLease string `json:"last_lease"`
}

// Explanation says where one path comes from.
type Explanation struct {
	Resource Status `json:"resource"`
	// Member is the path within the resource. Size and ResidentBytes cover all that lies below it.
	Member        string    `json:"member"`
	Size          int64     `json:"size"`
	ResidentBytes int64     `json:"resident_bytes"`
	Holders       []Holding `json:"holders"`
}

// MapCells is the length of a Map.
const MapCells = 256

// Map cuts a resource's content, in the source's order, into equal cells, and gives the percentage of
// each that is resident. It is 0 only for none and 100 only for all.
type Map []int

// Verification is the result of checking one resource's bytes on disk.
type Verification struct {
	ID           uint64 `json:"id"`
	URL          string `json:"url"`
	CheckedBytes int64  `json:"checked_bytes"`
	// Damaged names the files that may have held wrong bytes. Without Error they are right again.
	Damaged []string `json:"damaged,omitempty"`
	Error   string   `json:"error,omitempty"`
}

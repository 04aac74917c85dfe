package api

// Prefix starts the path of each of our own routes.
const Prefix = "/yarnfs/v1"

// Size is an amount of memory and CPU.
type Size struct {
	MemoryMB int64 `json:"memory"`
	VCores   int64 `json:"vCores"`
}

// Cluster describes the resource manager.
type Cluster struct {
	ID        int64  `json:"id"`
	StartedOn int64  `json:"started_on"`
	Version   string `json:"version"`
	// Scheduler is fifo, fair or capacity.
	Scheduler     string `json:"scheduler"`
	MinAllocation Size   `json:"min_allocation"`
	MaxAllocation Size   `json:"max_allocation"`
	// ReloadError says why the scheduler's file was refused at its last reading, if it was.
	ReloadError string `json:"reload_error,omitempty"`
	// User is who the caller is taken for.
	User string `json:"user"`
	// DefaultFS completes hdfs:///path for a client that has no configuration of its own.
	DefaultFS string `json:"default_fs,omitempty"`
	// StagingDir is the URL below which the caller's local files are uploaded.
	StagingDir string `json:"staging_dir"`
	// SharedCacheDir is the URL of the cache of public files, if there is one.
	SharedCacheDir string `json:"shared_cache_dir,omitempty"`
	// TokenRenewer is the renewer to name when getting HDFS tokens, on a secure cluster.
	TokenRenewer string `json:"token_renewer,omitempty"`
}

// NewApplication reserves an id.
type NewApplication struct {
	ID            AppID `json:"id"`
	MaxAllocation Size  `json:"max_allocation"`
}

// Submission starts an application. Sending it again under the same id changes nothing.
type Submission struct {
	Name     string   `json:"name,omitempty"`
	Type     string   `json:"type,omitempty"`
	Queue    string   `json:"queue,omitempty"`
	Priority int      `json:"priority,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	// Master is how to start the master, in a container of MasterSize.
	Master     Launch `json:"master"`
	MasterSize Size   `json:"master_size"`
	// MaxAttempts defaults to yarn.resourcemanager.am.max-attempts.
	MaxAttempts int `json:"max_attempts,omitempty"`
	// FailuresValidMS, if set, is how long a failed attempt counts against MaxAttempts.
	FailuresValidMS int64 `json:"failures_valid_ms,omitempty"`
	// KeepContainers lets the containers run on when the master fails, for the next to take over.
	KeepContainers bool `json:"keep_containers,omitempty"`
}

// AppState is where an application stands.
type AppState string

// YARN's application states. An application is stored before its submission is answered, so the
// first three are never seen.
const (
	AppNew       AppState = "NEW"
	AppNewSaving AppState = "NEW_SAVING"
	AppSubmitted AppState = "SUBMITTED"
	AppAccepted  AppState = "ACCEPTED"
	AppRunning   AppState = "RUNNING"
	AppFinished  AppState = "FINISHED"
	AppFailed    AppState = "FAILED"
	AppKilled    AppState = "KILLED"
)

// Ended reports whether the state is a last one.
func (s AppState) Ended() bool { return s == AppFinished || s == AppFailed || s == AppKilled }

// FinalStatus is how an application ended. For a FINISHED one it is its master's word.
type FinalStatus string

// YARN's final statuses.
const (
	Undefined FinalStatus = "UNDEFINED"
	Succeeded FinalStatus = "SUCCEEDED"
	Failed    FinalStatus = "FAILED"
	Killed    FinalStatus = "KILLED"
)

// App describes an application.
type App struct {
	ID       AppID    `json:"id"`
	User     string   `json:"user"`
	Name     string   `json:"name"`
	Type     string   `json:"type"`
	Queue    string   `json:"queue"`
	Priority int      `json:"priority"`
	Tags     []string `json:"tags,omitempty"`

	State       AppState    `json:"state"`
	FinalStatus FinalStatus `json:"final_status"`
	// Progress goes from 0 to 1.
	Progress    float64 `json:"progress"`
	Diagnostics string  `json:"diagnostics,omitempty"`
	// Waiting says why its master, or a container that it asks for, is not yet placed.
	Waiting     string `json:"waiting,omitempty"`
	TrackingURL string `json:"tracking_url,omitempty"`
	StartedAt   int64  `json:"started_at"`
	FinishedAt  int64  `json:"finished_at,omitempty"`

	Allocated         Size  `json:"allocated"`
	RunningContainers int   `json:"running_containers"`
	PendingContainers int   `json:"pending_containers"`
	MemorySeconds     int64 `json:"memory_seconds"`
	VCoreSeconds      int64 `json:"vcore_seconds"`
	// Preempted sums up the containers that were taken from it, its masters' too.
	Preempted Preempted `json:"preempted,omitzero"`

	Attempts []Attempt `json:"attempts"`
	// Nodes gives the URL of each node on which it has had a container, by id. Lists leave it out.
	Nodes map[string]string `json:"nodes,omitempty"`
	// LogDir is the URL of its aggregated logs. Without aggregation they stay on the Nodes.
	LogDir string `json:"log_dir,omitempty"`
	// Version changes with State, Attempts and Nodes. See Client.AwaitApp.
	Version int64 `json:"version"`
}

// Preempted counts what an application has lost to others.
type Preempted struct {
	Containers int  `json:"containers"`
	Masters    int  `json:"masters"`
	Size       Size `json:"size"`
}

// Attempt is one run of an application's master.
type Attempt struct {
	Number int `json:"number"`
	// State is YARN's: SCHEDULED, ALLOCATED, LAUNCHED, RUNNING, FINISHED, FAILED or KILLED.
	State       string      `json:"state"`
	Container   ContainerID `json:"container,omitempty"`
	Node        string      `json:"node,omitempty"`
	StartedAt   int64       `json:"started_at"`
	FinishedAt  int64       `json:"finished_at,omitempty"`
	ExitCode    int         `json:"exit_code"`
	Diagnostics string      `json:"diagnostics,omitempty"`
}

// AppFilter narrows a list of applications. An empty field takes all.
type AppFilter struct {
	States      []AppState
	User, Queue string
}

// NodeState is where a node stands.
type NodeState string

// YARN's node states. A node is NEW from a restart of the resource manager until it registers again.
const (
	NodeNew             NodeState = "NEW"
	NodeRunning         NodeState = "RUNNING"
	NodeUnhealthy       NodeState = "UNHEALTHY"
	NodeDecommissioning NodeState = "DECOMMISSIONING"
	NodeDecommissioned  NodeState = "DECOMMISSIONED"
	NodeLost            NodeState = "LOST"
	NodeShutdown        NodeState = "SHUTDOWN"
)

// Node describes a node.
type Node struct {
	// ID is host:port.
	ID            string    `json:"id"`
	Host          string    `json:"host"`
	Rack          string    `json:"rack"`
	URL           string    `json:"url"`
	State         NodeState `json:"state"`
	HealthReport  string    `json:"health_report,omitempty"`
	LastHeartbeat int64     `json:"last_heartbeat"`
	Version       string    `json:"version"`
	Total         Size      `json:"total"`
	Used          Size      `json:"used"`
	Containers    int       `json:"containers"`
}

// Decommission takes a node out of service, or with Undo lets it back in.
type Decommission struct {
	// GraceMS is how long its applications may go on using it. With 0 its containers end at once.
	GraceMS int64 `json:"grace_ms,omitempty"`
	Undo    bool  `json:"undo,omitempty"`
}

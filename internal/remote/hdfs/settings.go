package hdfs

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/kerberos"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
)

// settings holds the keys that apply to every cluster.
type settings struct {
	timeout        time.Duration // without progress, until ErrUnavailable
	stallTimeout   time.Duration // of silence, until a connection is dropped
	firstContact   time.Duration // for a lone NameNode that has never answered
	checkTimeout   time.Duration // for DataNodes and the KMS, where someone waits for a check
	connLifetime   time.Duration // a connection outlives its token's cancellation by at most this
	dataSocketIdle time.Duration
	hedgeAfter     time.Duration // of waiting, until a second replica is asked
	maxHedges      int64

	kerberos          bool
	keytab, principal string
	rpcProtection     sasl.Protection
	dataSASL          bool
	dataProtection    sasl.Protection
	dataNodeHostnames bool

	fallBackToSimple   bool
	principalPattern   *regexp.Regexp // nil if a NameNode must have exactly the configured principal
	keyProvider        string
	ignoreAnnouncedKMS bool
	kmsTimeout         time.Duration // for one host

	replication int   // 0 for the NameNode's default
	blockSize   int64 // likewise

	sharedReplication int // of the files that many nodes read
}

var protectionNames = []string{sasl.Authentication: "authentication", sasl.Integrity: "integrity", sasl.Privacy: "privacy"}

func readSettings(conf *hadoopconf.Config) (settings, error) {
	r := conf.LenientReader()
	s := settings{
		timeout: remote.Timeout(r),
		firstContact: time.Duration(r.ClampedInt("ipc.client.connect.max.retries", 10, 0, 1e6)) *
			r.ClampedDuration("ipc.client.connect.retry.interval", time.Second, time.Millisecond),
		connLifetime: 30 * time.Second,
		// Stop using an idle connection before the DataNode closes it.
		dataSocketIdle:    min(3*time.Second, r.ClampedDuration("dfs.datanode.socket.reuse.keepalive", 4*time.Second, time.Millisecond)*3/4),
		hedgeAfter:        r.ClampedDuration("dfs.client.hedged.read.threshold.millis", 500*time.Millisecond, time.Millisecond),
		maxHedges:         r.ClampedInt("dfs.client.hedged.read.threadpool.size", 4, 0, math.MaxInt32),
		keytab:            conf.Get("yarnfs.kerberos.keytab"),
		principal:         conf.Get("yarnfs.kerberos.principal"),
		dataNodeHostnames: r.Bool("dfs.client.use.datanode.hostname", false),
		replication:       int(r.ClampedInt("dfs.replication", 0, 0, math.MaxInt16)),
		sharedReplication: int(r.ClampedInt(remote.ReplicationKey, 10, 1, math.MaxInt16)),
		blockSize:         r.Bytes("dfs.blocksize", 0),
	}
	s.stallTimeout = r.Duration("yarnfs.source.stall-timeout", min(20*time.Second, s.timeout/4), time.Second)
	s.checkTimeout = min(s.timeout, max(s.stallTimeout/2, 5*time.Second))
	s.fallBackToSimple = r.Bool("ipc.client.fallback-to-simple-auth-allowed", false)
	s.keyProvider = cmp.Or(conf.Get("hadoop.security.key.provider.path"), conf.Get("dfs.encryption.key.provider.uri"))
	s.ignoreAnnouncedKMS = r.Bool("dfs.client.ignore.namenode.default.kms.uri", false)
	kmsTimeout := r.ClampedDuration("hadoop.security.kms.client.timeout", time.Minute, time.Second)
	s.kmsTimeout = min(s.stallTimeout, cmp.Or(kmsTimeout, s.stallTimeout)) // to Java, 0 is no limit

	problems := []error{r.Err()}
	bad := func(key, want string) { problems = append(problems, conf.Invalid(key, want)) }
	if s.timeout <= 0 {
		bad("yarnfs.source.timeout", "a time above zero")
	} else if s.stallTimeout <= 0 || s.stallTimeout > s.timeout {
		bad("yarnfs.source.stall-timeout", "a time above zero, and at most yarnfs.source.timeout")
	}
	switch strings.ToLower(conf.Get("hadoop.security.authentication")) {
	case "", "simple":
	case "kerberos":
		s.kerberos = true
	default:
		bad("hadoop.security.authentication", "simple or kerberos")
	}
	const patternKey = "dfs.namenode.kerberos.principal.pattern"
	if pattern, set := conf.Lookup(patternKey); pattern != "" || !set {
		var err error
		if s.principalPattern, err = kerberos.CompilePattern(cmp.Or(pattern, "*")); err != nil {
			bad(patternKey, "a pattern such as hdfs/*@EXAMPLE.COM")
		}
	}
	if s.keytab != "" && s.principal == "" {
		bad("yarnfs.kerberos.keytab", "yarnfs.kerberos.principal with it, to say whose key to take")
	}

	// Each key lists the levels that are acceptable, so the weakest is the least to insist on.
	weakest := func(key string) (least sasl.Protection, set bool) {
		for _, name := range conf.Strings(key) {
			level := sasl.Protection(slices.Index(protectionNames, strings.ToLower(name)))
			if level < 0 {
				bad(key, "a list of authentication, integrity and privacy")
			} else if !set || level < least {
				least, set = level, true
			}
		}
		return least, set
	}
	s.rpcProtection, _ = weakest("hadoop.rpc.protection")
	s.dataProtection, s.dataSASL = weakest("dfs.data.transfer.protection")
	return s, errors.Join(problems...)
}

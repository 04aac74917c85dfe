package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/job"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
)

const loginRemedy = "run kinit, or set yarnfs.kerberos.keytab and yarnfs.kerberos.principal, or name a token file in $" + remote.TokenFileEnv

// credentials reports this user's login or tokens. The check of the sources finds out whether HDFS accepts them.
func (e *exam) credentials(ctx context.Context) []Finding {
	who, err := remote.Self()
	if err != nil {
		return []Finding{problem(Failed, err, "name a token file that this user can read in $"+remote.TokenFileEnv+", or unset that")}
	} else if who.Tokens != nil {
		return []Finding{okf("jobs bring the tokens in %s", os.Getenv(remote.TokenFileEnv))}
	}
	switch principal, err := e.client.HDFS.Renewer(ctx); {
	case errors.Is(err, remote.ErrCredentials):
		return []Finding{problem(e.withoutLogin(), err, loginRemedy+". The mount itself needs no login")}
	case err != nil:
		return []Finding{problem(Failed, err, "check the KDC's address in krb5.conf, and that it answers")}
	case principal != "":
		return []Finding{okf("logged in to Kerberos as %s", principal)}
	}
	return []Finding{okf("the Hadoop user is %s, without Kerberos", who.User)}
}

// withoutLogin is the status of a missing login. For root it is only a warning: root checks a node for
// other users, and its mount reads with their tokens.
func (e *exam) withoutLogin() Status {
	if e.root && len(e.Resources) == 0 && os.Getenv(remote.TokenFileEnv) == "" {
		return Warning
	}
	return Failed
}

func (e *exam) sources(ctx context.Context) []Finding {
	var checks []check
	add := func(name string, run func(context.Context) Finding) {
		checks = append(checks, check{run: func(ctx context.Context) []Finding { return []Finding{run(ctx)} },
			ifStuck: "check that whatever serves " + name + " answers, its name server and any KDC too; or raise --timeout"})
	}
	home := e.Conf.Get("fs.defaultFS")
	if strings.HasPrefix(home, "hdfs:") {
		add(home, func(ctx context.Context) Finding { return e.source(ctx, home, "hdfs:///*") })
	}
	for _, text := range e.Resources {
		add(text, func(ctx context.Context) Finding { return e.source(ctx, home, text) })
	}
	if len(checks) == 0 {
		return []Finding{skipped("fs.defaultFS names no HDFS; give --conf, or the URL of a file to try")}
	}
	return runAll(ctx, e.Timeout*9/10, checks...)
}

func (e *exam) source(ctx context.Context, home, text string) Finding {
	r, err := resource.Parse(text, resource.File, home)
	if err != nil {
		return problem(Failed, err, "correct the URL, or fs.defaultFS")
	}
	switch found, err := e.read(ctx, r); {
	case errors.Is(err, remote.ErrCredentials):
		return problem(e.withoutLogin(), err, "give the cluster's own files with --conf; "+loginRemedy)
	case errors.Is(err, fs.ErrNotExist):
		return problem(Failed, err, "correct the path, or upload the file with `yarnfs push`")
	case errors.Is(err, fs.ErrPermission):
		return problem(Failed, err, "let this user read it, and enter the folders above it")
	case err != nil:
		return problem(Failed, err, "check the address, and that this node reaches the NameNodes' RPC port and the DataNodes; docs/troubleshooting.md has each message")
	case !found.Mode.IsDir():
		return okf("%s can be read", found.URL)
	case remote.IsLocal(found.URL):
		return okf("%s is a directory", found.URL)
	default:
		return okf("the NameNode of %s answers; name a file to try the DataNodes too", found.URL)
	}
}

// read does what a job does: it gets tokens with the login, and reads the first byte with the tokens alone.
func (e *exam) read(ctx context.Context, r resource.Resource) (found remote.File, err error) {
	conf := e.Conf.Set("yarnfs.source.stall-timeout", "").Set("yarnfs.source.timeout", fmt.Sprint(e.callTimeout().Milliseconds(), "ms"))
	who, err := remote.Self()
	if err != nil {
		return found, fmt.Errorf("%w: %w", remote.ErrCredentials, err)
	}
	tokens, endTokens, err := job.TokensFor(ctx, conf, []resource.Resource{r})
	if err != nil {
		return found, err
	}
	defer func() { _ = endTokens() }() // they also expire
	client, err := backends.New(conf, nil)
	if err != nil {
		return found, err
	}
	defer client.Close()
	who.Tokens, who.OwnLogin = tokens, false
	location := strings.TrimSuffix(strings.TrimSuffix(r.URL, "/%2A"), "/*")
	if found, err = client.As(who).Stat(ctx, remote.Join(location, "/")); err != nil || found.Mode.IsDir() {
		return found, err
	}
	body, err := client.As(who).ReadRange(ctx, found, 0, min(found.Size, 1))
	if err != nil {
		return found, err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body)
	return found, err
}

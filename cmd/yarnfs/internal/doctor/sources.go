package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/job"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/resolve"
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
	if name, _, _ := strings.Cut(home, ":"); name == scheme.HDFS.Name || name == scheme.ViewFS.Name {
		add(home, func(ctx context.Context) Finding { return e.source(ctx, home, name+":///*") })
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
	found, setup, err := e.read(ctx, r)
	if err != nil {
		return e.sourceProblem(err)
	}
	var through string
	if len(setup) > 0 {
		through = ", with " + strings.Join(setup, ", ")
	}
	switch {
	case !found.Mode.IsDir() && archive.FormatOf(found.URL) != archive.Plain:
		return okf("%s can be read%s; whether it unpacks was not tried", found.URL, through)
	case !found.Mode.IsDir():
		return okf("%s can be read%s", found.URL, through)
	case remote.IsLocal(found.URL):
		return okf("%s is a directory", found.URL)
	case slices.Contains(setup, backends.OwnFolderOfTable):
		return okf("%s is a directory%s; name a file to try the DataNodes", found.URL, through)
	default:
		return okf("the NameNode of %s answers%s; name a file to try the DataNodes too", found.URL, through)
	}
}

func (e *exam) sourceProblem(err error) Finding {
	switch {
	case errors.Is(err, remote.ErrCredentials):
		return problem(e.withoutLogin(), err, "give the cluster's own files with --conf; "+loginRemedy)
	case errors.Is(err, fs.ErrNotExist):
		return problem(Failed, err, "correct the path, or upload the file with `yarnfs push`")
	case errors.Is(err, fs.ErrPermission):
		return problem(Failed, err, "let this user read it, enter the folders above it and, in an encryption zone, use its key")
	case errors.Is(err, remote.ErrUnsupported):
		return problem(Failed, err, "store the file in another way; on stock YARN the plug-in leaves it to YARN's own download")
	}
	return problem(Failed, err, "check the address, and that this node reaches the NameNodes' RPC port, the DataNodes and any KMS; "+
		"docs/troubleshooting.md has each message")
}

// read does what a job does: it gets tokens with the login, and reads with the tokens alone.
// It also says what is special about the way to the file.
func (e *exam) read(ctx context.Context, r resource.Resource) (found remote.File, setup []string, err error) {
	conf := e.Conf.Set("yarnfs.source.stall-timeout", "").Set("yarnfs.source.timeout", fmt.Sprint(e.callTimeout().Milliseconds(), "ms"))
	who, err := remote.Self()
	if err != nil {
		return found, nil, fmt.Errorf("%w: %w", remote.ErrCredentials, err)
	}
	tokens, endTokens, err := job.TokensFor(ctx, conf, []resource.Resource{r})
	if err != nil {
		return found, nil, err
	}
	defer func() { _ = endTokens() }() // they also expire
	client, err := backends.New(conf, nil)
	if err != nil {
		return found, nil, err
	}
	defer client.Close()
	who.Tokens, who.OwnLogin = tokens, false
	location := strings.TrimSuffix(strings.TrimSuffix(r.URL, "/%2A"), "/*")
	matches, err := resolve.Glob(ctx, client.As(who), remote.Join(location, "/"))
	if err != nil {
		return found, nil, err
	}
	found = matches[0]
	if !found.Mode.IsDir() {
		err = readEnds(ctx, client.As(who), found)
	}
	if err == nil {
		setup, err = client.DescribeSetup(ctx, found.URL, who)
	}
	return found, setup, err
}

// readEnds makes the checks of a lease, and reads the first and the last byte.
func readEnds(ctx context.Context, files remote.Files, file remote.File) error {
	on, _, err := files.At(file.URL)
	if err == nil {
		err = on.CheckRead(ctx, file.Info)
	}
	if prover, ok := on.Reader.(remote.Prover); ok && err == nil {
		err = prover.ProveData(ctx, file.Info, true)
	}
	if err != nil || file.Size == 0 {
		return err
	}
	one := make([]byte, 1)
	return cmp.Or(on.ReadAt(ctx, file.Info, one, 0), on.ReadAt(ctx, file.Info, one, file.Size-1))
}

package docker

import (
	"net/netip"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const id = "container_1_0001_01_000002"

func pairs(list ...string) map[string]string {
	values := map[string]string{}
	for _, pair := range list {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return values
}

// readPolicy allows Docker unless told otherwise. Its settings are keys and rules of container-executor.cfg.
func readPolicy(settings ...string) (Policy, error) {
	values := pairs(append([]string{allowedRuntimesKey + "=default, Docker,runc"}, settings...)...)
	return ReadPolicy(hadoopconf.FromMap(values), func() (map[string]string, error) { return values, nil })
}

func policy(t testing.TB, settings ...string) Policy {
	t.Helper()
	p, err := readPolicy(settings...)
	check.OK(t, err)
	return p
}

func launch(env ...string) api.Launch {
	return api.Launch{Command: []string{"true"}, Env: pairs(append([]string{api.RuntimeEnv + "=docker", api.ImageEnv + "=debian"}, env...)...)}
}

func TestTheDefaultsAreSafe(t *testing.T) {
	got, err := policy(t).Choose(id, launch(api.RuntimeEnv+"= Docker\r"))
	want := &executor.Docker{Image: "docker.io/library/debian:latest", Network: "host", Capabilities: hadoopconf.SplitList(defaultCapabilities), NoNewPrivileges: true}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestKeysAndVariablesAreFollowed(t *testing.T) {
	p := policy(t, runtimeKey+"type=docker", dockerKey+"image-name=r.example:5000/a/b:1", dockerKey+"image-update=true", trustedRule+"=r.example:5000/",
		dockerKey+"default-container-network=bridge", dockerKey+"capabilities=KILL,SYS_ADMIN", "docker.allowed.capabilities=kill, CHOWN",
		dockerKey+"default-ro-mounts=/etc/passwd:/etc/passwd", dockerKey+"default-tmpfs-mounts=/run",
		readOnlyRule+"=/ignored", ruleKey+readOnlyRule+"=/ro/, volume", readWriteRule+"=/rw")
	got, err := p.Choose(id, api.Launch{Env: pairs(portsEnv+"=:80, 127.0.0.1:1:2", tmpfsEnv+"=/t", runtimeEnv+"=runc",
		mountsEnv+"=/ro:/a:ro,/ro/x/..:/b/:RO+rslave,/rw/y:/c,env:/d")})
	want := &executor.Docker{
		Image: "r.example:5000/a/b:1", AlwaysPull: true, Network: "bridge", Hostname: "ctr-1-0001-01-000002", Runtime: "runc",
		Ports:        []executor.Port{{Container: 80}, {HostIP: netip.MustParseAddr("127.0.0.1"), Host: 1, Container: 2}},
		Capabilities: []string{"KILL"}, NoNewPrivileges: true, Tmpfs: []string{"/run", "/t"},
		Mounts: []executor.Mount{
			{Source: "/etc/passwd", Target: "/etc/passwd", ReadOnly: true},
			{Source: "/ro", Target: "/a", ReadOnly: true},
			{Source: "/ro/x/..", Target: "/b", ReadOnly: true, Follows: true, Within: []string{"/ro", "/rw"}},
			{Source: "/rw/y", Target: "/c", Within: []string{"/rw"}},
			{Link: "env", Target: "/d"},
		},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for _, c := range []struct{ setting, env, cause string }{
		{allowedRuntimesKey + "=", "", allowedRuntimesKey + " allows default"},
		{"module.enabled=false", "", `runtime "docker"`},
		{"module.enabled=0", "", `runtime "docker": module.enabled in container-executor.cfg`},
		{allowedRuntimesKey + "=docker", api.RuntimeEnv + "=", `runtime "default"`},
		{"", api.RuntimeEnv + "=runc", `runtime "runc"`},
		{"", api.ImageEnv + "= ", "no Docker image is named"},
		{"", api.ImageEnv + "=--privileged", "not the name of a Docker image"},
		{"", api.ImageEnv + "=a; b $(c)", "not the name of a Docker image"},
		{"", api.ImageEnv + "=../containers/x", "not the name of a Docker image"},
		{dockerKey + "privileged-containers.allowed=true", privilegedEnv + "=TRUE", "no privileged container"},
		{"", pidEnv + "=host", pidEnv},
		{"", serviceModeEnv + "=true", "runs as its user"},
		{"", networkEnv + "=container:other", networksKey},
		{"docker.allowed.networks=none", "", `network "host"`},
		{"docker.allowed.networks=bridge", "", "docker.allowed.networks in container-executor.cfg, allows bridge"},
		{"", runtimeEnv + "=other", engineRuntimesKey},
		{"", hostnameEnv + "=a b", hostnameEnv},
		{"", portsEnv + "=80", portsEnv},
		{"", portsEnv + "=:65536", portsEnv},
		{"", tmpfsEnv + "=/a:exec", tmpfsEnv},
		{"", mountsEnv + "=/etc:/x:ro", readOnlyRule + " allows none"},
		{readOnlyRule + "=/etc", mountsEnv + "=/etc:/x", readWriteRule},
		{dockerKey + "default-rw-mounts=/a", "", "default-rw-mounts"},
		{dockerKey + "default-tmpfs-mounts=a", "", "default-tmpfs-mounts"},
		{"", mountsEnv + "=a:b", mountsEnv},
		{"", mountsEnv + "=a:/etc//group:ro", "the user's groups"},
		{"", mountsEnv + "=a:/proc/self/root/etc", "the user's groups"},
		{readWriteRule + "=/rw", mountsEnv + "=/rw:/etc/", "the user's groups"},
		{"", mountsEnv + "=a:/b:z", mountsEnv},
		{"", mountsEnv + "=" + strings.Repeat("a:/b,", maxMounts+1), "1000 mounts"},
	} {
		if got, err := policy(t, c.setting).Choose(id, launch(c.env)); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.200v: got %+v, %v", c, got, err)
		}
	}
}

func TestOnlyTrustedImagesRun(t *testing.T) {
	p := policy(t, trustedRule+"=library, local,r.example/team")
	for image, want := range map[string]bool{
		"debian": true, "docker.io/library/debian:12": true, "local/a": true, "r.example/team/a/b": true,
		"other/a": false, "localx/a": false, "r.example/teams/a": false, "r.example/a": false, "docker.io/r.example/team/a": false, "x.example/library/a": false,
	} {
		_, err := p.Choose(id, launch(api.ImageEnv+"="+image))
		check.Equal(t, image, err == nil, want)
	}
}

func TestSetuidProgramsSeeNoFilesOfTheJobsInTheImagesPlace(t *testing.T) {
	const rule = "docker.no-new-privileges.enabled="
	for _, c := range []struct {
		setting, env string
		setuid       bool
	}{
		{"", "", true},
		{"", mountsEnv + "=/etc/group:/etc/group:ro,/rw/:/rw", true},
		{"", mountsEnv + "=users:/etc/passwd:ro,/rw:/rw", false},
		{"", mountsEnv + "=/rw:/lib", false},
		{"", mountsEnv + "=/rw/link/../../lib:/lib", false},
		{"", tmpfsEnv + "=/etc", false},
		{rule + "False", tmpfsEnv + "=/run", true},
		{rule + "True", "", false},
	} {
		got, err := policy(t, trustedRule+"=library", readOnlyRule+"=/etc", readWriteRule+"=/rw", c.setting).Choose(id, launch(c.env))
		check.OK(t, err)
		check.Equal(t, c.setting+" "+c.env, !got.NoNewPrivileges, c.setuid)
	}
}

func TestOnlyTheBuiltinMasterIsSparedItsImage(t *testing.T) {
	p := policy(t, allowedRuntimesKey+"=docker", runtimeKey+"type=docker", dockerKey+"image-name=a")
	for pair, spared := range map[string]bool{nodeapi.JobEnv + "0=am9i": true, nodeapi.JobEnv + "0=$(id)": false, "BASH_ENV=am9i": false} {
		got, err := p.Choose(id, api.Launch{Shell: nodeapi.MasterShell, Env: pairs(pair)})
		check.OK(t, err)
		check.Equal(t, pair, got == nil, spared)
	}
}

func TestBadKeysAreRefusedWhereDockerIsAllowed(t *testing.T) {
	for _, setting := range []string{"capabilities=none,KILL", "default-container-network=other"} {
		if _, err := readPolicy(dockerKey + setting); err == nil || !strings.Contains(err.Error(), dockerKey) {
			t.Errorf("%s gives %v", setting, err)
		}
		policy(t, dockerKey+setting, allowedRuntimesKey+"=default")
	}
}

// FuzzChoose looks for a mount of the node's that nobody would check.
func FuzzChoose(f *testing.F) {
	f.Add("/ro:/a:ro,/rw/..:/b,link:/c:rw+shared", "1:2,::", "-")
	f.Add("/ro:/a", "", "a.b")
	p := policy(f, readOnlyRule+"=/ro", readWriteRule+"=/rw")
	f.Fuzz(func(t *testing.T, mounts, ports, hostname string) {
		d, err := p.Choose(id, launch(mountsEnv+"="+mounts, portsEnv+"="+ports, hostnameEnv+"="+hostname))
		if err != nil {
			return
		}
		for _, m := range d.Mounts {
			allowed := []string{"/rw"}
			if m.ReadOnly {
				allowed = []string{"/ro", "/rw"}
			}
			confined := m.Source == "" || slices.Contains(allowed, m.Source) || slices.Equal(m.Within, allowed)
			if !confined || !filepath.IsAbs(m.Target) {
				t.Errorf("%q gives %+v", mounts, m)
			}
		}
	})
}

package install

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// release is a folder of packages, and the version that their binary gives.
type release struct{ dir, version string }

var rpmArch = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

func (r release) deb(arch string) string {
	return fmt.Sprintf("%s/yarnfs_%s-1_%s.deb", r.dir, r.version, arch)
}

func (r release) rpm(arch string) string {
	return fmt.Sprintf("%s/yarnfs-%s-1.%s.rpm", r.dir, r.version, rpmArch[arch])
}

const (
	// makePackages builds two commits in a row.
	makePackages = `git clone -q "file://$1" clone; cd clone
		make package; mv dist ../old; packaging/version >../old/version
		git commit -q --allow-empty -m next
		make package ARCHS="$2"; mv dist ../next; packaging/version >../next/version
		cd ..; rm -rf clone`

	// wrapPackages spares the short form a build of nfpm, and another of every library.
	wrapPackages = `"$1/packaging/stage" root; install -D -t root/DEBIAN "$1"/packaging/scripts/*; mkdir root/usr/bin
		(cd root; find etc -type f -printf '/%p\n') >root/DEBIAN/conffiles
		wrap() {
			mkdir "$1"; echo "$3" >"$1/version"; LC_ALL=C sed "s/$version/$3/g" "$binary" >root/usr/bin/yarnfs; chmod 755 root/usr/bin/yarnfs
			printf 'Package: yarnfs\nVersion: %s\nArchitecture: %s\nMaintainer: test\nDescription: test\n' "$2" "$arch" >root/DEBIAN/control
			dpkg-deb -Znone --build root "$1/yarnfs_$3-1_$arch.deb"
		}
		arch=$2 binary=$3 version=$4; wrap old 1 "$version"; wrap next 2 "${version^^}"`
)

var (
	building   sync.Once
	buildError error
)

// releases returns two, of which the second upgrades the first.
func releases(t *testing.T) (old, next release) {
	t.Helper()
	rig.Need(t, "dpkg-deb", "git", "man")
	binary := rig.Binary(t)
	building.Do(func() {
		cmd := developer(scratch, makePackages, checkout, runtime.GOARCH)
		if !soak.On() {
			cmd = developer(scratch, wrapPackages, checkout, runtime.GOARCH, binary, rig.Version)
			if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
				cmd.Env = append(cmd.Env, "GOFLAGS=-race "+os.Getenv("GOFLAGS")) // as all is compiled already
			}
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			buildError = fmt.Errorf("build the packages: %w\n%s", err, output)
		}
	})
	rig.Check(t, buildError)
	noteScripts(t)
	in := func(name string) release {
		return release{filepath.Join(scratch, name), shell(t, scratch, `cat "$1/version"`, name)}
	}
	return in("old"), in("next")
}

func TestContents(t *testing.T) {
	soak.Only(t)
	t.Parallel()
	rig.Need(t, "rpm", "bsdtar", "unzip")
	r, _ := releases(t)
	equal(t, "sums that match", strings.Count(shell(t, r.dir, "sha256sum -c SHA256SUMS"), ": OK"), 6)
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		deb, rpm, tarball := r.deb(arch), r.rpm(arch), fmt.Sprintf("%s/yarnfs-%s-linux-%s.tar.gz", r.dir, r.version, arch)
		dir := t.TempDir()
		equal(t, "how the three differ", shell(t, dir, `mkdir rpm tar; dpkg-deb -x "$1" deb; bsdtar -xf "$2" -C rpm; tar -xf "$3" -C tar --strip-components 1
			diff -r deb tar; diff -r -x site-functions deb rpm; cmp rpm/usr/share/zsh/{site-functions,vendor-completions}/_yarnfs
			find . ! -type l \( -perm /022 -o ! -perm -444 \)`, deb, rpm, tarball), "")
		rig.Mentions(t, shell(t, dir, "cd deb; find . -type f; unzip -l usr/share/yarnfs/yarnfs-hadoop.jar"),
			"LazyLinuxContainerExecutor.class", "/usr/share/yarnfs/alerts.yml", "/usr/lib/systemd/system/yarnfs-mount.service",
			"/usr/share/man/man1/yarnfs-cache-ls.1.gz", "/usr/share/fish/vendor_completions.d/yarnfs.fish")
		rig.Mentions(t, shell(t, dir, `dpkg-deb -f "$1"; dpkg-deb -I "$1" conffiles`, deb), "Architecture: "+arch, "/etc/yarnfs/yarnfs-site.xml")
		header := shell(t, dir, `rpm --dbpath "$PWD/db" -qp --scripts --qf '%{ARCH} %{VERSION}\n[%{FILENAMES} %{FILEFLAGS:fflags}\n]' "$1"`, rpm)
		rig.Mentions(t, header, rpmArch[arch]+" "+r.version+"\n", "/etc/yarnfs/yarnfs-site.xml cn\n", "systemctl reload yarnfs-mount", "hold leases")
		if strings.Contains(header, "\n/usr/bin \n") {
			t.Error("the .rpm claims /usr/bin, which another package owns")
		}
		wantShippedBinary(t, filepath.Join(dir, "deb/usr/bin/yarnfs"), machine)
	}
}

func wantShippedBinary(t *testing.T, name string, machine elf.Machine) {
	t.Helper()
	binary, err := elf.Open(name)
	rig.Check(t, err)
	defer binary.Close()
	equal(t, "the binary's machine", binary.Machine, machine)
	equal(t, "it is static", binary.Section(".interp") == nil, true)
	info, err := buildinfo.ReadFile(name)
	rig.Check(t, err)
	equal(t, "it holds the writer of man pages", strings.Contains(info.String(), "md2man"), false)
}

func TestInstallFromGit(t *testing.T) {
	soak.Only(t)
	t.Parallel()
	home := t.TempDir()
	shell(t, home, `YARNFS_GIT_URL=file://$1; `+strings.ReplaceAll(documented(t, installPage, "Without a package", "sh"), "$HOME", home)+"rm -rf yarnfs", checkout)
	r, hdfs := rig.New(t), hadooptest.New(t, hadooptest.Options{})
	rig.Check(t, hdfs.Mkdir("/apps", 0o777))
	output := r.Bash(`PATH=$1/.local/bin:/usr/bin:/bin; yarnfs push "$2" "$3" >&2
		yarnfs run --archives "$3#env" -- env/bin/python -c 'import numpy'`, home, environment(t, r), hdfs.URL+"/apps/env.tar.gz").Output()
	equal(t, "the job's output", output, imported)
}

func TestLaterVersionsUpgrade(t *testing.T) {
	t.Parallel()
	rig.Need(t, "dpkg", "git")
	noteScripts(t)
	dir, last := t.TempDir(), ""
	const commit = "git commit -q --allow-empty -m next"
	for _, step := range []struct{ change, begins string }{
		{"true", "0.0.0"},
		{"git init -q; " + commit, "0.0.0+1.g"},
		{"for _ in {1..9}; do " + commit + "; done; git tag not-a-version", "0.0.0+10.g"},
		{commit + "; git tag v1.2.0-rc.1", "1.2.0~rc.1"},
		{commit, "1.2.0~rc.1+1.g"},
		{commit + "; git tag -a -m release v1.2.0", "1.2.0"},
		{"touch file; git add file", "1.2.0+0.g"},
		{commit, "1.2.0+1.g"},
		{commit + "; git tag v1.2.1", "1.2.1"},
	} {
		version := shell(t, dir, step.change+`; "$1/packaging/version"`, checkout)
		if !strings.HasPrefix(version, step.begins) {
			t.Errorf("after %s: the version is %s, want %s", step.change, version, step.begins)
		}
		equal(t, "dpkg's findings", shell(t, dir, `dpkg --validate-version "$2-1"; dpkg --compare-versions "${1:-0}-1" lt "$2-1"`, last, version), "")
		if soak.On() && last != "" {
			equal(t, "rpm's order of "+last+" and "+version, shell(t, dir, `rpm --eval "%{lua:print(rpm.vercmp('$1', '$2'))}"`, last, version), "-1")
		}
		last = version
	}
}

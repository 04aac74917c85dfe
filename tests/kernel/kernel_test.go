// Package kernel tests the mount on older releases of Linux, which qemu emulates. The trials are in testdata/init.
package kernel

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const qemu = "qemu-system-x86_64"

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestLinux510(t *testing.T) { testKernel(t, "bullseye", "5.10.") }

func TestLinux61(t *testing.T) { testKernel(t, "bookworm", "6.1.") }

// makeGuest writes an empty disk, and initrd from the files of a Debian release, yarnfs and init.
const makeGuest = `
	mkdir -p root/{bin,modules,source,proc,sys,dev,run,disk,mnt} tree/{bin,first,second,third,fourth,fifth}
	mkdir -m 1777 root/tmp
	cp "$1"/*.ko root/modules
	cp "$1/busybox" root/bin
	cp "$2" root/bin/yarnfs
	cp "$3" root/init
	mkfs.ext4 -q -b 4096 disk.img 1G

	source=$PWD/root/source
	head -c 4M /dev/urandom >"$source/plain"
	cd tree
	for dir in first second third fourth fifth; do
		for n in 1 2 3; do head -c $((n * 70001)) /dev/urandom | base64 >"$dir/$n"; done
		head -c 2M /dev/urandom >"$dir/padding"
		sha256sum "$dir"/? >>"$source/sums"
	done
	cp "$1/busybox" bin
	zip -qr -1 "$source/a.zip" .
	tar -czf "$source/a.tar.gz" .
	yarnfs index "$source/a.tar.gz"
	cd ..
	bsdtar --format newc -cf initrd -C root .`

func testKernel(t *testing.T, release, version string) {
	soak.Only(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the guest runs the binary of this machine, and is an amd64")
	}
	rig.Need(t, qemu, "apt-get", "bsdtar", "zip", "mkfs.ext4")
	cache, err := os.UserCacheDir()
	rig.Check(t, err)
	files := filepath.Join(cache, "yarnfs-kernel-"+release)
	if output, err := exec.CommandContext(t.Context(), "./fetch", release, files).CombinedOutput(); err != nil {
		t.Fatalf("fetch the kernel of %s: %v\n%s", release, err, output)
	}
	script, err := filepath.Abs("testdata/init")
	rig.Check(t, err)
	binary := rig.StaticBinary(t)
	r := rig.New(t)
	dir := r.Dir()
	r.Bash(makeGuest, files, binary, script).In(dir).Output()

	guest := r.Command(qemu, "-accel", "tcg", "-m", "1024", "-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+filepath.Join(dir, "disk.img"), "-device", "nvme,drive=disk,serial=1",
		"-kernel", filepath.Join(files, "vmlinuz"), "-initrd", filepath.Join(dir, "initrd"),
		"-append", "console=ttyS0 panic=-1 quiet mitigations=off").Start()
	for guest.Running() { // for longer than rig.Patience, and until the rig's own limit
		time.Sleep(100 * time.Millisecond)
	}
	console := guest.Wait().Want(0).Stdout
	rig.Mentions(t, console, "kernel: "+version)
	for _, trial := range []string{"lazy reads", "writable layers", "killed server", "takeover", "complete tree and unmount"} {
		if !strings.Contains(console, "passed: "+trial) {
			t.Fatalf("the trial %q has not passed:\n%s", trial, console)
		}
	}
}

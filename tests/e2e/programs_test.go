package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// nativeProgram loads a library, and maps a file both shared and for private writing.
const nativeProgram = `
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
int main(void) {
	int (*answer)(void) = dlsym(dlopen("env/libanswer.so", RTLD_NOW), "answer");
	int fd = open("env/data", O_RDONLY);
	char *shared = mmap(0, 4 << 20, PROT_READ, MAP_SHARED, fd, 0);
	char *own = mmap(0, 4 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	own[3 << 20] = 'M';
	printf("%d %s %s\n", answer(), own + (3 << 20), shared + (3 << 20));
}`

func TestExecMmapAndDlopen(t *testing.T) {
	rig.Need(t, "gcc")
	n := newNode(t)
	dir := n.Dir()
	n.Bash(`gcc -x c -o program - -ldl <<<"$1"
		gcc -x c -shared -fPIC -o libanswer.so - <<<'int answer(void) { return 42; }'
		truncate -s 3M data; printf mapped >>data
		printf '#!/bin/sh\necho script\n' >script; chmod 644 script program; `+twoFiles, nativeProgram).In(dir).Output()
	url := n.putFile(pack(n.Rig, dir, "env.zip"))
	for _, fill := range []string{"none", "eager"} {
		run := func(program string) string {
			return n.mount.Run("--fill", fill, "--archives", url+"#env", "--", program).Output()
		}
		wantLines(t, run("env/program"), "42 Mapped mapped")
		wantLines(t, run("env/script"), "script")
	}
}

func TestPythonUsesItsCompiledModules(t *testing.T) {
	rig.Need(t, "python3")
	n := newNode(t)
	dir := n.Dir()
	// An odd second, which a zip's own time field cannot hold.
	n.Bash(`mkdir pkg; echo 'answer = 42' >pkg/__init__.py; touch -d @1600000001 pkg/__init__.py
		python3 -m compileall -q --invalidation-mode timestamp pkg; ` + twoFiles).In(dir).Output()
	for _, name := range some(1, "env.zip", "env.tar.gz") {
		n.Yarnfs("push", pack(n.Rig, dir, name), n.url(name)).Output()
		for _, fill := range []string{"none", "eager"} {
			result := n.mount.Run("--fill", fill, "--archives", n.url(name)+"#env").Env("PYTHONPATH=env").
				Args("--", "python3", "-v", "-c", "import pkg; print(pkg.answer)").Run().Want(0, "/env/pkg/__init__.py\n# code object from '")
			wantLines(t, result.Stdout, "42")
			if strings.Contains(result.Stderr, "stale for 'pkg'") {
				t.Errorf("Python recompiled a module of %s with --fill %s", name, fill)
			}
		}
	}
}

func TestJavaFindsLibjarsOnTheClassPath(t *testing.T) {
	rig.Need(t, "javac", "java")
	n := newNode(t)
	dir := n.Dir()
	n.Bash(`echo 'class Lib { static String word() { return "linked"; } }' >Lib.java
		echo 'class Main { public static void main(String[] a) { System.out.println(Lib.word()); } }' >Main.java
		javac -J-XX:TieredStopAtLevel=1 *.java; zip -q main.jar Main.class; zip -q lib.jar Lib.class`).In(dir).Output()
	n.put("lib/lib.jar", read(t, dir+"/lib.jar"))
	n.put("lib/README", nil)
	output := n.lazily("--libjars", n.url("lib/*"), "--libjars", dir+"/main.jar#app/m.jar").Env("CLASSPATH=/inherited").
		Script(`ls; echo "${CLASSPATH//$PWD/.}"; java Main`).Output()
	wantLines(t, output, "app lib.jar ./lib.jar:./app/m.jar:/inherited linked")
}

func TestFileToolsBehave(t *testing.T) {
	n := newNode(t)
	source := n.Dir()
	randomTree(t, source, 30, true)
	// More names than one READDIR reply holds.
	n.Bash(`mkdir wide; cd wide; seq -f 'a-name-of-some-length-%g' 400 | xargs touch`).In(source).Output()
	archive := pack(n.Rig, source, "a.tar")
	want := unpack(n.Rig, archive)
	job := n.lazily("--archives", n.putFile(archive)+"#x").Hold()

	before := n.mount.Stats().SourceBytes
	for _, script := range []string{
		`ls -lRA --time-style=+%s | awk '/^[-l]/ { print $2, $5, $6, $7 } /^d/ { print $6, $7 } /:$/'`,
		`find . -mindepth 1 -printf '%y %p %l\n' | sort`,
		`find . -empty | sort`,
		`find . -type f -print0 | sort -z | du -bc --files0-from=-`,
	} {
		result := n.Bash(script).In(job.Path("x")).Run().Want(0)
		equal(t, script, result.Stdout+result.Stderr, n.Bash(script).In(want).Output())
	}
	wantLines(t, job.Bash(`find x/ -type f -size +0 -printf '%S\n' | awk '$1 < 1' | wc -l`).Output(), "0")
	job.Bash(`(($(du -sk x/ | cut -f1) > 2048)); df x/; ls -lR "$1"`, n.mount.Point).Output()
	equal(t, "bytes fetched to list the tree", n.mount.Stats().SourceBytes-before, 0)

	copies := n.Dir()
	result := job.Bash(`cp -r x/. "$1/r"; cp -a x/. "$1/a"; tar -C x -cSf "$1/again.tar" .`, copies).Run().Want(0)
	equal(t, "complaints", result.Stderr, "")
	wantSameTree(t, filepath.Join(copies, "r"), want, treeFacts{})
	wantSameTree(t, filepath.Join(copies, "a"), want, allFacts)
	wantSameTree(t, unpack(n.Rig, filepath.Join(copies, "again.tar")), want, allFacts)
}

func TestWritesToAnotherUsersPublicResourceAreRefused(t *testing.T) {
	n := newNode(t)
	url := n.putFile(packed(n.Rig, "a.zip", twoFiles+"; mkdir dir"))
	const attempts = `for write in 'echo >x/small' 'echo >>x/small' 'touch x/new' 'touch x/small' 'mkdir x/new' \
			'rm -f x/small' 'rmdir x/dir' 'mv x/small x/new' 'ln -s a x/new' 'ln x/small x/new' 'chmod 777 x/small' \
			'chown "$UID" x/small' 'truncate -s 0 x/small' 'touch x/../new'; do
			if eval "$write"; then echo "allowed: $write"; fi
		done
		[[ -x x/small && ! -w x/small ]]; cat x/small; echo own >file; cat file`
	for _, fill := range []string{"none", "eager"} {
		result := n.mount.Run("--fill", fill, "--visibility", "public", "--archives", url+"#x").As(rig.Nobody).Script(attempts).Run()
		wantLines(t, result.Want(0, "Read-only file system").Stdout, "hello own")
	}
}

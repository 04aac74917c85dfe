package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

func needTools(t testing.TB, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			if os.Getenv("CI") == "true" {
				t.Fatal(err)
			}
			t.Skip(err)
		}
	}
}

// shell runs a script in dir, with the archive's path in $A.
func shell(t testing.TB, dir, archive, script string) {
	t.Helper()
	cmd := exec.Command("bash", "-ec", "set -o pipefail; "+script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "A="+archive, "LC_ALL=C.UTF-8")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

func listDisk(t testing.TB, root string) listing {
	t.Helper()
	l, inodes := listing{}, map[string]uint64{}
	check(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		it := item{modTime: info.ModTime().UnixNano(), links: uint32(stat.Nlink)}
		switch info.Mode().Type() {
		case fs.ModeDir:
			it.kind = filetree.Directory
		case fs.ModeSymlink:
			it.kind = filetree.Symlink
			it.content, err = os.Readlink(path)
		case 0:
			var data []byte
			data, err = os.ReadFile(path)
			it.content = string(data)
		default:
			return nil
		}
		path = path[len(root)+1:]
		l[path], inodes[path] = it, stat.Ino
		return err
	}))
	l.nameLinks(inodes)
	return l
}

// diskUnpacker refuses what Scan promises not to ask, such as creating a file that exists.
type diskUnpacker struct{ root string }

func (u diskUnpacker) place(path string) (string, error) {
	if !filepath.IsLocal(path) || filepath.Clean(path) != path {
		return "", fmt.Errorf("the path %q is not clean", path)
	}
	path = filepath.Join(u.root, path)
	return path, os.MkdirAll(filepath.Dir(path), 0o755)
}

func (u diskUnpacker) Create(path string, size int64) (FileWriter, error) {
	path, err := u.place(path)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	if err != nil {
		return nil, err
	}
	return file, file.Truncate(size)
}

func (u diskUnpacker) Link(oldPath, newPath string) error {
	newPath, err := u.place(newPath)
	if err != nil {
		return err
	}
	return os.Link(filepath.Join(u.root, oldPath), newPath)
}

func (u diskUnpacker) Remove(path string) error {
	if err := os.Remove(filepath.Join(u.root, path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// treeTraits say what a random tree may hold, since not every tool can pack everything.
type treeTraits struct {
	shortNames, utf8Only, noSymlinks bool
	// large is the least size of a further file, of several chunks. sparse adds files with holes.
	large  int
	sparse bool
}

func randomName(random *rand.Rand, traits treeTraits, n int) string {
	stems := []string{"a", "lib", "with space", "Üñï", "-dash", ".hidden", "x.py"}
	if !traits.shortNames {
		stems = append(stems, strings.Repeat("long", 30))
	}
	if !traits.utf8Only {
		stems = append(stems, "latin\xe9\xfc", `back\slash`)
	}
	return fmt.Sprint(stems[random.IntN(len(stems))], n)
}

func randomTree(t testing.TB, random *rand.Rand, traits treeTraits) string {
	root := t.TempDir()
	dirs, files := []string{root}, []string{}
	var all []string
	for n := range 60 {
		path := filepath.Join(dirs[random.IntN(len(dirs))], randomName(random, traits, n))
		if traits.shortNames && len(path)-len(root) > 90 {
			continue
		}
		switch choice := random.IntN(10); {
		case choice < 2:
			check(t, os.Mkdir(path, 0o755))
			dirs = append(dirs, path)
		case choice == 2 && !traits.noSymlinks:
			check(t, os.Symlink([]string{"", "../", "/"}[random.IntN(3)]+randomName(random, traits, n+1), path))
		case choice == 3 && len(files) > 0:
			check(t, os.Link(files[random.IntN(len(files))], path))
		default:
			sizes := []int{0, 1, 511, 512, 513, random.IntN(4000), random.IntN(40000)}
			check(t, os.WriteFile(path, prose(random, sizes[random.IntN(len(sizes))]), 0o644))
			files = append(files, path)
		}
		all = append(all, path)
	}
	addFile := func(name string, write func(*os.File)) {
		file, err := os.Create(filepath.Join(root, name))
		check(t, err)
		write(file)
		check(t, file.Close())
		all = append(all, file.Name())
	}
	writeAt := func(file *os.File, size int, offset int64) {
		_, err := file.WriteAt(prose(random, size), offset)
		check(t, err)
	}
	if traits.large > 0 {
		addFile("large", func(file *os.File) { writeAt(file, traits.large+random.IntN(100_000), 0) })
	}
	if traits.sparse {
		addFile("hole", func(file *os.File) { check(t, file.Truncate(100_000)) })
		addFile("ends in a hole", func(file *os.File) {
			writeAt(file, 5000, 0)
			check(t, file.Truncate(200_001))
		})
		addFile(randomName(random, traits, 100), func(file *os.File) {
			for n := range int64(60) { // enough for a map of several blocks
				writeAt(file, 1+random.IntN(12_000), (n+1)*24<<10)
			}
		})
	}
	for _, path := range all {
		at := unix.NsecToTimespec(1e18 + random.Int64N(6e17))
		check(t, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{at, at}, unix.AT_SYMLINK_NOFOLLOW))
	}
	return root
}

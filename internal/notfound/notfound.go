// Package notfound explains why a job's command was not found, since the kernel's error has many causes.
package notfound

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/archive"
)

const (
	// namesShown is enough to recognize a folder by.
	namesShown = 8
	// maxLinks is the longest chain that Linux follows.
	maxLinks = 40
)

// Why says what is missing for a command that was not found from the working directory dir.
// It reads with this process's rights.
func Why(dir, command string) string {
	if filepath.IsAbs(command) {
		dir = "/"
	}
	if !strings.ContainsAny(command, "/ ") {
		return "it is in no folder of $PATH; write ./" + command + " for a file that the job ships"
	}
	reached := ""
	for name := range strings.SplitSeq(command, "/") {
		next := filepath.Join(reached, name)
		_, err := os.Stat(filepath.Join(dir, next))
		target, isLink := lastTarget(filepath.Join(dir, next))
		switch {
		case err == nil:
			reached = next
		case errors.Is(err, syscall.ENOTDIR):
			return notAFolder(dir, reached)
		case !errors.Is(err, fs.ErrNotExist):
			return err.Error()
		case isLink:
			return fmt.Sprintf("%s is a link to %s, which this machine lacks; a virtual environment needs the Python that made it", next, target)
		case strings.Contains(command, " "):
			return "the command and each argument must be words of their own; for a shell's line, use sh -c"
		case dir == "/":
			return "there is no /" + next
		case reached == "" || reached == ".":
			return "the job starts in a directory of its own, which holds " + describeFolder(dir) +
				"; name a link as in --archives env.tar.gz#env, or ship a script with --files"
		case !canList(filepath.Join(dir, reached)):
			return reached + " has no " + name
		default:
			return reached + " holds " + describeFolder(filepath.Join(dir, reached)) + suggestNested(dir, reached, command)
		}
	}
	return missingInterpreter(dir, reached)
}

// lastTarget follows a chain of links to the one that dangles. A virtual environment has such a chain.
func lastTarget(link string) (last string, isLink bool) {
	for range maxLinks {
		target, err := os.Readlink(link)
		if err != nil {
			break
		}
		last = target
		if filepath.IsAbs(target) {
			link = target
		} else {
			link = filepath.Dir(link) + "/" + target // not Join, whose cleaning would pass over links
		}
	}
	return last, last != ""
}

// suggestNested finds the command one folder down, where it is if an archive was packed from the folder above.
func suggestNested(dir, folder, command string) string {
	entries, _ := os.ReadDir(filepath.Join(dir, folder))
	if len(entries) != 1 {
		return ""
	}
	nested := filepath.Join(folder, entries[0].Name(), strings.TrimPrefix(filepath.Clean(command), folder))
	if _, err := os.Lstat(filepath.Join(dir, nested)); err != nil {
		return ""
	}
	return "; write " + nested + ", or pack the archive from inside that folder"
}

// notAFolder explains a file where the command's path needs a folder. The source's name, which a link
// leads to, shows whether --archives would have unpacked it.
func notAFolder(dir, name string) string {
	source, _ := filepath.EvalSymlinks(filepath.Join(dir, name))
	if archive.FormatOf(source) != archive.Plain {
		return name + " is a file; only what --archives names is unpacked"
	}
	return name + " is a file; an archive stays packed unless its source's name ends in one of " + archive.Suffixes()
}

func canList(dir string) bool {
	file, err := os.Open(dir)
	return err == nil && file.Close() == nil
}

func describeFolder(dir string) string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries[:min(len(entries), namesShown)] {
		names = append(names, entry.Name())
	}
	switch more := len(entries) - len(names); {
	case len(names) == 0:
		return "nothing"
	case more > 0:
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return "only " + strings.Join(names, ", ")
}

// missingInterpreter explains ENOENT for a program that exists. What is missing then is the interpreter in its
// #! line, or its dynamic loader.
func missingInterpreter(dir, program string) string {
	var first []byte
	if file, err := os.Open(filepath.Join(dir, program)); err == nil {
		first, _ = bufio.NewReader(file).ReadSlice('\n')
		_ = file.Close()
	}
	switch line, isScript := strings.CutPrefix(strings.TrimSuffix(string(first), "\n"), "#!"); {
	case !isScript:
		return "its dynamic loader is missing; it was built for another kind of system"
	case strings.HasSuffix(line, "\r"):
		return "its #! line ends as on Windows; save it with LF line ends"
	default:
		return fmt.Sprintf("the interpreter in its #! line, %.200q, is missing", strings.TrimSpace(line))
	}
}

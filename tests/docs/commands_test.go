package docs

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

var (
	// invocation ends at a comment, at the shell's operators, and at the command of a job.
	invocation = regexp.MustCompile(`(?:^\s*|sudo |[(;|&] ?)(yarnfs|make) (.*?)(?: -- | #|[);|&>]|$)`)
	flag       = regexp.MustCompile(`(?:^|[ \[])(--[a-z-]+|-[a-zA-Z]\b)`)
	flagInHelp = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[a-z-]+)`)
	// foreignFlags are curl's.
	foreignFlags = []string{"--location-trusted"}
)

// command is what the binary's help and completion say of one.
type command struct {
	flags       []string
	subcommands map[string]*command
}

func (c *checker) command(words ...string) *command {
	help := c.rig.Yarnfs(words...).Args("--help").Output()
	cmd := &command{subcommands: map[string]*command{}}
	for _, m := range flagInHelp.FindAllStringSubmatch(help, -1) {
		cmd.flags = append(cmd.flags, m[1:]...)
	}
	if strings.Contains(help, " [command]") {
		for _, name := range strings.Fields(c.rig.Yarnfs("__completeNoDesc").Args(words...).Args("").Output()) {
			if name[0] != ':' && name != "help" && name != "completion" {
				cmd.subcommands[name] = c.command(append(words, name)...)
			}
		}
	}
	return cmd
}

func (cmd *command) orBelowHas(flag string) bool {
	for _, sub := range cmd.subcommands {
		if sub.orBelowHas(flag) {
			return true
		}
	}
	return slices.Contains(cmd.flags, flag)
}

func checkCommands(c *checker) {
	root := c.yarnfs
	makefile, err := os.ReadFile(repository + "/Makefile")
	rig.Check(c.t, err)
	for _, p := range c.pages {
		for _, line := range p.code() {
			for _, m := range invocation.FindAllStringSubmatch(line, -1) {
				if m[1] == "yarnfs" {
					checkYarnfs(c, p, root, m[2])
				} else {
					checkMake(c, p, string(makefile), m[2])
				}
			}
		}
		for _, span := range p.spans { // such as `--fill none` and `queues --reload`
			first, _, _ := strings.Cut(span, " ")
			if strings.HasPrefix(first, "--") && first != "--" && !slices.Contains(foreignFlags, first) && !root.orBelowHas(first) {
				c.report(p.path, "no command has the flag %s", first)
			} else if root.subcommands[first] != nil && first != span {
				checkYarnfs(c, p, root, span)
			}
		}
	}
}

func checkYarnfs(c *checker, p *page, cmd *command, args string) {
	for _, word := range strings.Fields(args) {
		if len(cmd.subcommands) == 0 || word[0] == '-' {
			break
		}
		cmd = cmd.subcommands[word]
		if cmd == nil {
			if !c.source.has("yarnfs " + word + " ") { // a message of the plug-in
				c.report(p.path, "yarnfs %s: there is no command %s", args, word)
			}
			return
		}
	}
	for _, m := range flag.FindAllStringSubmatch(args, -1) {
		if !slices.Contains(cmd.flags, m[1]) {
			c.report(p.path, "yarnfs %s: there is no flag %s", args, m[1])
		}
	}
}

// makeWord is an option with its value, a variable or a target.
var makeWord = regexp.MustCompile(`-C \S+|(\w+)=(?:'.*?'|\S*)|(\S+)`)

func checkMake(c *checker, p *page, makefile, args string) {
	for _, m := range makeWord.FindAllStringSubmatch(args, -1) {
		if variable := m[1]; variable != "" && !strings.Contains(makefile, "$("+variable+")") {
			c.report(p.path, "make %s: there is no variable %s", args, variable)
		} else if target := m[2]; target != "" && !strings.Contains(makefile, "\n"+target+":") {
			c.report(p.path, "make %s: there is no target %s", args, target)
		}
	}
}

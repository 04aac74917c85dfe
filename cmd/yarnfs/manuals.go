//go:build manuals

package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

// Built with this tag, the program only writes its man pages and shell completions below the
// folder that it is given. That keeps a Markdown library out of the binary that is shipped.
func init() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run -tags manuals ./cmd/yarnfs SHARE-DIR")
	}
	if err := writeManuals(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func writeManuals(share string) error {
	var errs []error
	dir := func(name string) string {
		errs = append(errs, os.MkdirAll(filepath.Join(share, name), 0o755))
		return filepath.Join(share, name)
	}
	root := newRoot()
	root.DisableAutoGenTag = true
	err := errors.Join(
		root.GenBashCompletionFileV2(dir("bash-completion/completions")+"/yarnfs", true),
		root.GenZshCompletionFile(dir("zsh/vendor-completions")+"/_yarnfs"),
		root.GenFishCompletionFile(dir("fish/vendor_completions.d")+"/yarnfs.fish", true),
	)
	toMarkdown(root)
	err = errors.Join(err, doc.GenManTree(root, &doc.GenManHeader{Source: "yarnfs", Manual: "yarnfs manual"}, dir("man/man1")))
	return errors.Join(append(errs, err)...)
}

var (
	markup   = regexp.MustCompile(`[\\*_<\[]`)
	indented = regexp.MustCompile(`(?m)(^  .*\n?)+`)
)

// toMarkdown keeps the help's plain text, and its indented tables, as they are.
func toMarkdown(cmd *cobra.Command) {
	escape := func(text string) string { return markup.ReplaceAllString(text, `\$0`) }
	tables, long := indented.FindAllString(cmd.Long, -1), ""
	for i, prose := range indented.Split(cmd.Long, -1) {
		long += escape(prose)
		if i < len(tables) {
			long += "\n```\n" + tables[i] + "\n```\n"
		}
	}
	cmd.Long = long
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { f.Usage = escape(f.Usage) })
	for _, sub := range cmd.Commands() {
		toMarkdown(sub)
	}
}

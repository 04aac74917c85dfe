package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
)

func newToken(g *globals) *cobra.Command {
	var user, node, lifetime string
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a bearer token for a user or a node",
		Long: `Signs a token with the resource manager's key, which ` + httpd.SigningKeyKey + ` names. Its holder sets
$` + httpd.TokenEnv + `, or saves it in the file that ` + httpd.TokenFileKey + ` names. A token cannot be
revoked, except by a new key, which revokes all.`,
		Example: "  openssl genpkey -algorithm ed25519 -out key.pem\n" +
			"  yarnfs token -D " + httpd.SigningKeyKey + "=key.pem --user alice\n" +
			"  yarnfs token -D " + httpd.SigningKeyKey + "=key.pem --node worker1.example.com",
		Args: cobra.NoArgs,
		RunE: failing(1, func([]string) error {
			caller, usual := httpd.Caller{Name: user}, "30d"
			if (user == "") == (node == "") {
				return usagef("give either --user NAME or --node HOST")
			} else if node != "" {
				caller, usual = httpd.Caller{Name: node, Node: true}, "3650d"
			} else if err := httpd.CheckUser(user); err != nil {
				return usagef("--user: %w", err)
			}
			life, ok := hadoopconf.ParseDuration(cmp.Or(lifetime, usual), time.Second)
			if !ok || life < time.Second {
				return usagef("--lifetime %q is not a duration such as 90m, 12h or 30d", lifetime)
			}
			conf, err := g.config()
			if err != nil {
				return err
			}
			key, err := httpd.SigningKey(conf)
			if err != nil {
				return err
			} else if key == nil {
				return conf.Invalid(httpd.SigningKeyKey, "the file of the resource manager's key")
			}
			token, err := httpd.Mint(key, caller, life)
			if err == nil {
				_, err = fmt.Println(token)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&user, "user", "", "the user's `NAME`")
	cmd.Flags().StringVar(&node, "node", "", "the node's `HOST`, or * for any")
	cmd.Flags().StringVar(&lifetime, "lifetime", "", "a `DURATION` such as 12h (default 30d for a user, 3650d for a node)")
	return cmd
}

package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/front"
	"sluice/internal/node"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

func nodeGrant(a *app) *cobra.Command {
	var scopes []string
	var name string
	cmd := &cobra.Command{
		Use:     "grant KEY --scopes A,B",
		Short:   "Set the scopes that a key holds on this node",
		Long:    "Set a key's scopes, in place of any that it had. Each is SOURCE.read or SOURCE.write, and --scopes '' revokes them all.",
		Example: "  sluice node grant npub1… --scopes service.read,service.write --name laptop\n  sluice node grant npub1… --scopes ''",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			subject, err := nostr.ParsePublic(args[0])
			if err == nil && name != "" {
				err = front.CheckCallerName(name)
			}
			if err != nil {
				return usageError{err}
			}
			key, err := a.nodeKey()
			if err != nil {
				return err
			}
			if err := a.checkScopes(scopes); err != nil {
				return err
			}
			check, err := a.authorize(cmd.Context(), "node grant", rawjson.From(map[string][]string{subject: scopes}))
			if err != nil {
				return err
			}
			if err := node.OpenRights(a.state, key.Public()).Grant(key, subject, name, scopes, person(), check); err != nil {
				return err
			}
			fmt.Fprintf(a.out, "%s now holds %s.\n", nostr.Npub(subject), visible.Line(cmp.Or(strings.Join(scopes, ", "), "no scope")))
			return nil
		},
	}
	cmd.Flags().StringSliceVar(&scopes, "scopes", nil, "the `scopes`, each SOURCE.read or SOURCE.write")
	cmd.Flags().StringVar(&name, "name", "", "what rules and the ledger call this key (default its npub)")
	_ = cmd.MarkFlagRequired("scopes") // it is defined just above
	return cmd
}

// checkScopes refuses a scope that no operation could have, and points out one whose source is not here yet.
func (a *app) checkScopes(scopes []string) error {
	for i := range scopes {
		scopes[i] = strings.TrimSpace(scopes[i])
		source, read := strings.CutSuffix(scopes[i], ".read")
		if !read {
			source = strings.TrimSuffix(source, ".write")
		}
		if names := sourceNames(a.config); source == scopes[i] || strings.Contains(source, "*") {
			return usagef("%q is not a scope; write SOURCE.read or SOURCE.write, with no wildcard", scopes[i])
		} else if !slices.Contains(names, source) {
			fmt.Fprintf(a.err, "sluice: there is no source %q yet; %s\n", source, config.Suggest(source, names))
		}
	}
	return nil
}

type grantRow struct {
	Key    string   `json:"key"`
	Name   string   `json:"name,omitzero"`
	Scopes []string `json:"scopes"`
	By     string   `json:"by"`
	// These are set for a delegation.
	Delegation string    `json:"delegation,omitzero"`
	Until      time.Time `json:"until,omitzero"`
}

func nodeGrants(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "grants",
		Short:   "List the grants and delegations in force",
		Example: "  sluice node grants",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			key, err := a.nodeKey()
			if err != nil {
				return err
			}
			rights, err := node.OpenRights(a.state, key.Public()).Now(&a.config.Node)
			if err != nil {
				return err
			}
			var rows []grantRow
			for _, r := range rights.InForce(time.Now()) {
				row := grantRow{Key: r.Subject, Name: r.Name, Scopes: r.Scopes, By: r.Event.PubKey}
				if r.Event.Kind == operation.Delegation {
					row.Delegation, row.Until = r.Event.ID, time.Unix(r.Expiry, 0).UTC()
				}
				rows = append(rows, row)
			}
			return list(a, l, rows, []string{"KEY", "NAME", "UNTIL", "SCOPES", "DELEGATION"}, func(r grantRow) []string {
				until := "no end"
				if r.Delegation != "" {
					until = localTime(r.Until)
				}
				return []string{nostr.Npub(r.Key), r.Name, until, strings.Join(r.Scopes, ","), r.Delegation}
			})
		},
	}
	l.flags(cmd, 0)
	return cmd
}

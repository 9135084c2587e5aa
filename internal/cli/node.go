package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"sluice/internal/node"
	"sluice/internal/nostr"
)

func init() { register(nodeCommand) }

const nodeAddress = "127.0.0.1:4848"

func nodeCommand(a *app) *cobra.Command {
	var listen, relay string
	cmd := group("node", "Take signed operations over Nostr", nodeKey(a), nodeCatalogue(a), nodeGrant(a), nodeGrants(a),
		nodeAnswer(a, true), nodeAnswer(a, false), nodeDelegate(a), nodeRevoke(a))
	cmd.Long = "Offer this Sluice's sources to other machines, as operations named SOURCE.TOOL. A key runs only\n" +
		"what `sluice node grant` gives it, and every change waits for an approval."
	cmd.Example = "  sluice node grant npub1… --scopes service.read,service.write\n  sluice node"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.serveNode(cmd.Context(), listen, relay) }
	cmd.Flags().StringVar(&listen, "listen", "", "the `address` of the node's own relay (default "+nodeAddress+")")
	cmd.Flags().StringVar(&relay, "relay", "", "use the relay at this `URL` instead")
	cmd.MarkFlagsMutuallyExclusive("listen", "relay")
	return cmd
}

func (a *app) nodeKey() (*nostr.Key, error) {
	state, err := a.open()
	if err != nil {
		return nil, err
	}
	key, err := a.config.Node.Key.Open(state.Keys.Seed("nostr node"), a.expand)
	if err != nil {
		return nil, fmt.Errorf("node.key: %w", err)
	}
	return key, nil
}

func (a *app) serveNode(ctx context.Context, listen, relay string) error {
	if relay != "" && nostr.CheckURL(relay) != nil {
		return usageError{nostr.CheckURL(relay)}
	}
	key, err := a.nodeKey()
	if err != nil {
		return err
	}
	settings := a.config.Node
	var signers []*nostr.Bunker
	for _, address := range settings.Signers {
		signer, err := a.bunker(address)
		if err != nil {
			return fmt.Errorf("node.signers: %w", err)
		}
		signers = append(signers, signer)
	}
	g, err := a.gate(ctx)
	if err != nil {
		return err
	}
	vault, err := a.vault()
	if err != nil {
		return err
	}
	n := node.New(g, a.state, vault, key, signers)
	if relay = cmp.Or(relay, string(settings.Relay)); relay != "" && listen == "" {
		fmt.Fprintf(a.err, "sluice: node %s takes operations at %s\n", key.Public(), relay)
		return n.Attach(ctx, relay)
	}
	ln, err := listenOn(cmp.Or(listen, settings.Listen, nodeAddress))
	if err != nil {
		return err
	}
	defer ln.Close()
	fmt.Fprintf(a.err, "sluice: node %s takes operations at ws://%s\n", key.Public(), ln.Addr())
	return n.Serve(ctx, ln)
}

func nodeKey(a *app) *cobra.Command {
	var agent bool
	cmd := &cobra.Command{
		Use:     "key",
		Short:   "Print this node's public key, or the one that the ops source signs with",
		Example: "  sluice node key\n  sluice node key --agent",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			key, err := a.nodeKey()
			if err != nil {
				return err
			}
			if agent {
				settings, err := new(opsFlags).settings(a, nil, true)
				if err != nil {
					return err
				}
				key = settings.Agent
			}
			fmt.Fprintln(a.out, key.Public())
			return nil
		},
	}
	cmd.Flags().BoolVar(&agent, "agent", false, "print the ops source's key, for a node to grant scopes to")
	return cmd
}

func nodeCatalogue(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "catalogue",
		Aliases: []string{"catalog"},
		Short:   "Print the node's operations and their digest, as JSON",
		Example: "  sluice node catalogue > catalogue.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key, err := a.nodeKey()
			if err != nil {
				return err
			}
			g, err := a.gate(cmd.Context())
			if err != nil {
				return err
			}
			vault, err := a.vault()
			if err != nil {
				return err
			}
			catalogue, err := node.NewMenu(g, vault, key.Public()).Catalogue(cmd.Context())
			if err != nil {
				return err
			}
			return printJSON(a, catalogue)
		},
	}
	cmd.Flags().Bool("json", false, "has no effect: the catalogue is always JSON")
	return cmd
}

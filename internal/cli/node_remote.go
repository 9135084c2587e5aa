package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/node"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/source/ops"
)

// remote is a command that signs one event for a node elsewhere.
type remote struct {
	opsFlags
	key string
}

func (r *remote) add(cmd *cobra.Command) {
	r.addRelay(cmd.Flags())
	cmd.Flags().StringVar(&r.key, "key", "", "sign with the Nostr key in this `file` (default $SLUICE_APPROVER_KEY, or the ops source's key)")
}

// send publishes the event that build returns, and returns it.
func (r *remote) send(ctx context.Context, a *app, build func(*ops.Settings, *nostr.Conn) (*nostr.Event, error)) (*nostr.Event, error) {
	if named := cmp.Or(r.key, os.Getenv("SLUICE_APPROVER_KEY")); named != "" {
		text, err := a.nostrSecret(named)
		if errors.Is(err, approval.ErrOtherKind) || strings.HasPrefix(text, "bunker://") {
			return nil, errors.New("--key must name a file that holds a Nostr secret key, in hex or as nsec")
		} else if err != nil {
			return nil, err
		}
		r.Key = config.NostrKey(text)
	}
	settings, err := r.settings(a, nil, true)
	if err != nil {
		return nil, err
	}
	relay := nostr.NewClient(string(settings.Relay), settings.Agent, nil)
	defer relay.Close()
	conn, err := relay.Conn(ctx, 0)
	if err != nil {
		return nil, err
	}
	e, err := build(settings, conn)
	if err == nil { // a person may have taken a while
		conn, err = relay.Conn(ctx, time.Second)
	}
	if err != nil {
		return nil, err
	}
	return e, conn.Publish(ctx, settings.Agent.Sign(e))
}

func eventID(_ *cobra.Command, args []string) error {
	if len(args) != 1 || !nostr.IsID(args[0]) {
		return errors.New("give one id, of 64 lower-case hex digits")
	}
	return nil
}

func nodeAnswer(a *app, approve bool) *cobra.Command {
	var r remote
	var reason string
	var yes bool
	verb := map[bool]string{true: "approve", false: "reject"}[approve]
	cmd := &cobra.Command{
		Use:     verb + " ID",
		Short:   "From another machine, " + verb + " a parked operation as an admin",
		Example: "  sluice node " + verb + " 5c1f… --key ~/admin.nsec",
		Args:    eventID,
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := r.send(cmd.Context(), a, func(s *ops.Settings, conn *nostr.Conn) (*nostr.Event, error) {
				if approve {
					text, err := node.Inspect(cmd.Context(), conn, s.Agent, string(s.Server), args[0])
					if err != nil {
						return nil, err
					}
					fmt.Fprintln(a.out, text)
					if err := a.confirm(yes || !a.interactive(), "Approve it?"); err != nil {
						return nil, err
					}
				}
				return operation.Answer(args[0], approve, reason), nil
			})
			if err == nil {
				fmt.Fprintln(a.out, "The relay has your answer.")
			}
			return err
		},
	}
	r.add(cmd)
	cmd.Flags().StringVar(&reason, "reason", "", "a note, which is not encrypted and goes in the node's ledger")
	yesFlag(cmd, &yes)
	return cmd
}

func nodeDelegate(a *app) *cobra.Command {
	var r remote
	var scopes []string
	lasts := config.Duration(24 * time.Hour)
	cmd := &cobra.Command{
		Use:     "delegate KEY --scopes A,B",
		Short:   "Lend scopes that you hold to another key, and print the delegation's id",
		Example: "  sluice node delegate npub1… --scopes service.read --for 7d",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			delegate, err := nostr.ParsePublic(args[0])
			if err != nil {
				return usageError{err}
			} else if len(scopes) == 0 || lasts == 0 || lasts.D() > operation.MaxDelegation {
				return usagef("a delegation needs --scopes, and lasts for up to 30d")
			}
			scopes = ops.Split(strings.Join(scopes, ","))
			e, err := r.send(cmd.Context(), a, func(s *ops.Settings, _ *nostr.Conn) (*nostr.Event, error) {
				if s.Server == "" {
					return nil, usagef("name the node with --server-pubkey or ops.server")
				}
				return operation.NewDelegation(string(s.Server), delegate, scopes, lasts.D()), nil
			})
			if err == nil {
				fmt.Fprintln(a.out, e.ID)
			}
			return err
		},
	}
	r.add(cmd)
	cmd.Flags().StringSliceVar(&scopes, "scopes", nil, "the `scopes` to lend")
	cmd.Flags().Var(&lasts, "for", "how long it lasts")
	return cmd
}

func nodeRevoke(a *app) *cobra.Command {
	var r remote
	cmd := &cobra.Command{
		Use:     "revoke ID",
		Short:   "End a delegation, as its delegator or an admin",
		Example: "  sluice node revoke 9b3e…",
		Args:    eventID,
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := r.send(cmd.Context(), a, func(*ops.Settings, *nostr.Conn) (*nostr.Event, error) {
				return nostr.NewEvent(operation.Revocation, "", nostr.Tag{"e", args[0]}), nil
			})
			if err == nil {
				fmt.Fprintln(a.out, "The relay has the revocation.")
			}
			return err
		},
	}
	r.add(cmd)
	return cmd
}

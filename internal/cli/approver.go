package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/textfile"
)

func init() { register(approverCommand) }

func approverCommand(a *app) *cobra.Command {
	return group("approver", "Enrol the keys that sign approvals", approverAdd(a), approverList(a), approverRemove(a))
}

// readApproverKey takes a public key, or the name of a file that holds one.
func readApproverKey(arg string) (approval.Key, error) {
	key, err := approval.ParseKey(arg)
	if !errors.Is(err, approval.ErrOtherKind) {
		return key, err
	}
	text, err := textfile.Read(config.ExpandHome(arg), maxKeyFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("the key is neither a public key nor a file; give one such as ~/.ssh/id_ed25519.pub")
	} else if err != nil {
		return nil, err
	}
	if key, err = approval.ParseKey(strings.TrimSpace(string(text))); err != nil {
		return nil, fmt.Errorf("%s: %w", arg, err)
	}
	return key, nil
}

func approverAdd(a *app) *cobra.Command {
	var keyFile string
	var yes bool
	cmd := &cobra.Command{
		Use:     "add NAME PUBLIC-KEY",
		Short:   "Enrol a person's key; from the first one on, only signatures count",
		Example: "  sluice approver add on-call ~/.ssh/id_ed25519_sk.pub",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := readApproverKey(args[1])
			if err != nil {
				return err
			}
			desk, err := a.desk()
			if err != nil {
				return err
			}
			enrolled, err := desk.Approvers()
			if err != nil {
				return err
			}
			sign := a.signer(cmd.Context(), desk, keyFile)
			if len(enrolled) == 0 {
				sign = a.firstSigner(cmd.Context(), approval.Approver{Name: args[0], Key: key.String()}, keyFile, yes)
			}
			if err := desk.Enrol(args[0], key, sign); err != nil {
				return err
			}
			fmt.Fprintf(a.out, "Enrolled %s with %s.\n", args[0], approval.Fingerprint(key.String()))
			if len(enrolled) == 0 {
				fmt.Fprintln(a.out, "From now on only signatures count, and earlier approvals no longer do. Enrol a spare key, in case you lose this one.")
			}
			return nil
		},
	}
	keyFlag(cmd, &keyFile)
	cmd.Flags().BoolVar(&yes, "yes", false, "enrol a first key without a trial signature")
	return cmd
}

// firstSigner tries the first key out, since one that nobody can sign with would lock everyone out.
func (a *app) firstSigner(ctx context.Context, first approval.Approver, keyFile string, yes bool) approval.Signer {
	return func(s *approval.Statement) (approval.Word, error) {
		if yes {
			return word(), nil
		}
		w, err := a.sign(ctx, keyFile, []approval.Approver{first}, s)
		if err == nil && w.Key == first.Key {
			return word(), nil
		}
		fmt.Fprintln(a.err, "That key could not sign here: it is not in ssh-agent, and --key does not name it. Once it is enrolled, nothing can be approved without it.")
		return word(), a.confirm(false, "Enrol it anyway?")
	}
}

func approverList(a *app) *cobra.Command {
	var l listing
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the enrolled keys",
		Example: "  sluice approver list",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			desk, err := a.desk()
			if err != nil {
				return err
			}
			approvers, err := desk.Approvers()
			if err != nil {
				return err
			}
			return list(a, l, approvers, []string{"NAME", "ADDED", "KEY"}, func(p approval.Approver) []string {
				return []string{p.Name, localTime(p.Added), approval.Fingerprint(p.Key)}
			})
		},
	}
	l.flags(cmd, 0)
	return cmd
}

func approverRemove(a *app) *cobra.Command {
	var keyFile string
	var yes bool
	cmd := &cobra.Command{
		Use:     "remove {NAME | FINGERPRINT}",
		Short:   "Remove a key; what it signed stops counting",
		Example: "  sluice approver remove on-call",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			desk, err := a.desk()
			if err != nil {
				return err
			}
			all, err := desk.Approvers()
			if err != nil {
				return err
			}
			named := slices.DeleteFunc(slices.Clone(all), func(p approval.Approver) bool {
				return p.Name != args[0] && approval.Fingerprint(p.Key) != args[0]
			})
			if len(named) != 1 {
				return fmt.Errorf("%q names %d enrolled keys; give the fingerprint of one, from `sluice approver list`", args[0], len(named))
			}
			if err := a.confirm(yes || len(all) > 1, "This is the last approver, so unsigned approvals would count again. Remove it?"); err != nil {
				return fmt.Errorf("this is the last approver: %w", err)
			}
			if err := desk.Remove(named[0], a.signer(cmd.Context(), desk, keyFile)); err != nil {
				return err
			}
			fmt.Fprintf(a.out, "Removed %s's key %s.\n", named[0].Name, approval.Fingerprint(named[0].Key))
			return nil
		},
	}
	keyFlag(cmd, &keyFile)
	cmd.Flags().BoolVar(&yes, "yes", false, "remove the last approver without asking")
	return cmd
}

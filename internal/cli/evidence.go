package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/notebook"
	"sluice/internal/evidence/service"
	"sluice/internal/gate"
	"sluice/internal/rawjson"
	"sluice/internal/source/evidence"
	"sluice/internal/token"
	"sluice/internal/web"
)

func init() {
	register(evidenceCommand)
	var anonymous *evidence.Anonymous
	builtins[evidence.Name] = builtin{
		open: func(a *app, cfg *config.Config, alone bool) (gate.Source, error) {
			connection, err := a.connectEvidence(cfg, alone)
			if err != nil {
				return nil, err
			}
			return evidence.New(connection, anonymous != nil)
		},
		http: func(a *app) (_ *httpMode, err error) {
			if anonymous, err = evidence.AnonymousMode(); anonymous == nil {
				return nil, err
			}
			a.adjust = anonymous.Adjust
			return &httpMode{listen: anonymous.Listen, public: true}, nil
		},
	}
}

func (a *app) connectEvidence(cfg *config.Config, variables bool) (*evidence.Connection, error) {
	settings, err := evidence.Resolve(cfg.Evidence, variables, a.expand)
	if err != nil {
		return nil, err
	}
	vault, err := a.vault()
	if err != nil {
		return nil, err
	}
	if settings.Token != "" {
		vault.Watch("HAIDAA_TOKEN", settings.Token)
	}
	return evidence.Connect(settings, a.state), nil
}

// withConnection runs a command against the configured service.
func withConnection(a *app, run func(*cobra.Command, *evidence.Connection, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := a.load(); err != nil {
			return err
		}
		connection, err := a.connectEvidence(a.config, true)
		if err != nil {
			return err
		}
		return run(cmd, connection, args)
	}
}

// withNotebook runs a command on the notebook in this home's store, whatever origin is configured.
func withNotebook(a *app, run func(*cobra.Command, *notebook.Notebook, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		state, err := a.open()
		if err != nil {
			return err
		}
		return run(cmd, notebook.Open(state.Store, state.Ledger, state.Keys), args)
	}
}

func evidenceCommand(a *app) *cobra.Command {
	return group("evidence", "Keep, share and check a signed notebook",
		evidenceListCommand(a), evidenceShowCommand(a), evidenceReleaseCommand(a, false), evidenceReleaseCommand(a, true),
		evidenceServeCommand(a), evidenceKeyCommand(a), evidenceReceiptsCommand(a),
		evidenceVerifyCommand(a), evidenceProofCommand(a), evidenceProjectCommand(a))
}

func evidenceServeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Share the notebook over HTTP, with a public page",
		Long: "Anyone who reaches the address can read what is published. Contributing takes a token from\n" +
			"`sluice token create`. http.hosts and http.tls in sluice.yaml apply.",
		Example: "  sluice token create ana\n  sluice evidence serve --listen 127.0.0.1:7346",
		Args:    cobra.NoArgs,
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:7346", "the `address` to listen on")
	cmd.RunE = withNotebook(a, func(cmd *cobra.Command, n *notebook.Notebook, _ []string) error {
		tokens, settings := token.Open(a.state.Store, a.state.Ledger), a.config.HTTP
		s := &service.Service{Notebook: n, Limiter: service.NewLimiter(), Bearer: func(secret string) (bool, error) {
			t, err := tokens.Find(token.Hash(secret))
			return t != nil && (t.Sources == nil || slices.Contains(t.Sources, evidence.Name)), err
		}}
		ln, err := listenOn(*listen)
		if err != nil {
			return err
		}
		defer ln.Close()
		scheme := "http"
		if settings.TLS != nil {
			if ln, err = web.Secure(ln, string(settings.TLS.Cert), string(settings.TLS.Key)); err != nil {
				return err
			}
			scheme = "https"
		} else if !web.OnLoopback(ln) {
			fmt.Fprintln(a.err, "sluice: clients on other machines insist on https; set http.tls, or put a TLS proxy in front")
		}
		fmt.Fprintf(a.err, "sluice: serving evidence at %s://%s\n", scheme, ln.Addr())
		return web.Serve(cmd.Context(), ln, web.Guard{Hosts: settings.Hosts, Origins: settings.Origins, SameOrigin: true}.Wrap(s.Handler()))
	})
	return cmd
}

func evidenceKeyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "key",
		Short:   "Print the notebook's public key and namespace, which others need to verify its receipts",
		Example: "  sluice evidence key > notebook.json",
		Args:    cobra.NoArgs,
		RunE: withNotebook(a, func(_ *cobra.Command, n *notebook.Notebook, _ []string) error {
			return printJSON(a, haidaa.Context{ServerKey: n.ServerKey, Namespace: n.Namespace})
		}),
	}
}

func evidenceReceiptsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "receipts",
		Short:   "Print the notebook's chain of receipts, one a line",
		Example: "  sluice evidence receipts > chain.jsonl",
		Args:    cobra.NoArgs,
		RunE: withNotebook(a, func(_ *cobra.Command, n *notebook.Notebook, _ []string) error {
			return n.Receipts(func(receipt rawjson.Value) error {
				_, err := fmt.Fprintf(a.out, "%s\n", receipt)
				return err
			})
		}),
	}
}

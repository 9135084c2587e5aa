package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sluice/internal/config"
	"sluice/internal/front"
	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/nostr"
	"sluice/internal/nostr/httpauth"
	"sluice/internal/policy"
	"sluice/internal/source/ops"
	"sluice/internal/web"
)

func init() {
	f := new(opsFlags)
	builtins["ops"] = builtin{open: f.open, flags: f.add, args: f.moreHosts, http: f.serve, foreign: true}
	serveExtras = append(serveExtras, func(_ context.Context, a *app, h *front.HTTP, _ *http.ServeMux) error {
		h.Authenticators = append(h.Authenticators, nip98{a})
		return nil
	})
}

// opsFlags are those of `nostrhost-mcp serve`, and a few for the catalogue.
type opsFlags struct {
	config.Ops
	seconds float64
	stdio   bool
	port    string
	hosts   []string
}

// addRelay adds the flags that say which node to talk to.
func (f *opsFlags) addRelay(flags *pflag.FlagSet) {
	flags.StringVar((*string)(&f.Relay), "control-relay", "", "the relay's `URL` (default $NOSTRHOST_CONTROL_RELAY, or "+ops.DefaultRelay+")")
	flags.Var(&f.Server, "server-pubkey", "the node's key, whose results are believed (default $NOSTRHOST_SERVER_PUBKEY)")
}

func (f *opsFlags) add(flags *pflag.FlagSet) {
	f.addRelay(flags)
	flags.StringVar((*string)(&f.Key), "agent-sk", "", "the `key` that signs, best as '${secret:VAULT/KEY}' (default $NOSTRHOST_AGENT_SK, or one of Sluice's own)")
	flags.Var(&f.Actor, "actor-pubkey", "whom operations are for, where NIP-98 does not say")
	flags.Float64Var(&f.seconds, "event-timeout", 0, "how many `seconds` to wait for a result (default 90)")
	flags.StringVar((*string)(&f.Catalogue), "catalogue", "", "read the catalogue from this `file`, instead of asking a Sluice node")
	flags.BoolVar(&f.Plaintext, "plaintext", false, "allow arguments and results in the clear on a relay that is not on loopback")
	flags.BoolVar(&f.stdio, "stdio", false, "serve over stdio, which is the default")
	flags.StringVar(&f.port, "http", "", "serve HTTP with NIP-98 on this `port` of 127.0.0.1")
	flags.StringSliceVar(&f.hosts, "http-allowed-hosts", nil, "further `names` to take in the Host header (default $NOSTRHOST_MCP_ALLOWED_HOSTS)")
}

// moreHosts takes `--http-allowed-hosts a b c`, whose later names parse as arguments.
func (f *opsFlags) moreHosts(args []string) error {
	if len(args) > 0 && f.hosts == nil {
		return errors.New("`sluice mcp ops` takes only flags")
	}
	f.hosts = append(f.hosts, args...)
	return nil
}

// settings reads cfg, or else sluice.yaml. It also honours NostrHost's variables and operator.toml if the source is alone.
func (f *opsFlags) settings(a *app, cfg *config.Config, alone bool) (*ops.Settings, error) {
	state, err := a.open()
	if err != nil {
		return nil, err
	}
	if f.seconds != 0 {
		f.Timeout = config.Duration(min(max(f.seconds, 1), 1e6) * float64(time.Second))
	}
	return ops.Resolve(f.Ops, cmp.Or(cfg, a.config).Ops, alone, state.Keys, a.expand)
}

func (f *opsFlags) open(a *app, cfg *config.Config, alone bool) (gate.Source, error) {
	settings, err := f.settings(a, cfg, alone)
	if err != nil {
		return nil, err
	}
	vault, err := a.vault()
	if err != nil {
		return nil, err
	}
	vault.Watch("NOSTRHOST_AGENT_SECRET", fmt.Sprintf("%x", settings.Agent.Secret()))
	return ops.New(settings, a.state.Store), nil
}

func (f *opsFlags) serve(a *app) (*httpMode, error) {
	if f.port == "" {
		return nil, nil
	} else if _, err := strconv.ParseUint(f.port, 10, 16); err != nil || f.stdio {
		return nil, usagef("--http takes a port, such as 8930, and does not go with --stdio")
	}
	settings, err := f.settings(a, nil, true)
	if err != nil {
		return nil, err
	} else if !settings.Dedicated {
		return nil, errors.New("--http signs for others, so it needs a key of its own; set --agent-sk, NOSTRHOST_AGENT_SK or ops.key")
	}
	if f.hosts == nil {
		f.hosts = ops.Split(os.Getenv("NOSTRHOST_MCP_ALLOWED_HOSTS"))
	}
	return &httpMode{listen: "127.0.0.1:" + f.port, hosts: f.hosts, authenticators: []front.Authenticator{nip98{a}}}, nil
}

// nip98 knows a caller by the Nostr key that signed its request. Any key will
// do, so it reaches only the ops source, whose node decides what it may run.
type nip98 struct{ app *app }

// Authenticate implements front.Authenticator.
func (n nip98) Authenticate(c front.Credentials) (*front.Identity, error) {
	if !httpauth.Offered(c.Authorization) || !n.app.sources.gate.Has("ops") {
		return nil, nil
	}
	body, err := c.Body()
	if _, large := errors.AsType[*mcp.TooLarge](err); large || len(body) > 1<<20 {
		return nil, &front.Challenge{Status: http.StatusRequestEntityTooLarge, Err: errors.New("the body of a NIP-98 request is at most 1 MiB")}
	} else if err != nil {
		return nil, err
	}
	urls := []string{c.URL()}
	// Under any name but a loopback one, there may be a TLS proxy in front.
	if u, err := url.Parse(urls[0]); err == nil && !web.Loopback(u.Hostname()) {
		urls = slices.Insert(urls, 0, strings.Replace(urls[0], "http://", "https://", 1))
	}
	key, err := httpauth.Check(n.app.state.Store, c.Method(), urls, c.Authorization, body, time.Now())
	if err != nil {
		return nil, &front.Challenge{Status: http.StatusUnauthorized, Header: "Nostr", Err: err}
	}
	return &front.Identity{Caller: &policy.Caller{Name: nostr.URI(key), Key: key}, Sources: []string{"ops"}}, nil
}

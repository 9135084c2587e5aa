package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/durable"
	"sluice/internal/pin"
	"sluice/internal/rawjson"
	"sluice/internal/signed"
	"sluice/internal/textfile"
	"sluice/internal/visible"
)

func init() { register(publisherCommand) }

func publisherCommand(a *app) *cobra.Command {
	return group("publisher", "Sign the tools of a server that you publish", publisherKeygenCommand(a), publisherSignCommand(a))
}

func publisherKeygenCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "keygen FILE",
		Short:   "Write a private key to FILE, and its public key to FILE.pub",
		Example: "  sluice publisher keygen acme.key",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			for _, path := range []string{args[0], args[0] + ".pub"} {
				if _, err := os.Lstat(path); err == nil {
					return fmt.Errorf("%s already exists; name another file", path)
				}
			}
			private, public, err := signed.NewKey()
			if err == nil {
				err = durable.WriteFile(args[0], private, 0o600)
			}
			if err == nil {
				err = durable.WriteFile(args[0]+".pub", public, 0o644)
			}
			if err != nil {
				return err
			}
			key, err := signed.PublisherKey("", public)
			fmt.Fprintf(a.out, "Made the key %s.\nKeep %s secret, and give operators %[2]s.pub.\n", key.ID, args[0])
			return err
		},
	}
}

func publisherSignCommand(a *app) *cobra.Command {
	var keyFile, registryFile string
	var scopes []string
	var release signed.Claims
	cmd := &cobra.Command{
		Use:   "sign --key FILE --server ID --version X.Y.Z (SOURCE | URL | -- CMD...)",
		Short: "Sign a running server's tools into a registry file",
		Long: "Sign a running server's tools into a registry file. A tool that changed since the file was\n" +
			"last written gets the new version and names its prior hash; the others keep their signatures.",
		Example: "  sluice publisher sign --key acme.key --server mcp://acme/pay --version 1.0.0 --scope 'refund=payments:write' -- ./pay-server",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := textfile.Read(keyFile, maxKeyFile)
			if err != nil {
				return err
			}
			key, err := signed.ParsePrivate(text)
			if err != nil {
				return fmt.Errorf("%s: %w", keyFile, err)
			}
			registry, err := signed.ReadRegistry(registryFile)
			if errors.Is(err, fs.ErrNotExist) {
				registry = signed.NewRegistry()
			} else if err != nil {
				return err
			}
			tools, err := a.toolsToSign(cmd, args)
			if err != nil {
				return err
			}
			needs, err := scopesByTool(scopes, tools)
			if err != nil {
				return err
			}
			count := 0
			for _, tool := range tools {
				release.Tool, release.Hash, release.Scopes = tool.Name, tool.Hash, needs[tool.Name]
				if changed, err := registry.Publish(key, release); err != nil {
					return err
				} else if changed {
					count++
				}
			}
			if err := durable.WriteFile(registryFile, []byte(visible.JSON(rawjson.From(registry))+"\n"), 0o644); err != nil {
				return err
			}
			fmt.Fprintf(a.out, "%s: %d signed, %d unchanged.\n", registryFile, count, len(tools)-count)
			return nil
		},
	}
	f := cmd.Flags()
	f.StringVar(&keyFile, "key", "", "the private key's `file`")
	f.StringVar(&release.Server, "server", "", "the server's `identity`, such as mcp://acme/pay")
	f.StringVar(&release.Semver, "version", "", "the semantic `version` of this release")
	f.StringVar(&release.Schema, "schema", "1", "your own `label` for the version of the server's schemas")
	f.StringArrayVar(&scopes, "scope", nil, "declare `TOOL=SCOPE,...`, with * for any text in TOOL; other tools keep their scopes")
	f.StringVar(&registryFile, "registry", "signatures.json", "the `file` to write, or to continue")
	for _, name := range []string{"key", "server", "version"} {
		_ = cmd.MarkFlagRequired(name) // fails only for an unknown flag
	}
	return cmd
}

// toolsToSign lists a server as a plain client and as capable ones of each era, which may be shown more.
func (a *app) toolsToSign(cmd *cobra.Command, args []string) ([]pin.Item, error) {
	name := "publisher"
	server, err := wrappedServer(args)
	if len(args) == 1 && cmd.ArgsLenAtDash() < 0 && !strings.Contains(args[0], "://") {
		name = args[0]
		server, err = a.configured(name)
	}
	if err != nil {
		return nil, err
	}
	var tools []pin.Item
	hashes := map[string]string{}
	const capable = "apps,elicitation,elicitation.url,roots,sampling,sampling.tools,tasks"
	for _, profile := range []string{"", capable, capable + ",modern"} {
		items, err := a.listLive(cmd.Context(), name, server, profile)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			switch first := hashes[item.Name]; {
			case item.Kind != pin.Tool:
			case first == "":
				tools, hashes[item.Name] = append(tools, item), item.Hash
			case first != item.Hash:
				fmt.Fprintf(a.err, "sluice: %s differs by client; only its first form is signed, and the other will be unverified\n", visible.Line(item.Name))
			}
		}
	}
	if len(tools) == 0 {
		return nil, errors.New("the server offers no tools to sign")
	}
	return tools, nil
}

func scopesByTool(flags []string, tools []pin.Item) (map[string][]string, error) {
	needs := map[string][]string{}
	for _, flag := range flags {
		pattern, scopes, ok := strings.Cut(flag, "=")
		matched := false
		for _, tool := range tools {
			if config.Match(pattern, tool.Name) {
				all := append(strings.Fields(strings.ReplaceAll(scopes, ",", " ")), needs[tool.Name]...)
				slices.Sort(all)
				matched, needs[tool.Name] = true, slices.Compact(all)
			}
		}
		if !ok || !matched {
			return nil, usagef("--scope %s: write TOOL=SCOPE, for a tool that the server offers", flag)
		}
	}
	return needs, nil
}

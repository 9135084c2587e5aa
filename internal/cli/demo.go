package cli

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"sluice/internal/demo"
)

func init() {
	register(func(a *app) *cobra.Command {
		return &cobra.Command{
			Use:     "demo",
			Short:   "Take a tour in a throwaway home",
			Long:    "Run real calls through the real gate, to a small server in this binary. It needs no network and leaves nothing behind.",
			Example: "  sluice demo",
			Args:    cobra.NoArgs,
			RunE:    func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), a.out) },
		}
	})
	workers[demo.ServerName] = func([]string) int {
		if errors.Is(demo.Serve(os.Stdin, os.Stdout), io.EOF) {
			return 0
		}
		return 1
	}
}

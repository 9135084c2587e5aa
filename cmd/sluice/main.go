// Sluice is a gate between AI agents and their MCP tools.
package main

import (
	"os"

	"sluice/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

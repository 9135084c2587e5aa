package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// Each reference takes a server's URL and serves HTTP, or its command line and serves stdio.
func init() { roles["relay"], roles["sdk"] = runRelay, runSDK }

// runRelay only copies bytes.
func runRelay(args []string) error {
	if !strings.Contains(args[0], "://") {
		cmd := exec.Command(args[0], args[1:]...)
		// Wrapped, or the child would get our descriptors and there would be no hop.
		cmd.Stdin, cmd.Stdout = struct{ io.Reader }{os.Stdin}, struct{ io.Writer }{os.Stdout}
		return cmd.Run()
	}
	u, urlErr := url.Parse(args[0])
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(urlErr, err); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%s://%s/mcp\n", u.Scheme, ln.Addr())
	for {
		near, err := ln.Accept()
		if err != nil {
			return err
		}
		far, err := net.Dial("tcp", u.Host)
		if err != nil {
			return err
		}
		for _, way := range [][2]net.Conn{{near, far}, {far, near}} {
			go func() {
				_, _ = io.Copy(way[0], way[1])
				_ = way[0].Close()
			}()
		}
	}
}

// runSDK is a pass-through on the official Go SDK, with no checks of its own.
func runSDK(args []string) error {
	ctx, self, overHTTP := context.Background(), &sdk.Implementation{Name: "pass-through", Version: "1"}, strings.Contains(args[0], "://")
	var transport sdk.Transport = &sdk.CommandTransport{Command: exec.Command(args[0], args[1:]...)}
	if overHTTP {
		transport = &sdk.StreamableClientTransport{Endpoint: args[0], HTTPClient: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}
	}
	upstream, err := sdk.NewClient(self, nil).Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	front := sdk.NewServer(self, nil)
	for tool, err := range upstream.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		front.AddTool(tool, func(ctx context.Context, r *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return upstream.CallTool(ctx, &sdk.CallToolParams{Name: r.Params.Name, Arguments: r.Params.Arguments})
		})
	}
	if !overHTTP {
		return front.Run(ctx, &sdk.StdioTransport{})
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "http://%s/mcp\n", ln.Addr())
	return http.Serve(ln, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return front }, &sdk.StreamableHTTPOptions{JSONResponse: true}))
}

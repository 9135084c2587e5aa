package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"sluice/internal/gate"
	"sluice/internal/rawjson"
)

// route is the way from client to server that a case is timed on.
type route struct {
	httpFront, httpServer bool
	modern, tls           bool
	serverFlags           []string
}

// hop is what stands between client and server, running and connected.
type hop struct {
	name string
	*client
	process *exec.Cmd
	// prefix is what it puts before the server's tool names.
	prefix string
	// home is set for Sluice.
	home *home
}

// peer is another gateway, given on the command line.
type peer struct {
	name, command, path string
	http                bool
}

func (e *env) addPeer(text string) error {
	label, command, _ := strings.Cut(text, "=")
	name, kind, _ := strings.Cut(label, ":")
	path, http := strings.CutPrefix(kind, "http")
	if command == "" || !http && kind != "stdio" {
		return errors.New("write NAME:http=COMMAND or NAME:stdio=COMMAND")
	}
	e.peers = append(e.peers, peer{name, command, cmp.Or(path, "/mcp"), http})
	return nil
}

// server returns the server for a route: its URL, running, or else its command line.
func (e *env) server(r route, overHTTP bool, pem string) ([]string, error) {
	argv := append([]string{e.self, "server"}, r.serverFlags...)
	if !overHTTP {
		return argv, nil
	}
	url, err := e.listening(exec.Command(argv[0], append(argv[1:], "-http", "-tls", pem)...))
	return []string{url}, err
}

// hops starts the relay, Sluice and, if asked, the other gateways, in that order.
func (e *env) hops(r route, others bool) ([]*hop, error) {
	var pem string
	var err error
	if r.tls {
		if pem, err = e.certificate(); err != nil {
			return nil, err
		}
	}
	// A relay cannot change transports, so it has the front's on both sides.
	sameKind, err := e.server(r, r.httpFront, pem)
	if err != nil {
		return nil, err
	}
	server := sameKind
	if r.httpServer != r.httpFront {
		if server, err = e.server(r, r.httpServer, pem); err != nil {
			return nil, err
		}
	}
	relay, relayErr := e.reference("relay", r, sameKind)
	sluice, err := e.sluiceHop(e.sluice, r, server, pem)
	hops, err := []*hop{relay, sluice}, errors.Join(relayErr, err)
	for _, build := range e.builds {
		if err == nil {
			sluice, err = e.sluiceHop(build, r, server, pem)
			hops = append(hops, sluice)
		}
	}
	if err != nil || !others || e.builds != nil {
		return hops, err
	}
	passThrough, err := e.reference("sdk", r, server)
	hops = append(hops, passThrough)
	for _, p := range e.peers {
		if p.http == r.httpFront && err == nil {
			var h *hop
			h, err = e.peerHop(p, r, server)
			hops = append(hops, h)
		}
	}
	return hops, err
}

func (e *env) connect(h *hop, r route, path, token string) (_ *hop, err error) {
	if !r.httpFront {
		h.client, err = e.stdio(h.process, r.modern)
		return h, err
	}
	url, err := e.listening(h.process)
	if err == nil {
		h.client, err = e.http(url+path, token, r.modern)
	}
	return h, err
}

func (e *env) reference(role string, r route, server []string) (*hop, error) {
	return e.connect(&hop{name: role, process: exec.Command(e.self, append([]string{role}, server...)...)}, r, "", "")
}

func serverYAML(server []string) string {
	if strings.Contains(server[0], "://") {
		return fmt.Sprintf("{url: %q}", server[0])
	}
	return fmt.Sprintf("{command: %q, args: %s}", server[0], rawjson.From(server[1:]))
}

// sluiceHop has the default policy. A person has allowed write, and the vault holds a secret to look for.
func (e *env) sluiceHop(build string, r route, server []string, pem string) (*hop, error) {
	yaml := "servers: {s: " + serverYAML(server) + "}\n"
	if pem != "" {
		yaml += fmt.Sprintf("http: {tls: {cert: %q, key: %[1]q}}\n", pem)
	}
	h, err := e.newHome(yaml)
	if err != nil {
		return nil, err
	}
	h.sluice = build
	token, err := h.run("", "token", "create", "bench")
	if err == nil {
		_, err = h.run("a made-up key 5f0c2b7e91d4", "secret", "set", "bench/key")
	}
	if err != nil {
		return nil, err
	}
	sluice := &hop{name: filepath.Base(build), home: h, process: h.command("mcp", "s")}
	if r.httpFront {
		sluice.process = h.command("serve", "--listen", "127.0.0.1:0")
	}
	if pem != "" {
		sluice.process.Env = append(sluice.process.Env, "SSL_CERT_FILE="+pem)
	}
	if _, err = e.connect(sluice, r, "/s", token); err == nil {
		_, err = h.run("", "allow", "s/write", "--yes")
	}
	time.Sleep(300 * time.Millisecond) // for the running process to see that
	return sluice, err
}

func (e *env) peerHop(p peer, r route, server []string) (*hop, error) {
	h, homeErr := e.newHome("")
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(homeErr, err); err != nil {
		return nil, err
	}
	listen := ln.Addr().String()
	_ = ln.Close()
	fill := strings.NewReplacer("{listen}", listen, "{port}", strings.Split(listen, ":")[1], "{upstream}", server[0], "{server}", gate.ShellLine(server))
	other := &hop{name: p.name, process: h.program("sh", "-c", "exec "+fill.Replace(p.command))}
	if !p.http {
		other.client, err = e.stdio(other.process, false)
	} else if err = e.start(other.process); err == nil {
		for range 200 {
			if other.client, err = e.http("http://"+listen+p.path, "", r.modern); err == nil {
				break
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the peer %s: %w", p.name, err)
	}
	list, err := other.request("tools/list", nil)
	for tool := range rawjson.Elements(rawjson.Get(list, "tools")) {
		if prefix, ok := strings.CutSuffix(rawjson.Text(rawjson.Get(tool, "name")), "echo"); ok {
			other.prefix = prefix
		}
	}
	return other, err
}

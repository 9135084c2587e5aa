package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

func init() {
	register("wide", wideSuite)
	register("many", manySuite)
}

// wideSuite times what the targets leave out: other routes, sizes and content.
func wideSuite(e *env) error {
	small := []trial{{"16 writes", 16, echoes("write"), nil}, {"1 write", 1, echoes("write"), nil}}
	text := strings.Repeat("a line of a file that is being written\\n", 1<<20/40)
	large := []trial{
		{"256 writes", 256, echoes("write"), nil},
		{"64 KiB of prose", 1, fetches("prose", 64<<10), nil},
		{"16 MiB of prose", 1, fetches("prose", 16<<20), nil},
		{"1 MiB of arguments", 1, func(h *hop, _, _ int) error { return h.expect("write", `{"text":"`+text+`"}`, text[:400]) }, nil},
	}
	for _, kind := range []string{"image", "escapes", "non-ascii", "secrets"} {
		large = append(large, trial{"1 MiB of " + kind, 1, fetches(kind, 1<<20), nil})
	}
	mebibyte := trial{"1 MiB of prose", 1, fetches("prose", 1<<20), nil}
	both := route{httpFront: true, httpServer: true}
	return errors.Join(
		e.race("stdio to HTTP", route{httpServer: true}, false, small...),
		e.race("HTTP to stdio", route{httpFront: true}, false, small...),
		e.race("modern stdio", route{modern: true}, false, append(small, mebibyte)...),
		e.race("modern HTTP", route{httpFront: true, httpServer: true, modern: true}, false, append(small, mebibyte)...),
		e.race("event streams", route{httpFront: true, httpServer: true, serverFlags: []string{"-sse"}}, false, append(small, mebibyte)...),
		e.race("TLS", route{httpFront: true, httpServer: true, tls: true}, false, append(small, mebibyte)...),
		e.race("stdio", route{}, false, large...),
		e.race("HTTP", both, false, large...),
	)
}

// manySuite times many servers, and many clients.
func manySuite(e *env) error {
	yaml := "servers:\n"
	for i := range 50 {
		yaml += fmt.Sprintf("  s%d: %s\n", i, serverYAML([]string{e.self, "server", "-tools", "40"}))
	}
	h, err := e.newHome(yaml)
	if err != nil {
		return err
	}
	token, tokenErr := h.run("", "token", "create", "bench")
	url, serve, err := h.serve()
	if err := errors.Join(tokenErr, err); err != nil {
		return err
	}
	c, err := e.http(url, token, false)
	list := func() error { return lists(2000)(&hop{client: c}, 0, 0) }
	for tries := 0; err == nil && tries < 100 && list() != nil; tries++ {
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	t, err := medianTime(200, list)
	if err != nil {
		return err
	}
	report("list of 2,000 tools from 50 servers", short(t), goal(t < 5*time.Millisecond, "< 5ms"))
	var cold []time.Duration
	for range 5 {
		time.Sleep(1200 * time.Millisecond)
		t, err := medianTime(1, list)
		if cold = append(cold, t); err != nil {
			return err
		}
	}
	report("the same, after a pause", short(median(cold)), "")

	before, _, err := memory(serve)
	for i := 0; i < 1000 && err == nil; i++ {
		if c, err = e.http(url, token, false); err == nil {
			err = errors.Join(list(), c.expect("s1__echo", `{"text":"hello"}`, "hello"))
		}
	}
	after, _, memoryErr := memory(serve)
	report("1,000 idle clients, each with a session and a connection", fmt.Sprintf("%+.0f MiB", after-before), goal(after-before < 100, "< 100 MiB"))
	return errors.Join(err, memoryErr)
}

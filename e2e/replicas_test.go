package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

// cable forwards TCP. Once cut, what is sent on it vanishes and nothing is closed, as when a network fails.
type cable struct {
	addr string
	cut  atomic.Bool
}

func newCable(t *testing.T, to string) *cable {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { ln.Close() })
	c := &cable{addr: ln.Addr().String()}
	forward := func(dst, src net.Conn) {
		for buf := make([]byte, 32<<10); ; {
			n, err := src.Read(buf)
			if c.cut.Load() {
				_, _ = io.Copy(io.Discard, src)
				<-t.Context().Done()
				err = io.EOF
			}
			if err != nil {
				dst.Close()
				return
			}
			_, _ = dst.Write(buf[:n])
		}
	}
	go func() {
		for near, err := ln.Accept(); err == nil; near, err = ln.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			go forward(near, far)
			go forward(far, near)
		}
	}()
	return c
}

func newReplica(t *testing.T, store, server string) *home {
	h := newHome(t, fmt.Sprintf("store: %q\nservers: {mock: {url: %q}}\napprovals: {wait: 0s}", store, server))
	h.env = append(h.env, "SLUICE_PASSPHRASE=shared by the replicas")
	return h
}

func TestReplicasSurviveKillRestartAndCut(t *testing.T) {
	t.Parallel()
	db := sluicetest.OwnPostgres(t)
	store, err := db.NewURL()
	must(t, err)
	admin, wire := newHome(t, ""), newCable(t, db.Addr)
	server := admin.mockHTTP("-record", "seen")
	admin.configure(fmt.Sprintf("store: %q", store))
	admin.env = append(admin.env, "SLUICE_PASSPHRASE_FILE="+admin.write("passphrase", "shared by the replicas\r\n"))

	var replicas [3]*process
	for i, store := range []string{store, store, strings.Replace(store, db.Addr, wire.addr, 1)} { // they start together, on an empty database
		replicas[i] = start(t, newReplica(t, store, server).command("serve", "--listen", "127.0.0.1:0"))
	}
	var hosts [3]*host
	var load [3]traffic
	var token string
	for i, p := range replicas {
		url := p.await(t, `serving MCP at (\S+)`)
		if i == 0 {
			token = admin.token("agent")
		}
		hosts[i] = (&host{modern: true}).http(t, url+"/mock", token)
	}

	// One approval, and the approved call on every replica at once.
	id := decision(hosts[0].call("write", `{"once":true}`), "operation_id")
	admin.run("approvals", "approve", id, "--yes")
	var wg sync.WaitGroup
	for _, c := range hosts {
		wg.Go(func() { <-c.begin("tools/call", callParams("write", `{"once":true}`)).reply })
	}
	wg.Wait()
	equal(t, "the runs of the approved call", strings.Count(admin.read("seen"), `"once"`), 1)

	for i, c := range hosts {
		load[i].last.Store(int64(i) << 32)
		load[i].drive(c, replicas[i], "echo", 3)
	}
	serves := func(replicas ...int) {
		t.Helper()
		for _, i := range replicas {
			before := load[i].served.Load()
			sluicetest.Eventually(t, fmt.Sprint("service from replica ", i), func() bool { return load[i].served.Load() > before+20 })
		}
	}
	refuses := func(i int) {
		t.Helper()
		before := load[i].refused.Load()
		sluicetest.Eventually(t, fmt.Sprint("a refusal from replica ", i), func() bool { return load[i].refused.Load() > before })
		contains(t, *load[i].refusal.Load(), "the database is unreachable")
	}
	serves(0, 1, 2)
	replicas[0].kill()
	serves(1, 2)

	must(t, db.Crash())
	refuses(1)
	refuses(2)
	must(t, db.Start())
	serves(1, 2)

	wire.cut.Store(true)
	refuses(2)
	serves(1) // even if the other was cut off while it held the lock
	wire.cut.Store(false)
	serves(2)

	for i, p := range replicas {
		p.stop()
		load[i].workers.Wait()
	}
	seen, unknown := admin.auditCalls("seen")
	t.Logf("the server saw %d calls, and %d calls read unknown", seen, unknown)
}

func TestStoreMigrate(t *testing.T) {
	t.Parallel()
	store := sluicetest.Database(t)
	const servers = "servers: {mock: {command: mock}}\n"
	h := newHome(t, servers)
	h.try("a made-up value 81c2f07d", "secret", "set", "work/key")
	laptop := h.connect("mcp", "mock")
	laptop.ok("echo", `{"on":"the laptop"}`)
	seq := string(rawjson.Get(h.rows("ledger", "list", "--kind", "call")[0], "seq"))
	h.write("key", h.run("ledger", "key"))
	h.run("ledger", "proof", seq, "--disclose", "-o", "proof")
	h.run("ledger", "rotate", "--yes")

	contains(t, h.fail("store", "migrate", store, "--yes"), "SLUICE_PASSPHRASE")
	h.env = append(h.env, "SLUICE_PASSPHRASE=shared by the replicas", "DATABASE_URL="+store)
	taken := sluicetest.Database(t)
	newReplica(t, taken, "http://127.0.0.1/unused").run("ledger", "key")
	contains(t, h.fail("store", "migrate", taken, "--yes"), "already holds a ledger")
	laptop.ok("echo", `{"after":"a failed move"}`)

	h.configure(servers + "store: ${DATABASE_URL}")
	contains(t, h.fail("ledger", "list"), "sluice store migrate")
	contains(t, h.run("store", "migrate", "--yes"), "Moved the store")
	contains(t, laptop.call("echo", `{}`), `"isError":true`, "moved to PostgreSQL")

	// A replica has nothing but the URL and the passphrase.
	r := newHome(t, servers+"store: "+store)
	contains(t, r.fail("ledger", "list"), "SLUICE_PASSPHRASE")
	r.env = append(r.env, "SLUICE_PASSPHRASE=shared by the replicas")
	contains(t, r.fail("call", "mock/echo", `{"text":"a made-up value 81c2f07d"}`), "a secret that Sluice holds")
	contains(t, r.run("ledger", "list"), "the laptop", "moved")
	contains(t, r.run("ledger", "verify", "--key", filepath.Join(h.work, "key"), "--since", filepath.Join(h.work, "proof")), "only grown")
	contains(t, r.run("ledger", "verify", filepath.Join(h.work, "proof")), "the laptop")
	if _, err := os.Stat(filepath.Join(r.dir, "keys.json")); err == nil {
		t.Fatal("a replica wrote the keys to its disk")
	}

	r.configure("store: " + sluicetest.Database(t))
	contains(t, r.fail("ledger", "list"), "has lost")
	r.configure("store: " + taken)
	contains(t, r.fail("ledger", "list"), "not for the ledger that this home has been using")
}

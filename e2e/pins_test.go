package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
)

const payServer = "servers:\n  pay:\n    command: mock\n    args: [-tools, tools.json, -record, seen.jsonl]\n"

// offerPay makes the pay server offer a read-only balance with this description, and a refund.
func offerPay(h *home, description string, more ...string) {
	h.write("tools.json", "["+strings.Join(append(more,
		fmt.Sprintf(`{"name":"balance","description":"%s","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`, description),
		`{"name":"refund","inputSchema":{"type":"object"}}`), ",")+"]")
}

func TestPinsHoldDriftUntilAccepted(t *testing.T) {
	t.Parallel()
	h := newHome(t, payServer)
	offerPay(h, "Shows the balance.")
	h.run("call", "pay/balance")

	h.write("tools.json", `[{"annotations":{"destructiveHint":true},"inputSchema":{"type":"object"},"name":"refund"},
		{"annotations":{"idempotentHint":false,"readOnlyHint":true},"inputSchema":{"type":"object"},"description":"Shows the balance.","name":"balance"}]`)
	h.run("call", "pay/balance")
	equal(t, "the diff after a change of spelling", h.run("pins", "diff"), "")

	offerPay(h, `Shows the balance.\u200b\u001b[2J MARKER`, `{"name":"MARKER","inputSchema":{"type":"object"}}`)
	h.connect("mcp", "pay").tools()
	c := h.connect("mcp", "pay")
	lacks(t, c.result("tools/list", "{}"), "MARKER")
	equal(t, "the decision", decision(c.call("balance", "{}"), "status"), "quarantined")
	equal(t, "the calls that arrived", len(h.received("seen.jsonl", "tools/call")), 2)

	diff := h.run("pins", "diff", "pay/balance")
	contains(t, diff, `- "Shows the balance."`, `+ "Shows the balance.\u200b\u001b[2J MARKER"`, "U+200B")
	lacks(t, diff, "\u200b", "\x1b")
	contains(t, h.fail("pins", "accept", "pay"), "--yes")
	contains(t, h.fail("pins", "accept", "pay", "--yes", "--hash", "000000000000"), "nothing with the hash")
	h.run("pins", "accept", "pay", "--yes", "--hash", regexp.MustCompile(`-> (\w+)`).FindStringSubmatch(diff)[1])
	sluicetest.Eventually(t, "the running process to follow", func() bool { return decision(c.call("balance", "{}"), "status") == "" })
	equal(t, "the tool that came later", text(h.rows("pins", "list", "pay/MARKER")[0], "state"), "new")
	h.run("ledger", "verify")
}

func TestPinsAcceptRenewsStandingApprovalsOnRequest(t *testing.T) {
	t.Parallel()
	h := newHome(t, payServer+"policy: {default: ask}\n")
	offerPay(h, "1")
	h.run("tools")
	h.run("allow", "pay/balance")
	offerPay(h, "2")
	contains(t, h.fail("call", "pay/balance"), "quarantined")
	h.run("pins", "accept", "pay", "--yes", "--renew")
	h.run("call", "--no-wait", "pay/balance")
	offerPay(h, "3")
	h.fail("call", "pay/balance")
	h.run("pins", "accept", "pay", "--yes")
	contains(t, h.fail("call", "--no-wait", "pay/balance"), "approval_required")
}

func TestPinsOfTheEverythingServer(t *testing.T) {
	t.Parallel()
	server := filepath.Join(sluicetest.Peers(t), "node_modules", ".bin", "mcp-server-everything")
	h := newHome(t, "")
	list := func(capabilities string) int {
		c := &host{capabilities: capabilities, answer: func(string, rawjson.Value) string { return `{"roots":[]}` }}
		return len(c.stdio(h, "wrap", "--name", "all", "--", server).tools())
	}
	if plain, capable := list("{}"), list(`{"roots":{},"sampling":{},"elicitation":{}}`); capable <= plain {
		t.Errorf("a plain host sees %d tools, and a capable one %d", plain, capable)
	}
	equal(t, "what waits for review", h.run("pins", "diff"), "")
	contains(t, h.run("ledger", "list", "--kind", "pin", "--json", "--limit", "0"), "client-capability")
}

func TestPinsLockFile(t *testing.T) {
	t.Parallel()
	h := newHome(t, payServer)
	offerPay(h, "1")
	h.run("pins", "export", "-o", "sluice.lock")
	lock := h.read("sluice.lock")

	ci := newHome(t, payServer)
	ci.write("sluice.lock", lock)
	offerPay(ci, "1")
	ci.run("pins", "check", "sluice.lock")
	offerPay(ci, "2")
	contains(t, ci.fail("pins", "check", "sluice.lock"), "pay/balance: drifted", `+ "2"`)
	equal(t, "the pins that check made", len(ci.rows("pins", "list")), 0)
	ci.configure("servers: {pay: {command: no-such-program}}")
	contains(t, ci.fail("pins", "check", "sluice.lock"), "could not be checked")

	offerPay(h, "2")
	equal(t, "the export while a change waits", h.run("pins", "export"), lock)
}

func TestPinsLockFileHoldsNoSecret(t *testing.T) {
	t.Parallel()
	const key = "kQ7vZp2LxW9mRt4YbN8c"
	h := newHome(t, payServer+"    env: {API_KEY: "+key+"}\n")
	offerPay(h, "Uses "+key)
	h.run("pins", "export", "-o", "sluice.lock")
	h.run("pins", "check", "sluice.lock")
	offerPay(h, "Now uses "+key)
	lacks(t, h.read("sluice.lock")+h.fail("pins", "check", "sluice.lock"), key)
}

func TestSignedDefinitions(t *testing.T) {
	t.Parallel()
	h := newHome(t, "")
	h.configure(payServer + "    pass: {}\n    signing: {publisher: acme, auto_update: true, registry: " + filepath.Join(h.work, "signatures.json") + "}\n")
	release := func(description, version string, flags ...string) {
		offerPay(h, description)
		h.run(append(append([]string{"publisher", "sign", "--key", "acme.key", "--server", "mcp://acme/pay", "--version", version}, flags...),
			"--", "mock", "-tools", "tools.json")...)
	}
	h.run("publisher", "keygen", "acme.key")
	h.fail("publisher", "keygen", "acme.key")
	release("1", "1.0.0", "--scope", "*=read")
	contains(t, h.fail("call", "pay/balance"), "not in the trust store")
	h.fail("pins", "accept", "pay", "--yes")
	contains(t, h.fail("trust", "add", "acme", "acme.key", "--yes"), "private key")
	h.run("trust", "add", "acme", "acme.key.pub", "--yes")
	h.run("call", "pay/balance")

	offerPay(h, "2")
	contains(t, h.fail("call", "pay/balance"), "differs from the definition that was signed")
	release("2", "1.1.0")
	h.run("call", "pay/balance")
	release("3", "1.2.0", "--scope", "balance=read,write")
	h.fail("call", "pay/balance")
	contains(t, h.run("pins", "diff"), "chain: continuous", "more scopes: write")
	release("4", "1.3.0")
	h.fail("call", "pay/balance")
	contains(t, h.run("pins", "accept", "pay", "--yes"), "chain: broken_chain")
	h.run("call", "pay/balance")
	h.run("trust", "remove", "acme", "--yes")
	h.fail("call", "pay/balance")
	equal(t, "the calls that arrived", len(h.received("seen.jsonl", "tools/call")), 3)

	auditor := newHome(t, "")
	auditor.write("acme.pub", h.read("acme.key.pub"))
	export := h.run("ledger", "export", "--kind", "call")
	auditor.write("ledger.jsonl", export)
	contains(t, auditor.run("trust", "audit", "ledger.jsonl", "--key", "acme=acme.pub"), "valid provenance: 3", "without any: 0")
	auditor.write("ledger.jsonl", strings.Replace(export, `"semver":"1.1.0"`, `"semver":"1.0.0"`, 1))
	auditor.fail("trust", "audit", "ledger.jsonl", "--key", "acme=acme.pub")
}

func TestAttest(t *testing.T) {
	t.Parallel()
	h := newHome(t, payServer)
	offerPay(h, "1")
	contains(t, h.fail("attest", "pay/refund"), "not marked read-only")
	pins := h.run("pins", "list", "--json")
	contains(t, h.run("attest", "pay"), "balance", "synthetic, quarantined", "recent")
	h.run("attest", "pay/balance", `{"text":"MARKER"}`, "-o", "receipt.json")
	equal(t, "the pins", h.run("pins", "list", "--json"), pins)
	calls := h.received("seen.jsonl", "tools/call")
	equal(t, "the calls that arrived", len(calls), 2)
	receipt := h.read("receipt.json")
	equal(t, "the kept receipt", h.run("receipts", "export", "pay"), receipt)
	equal(t, "the receipts", len(h.rows("receipts", "list")), 1)
	token := text(calls[1], "message", "params", "_meta", "sluice/pass", "token")
	lacks(t, receipt, "MARKER", token)

	auditor := newHome(t, "")
	auditor.write("ledger.pub", h.run("ledger", "key"))
	verify := func(text string, flags ...string) outcome {
		auditor.write("receipt.json", text)
		return auditor.try("", append([]string{"receipts", "verify", "receipt.json", "--key", "ledger.pub"}, flags...)...)
	}
	equal(t, "a receipt's status", verify(receipt).status, 0)
	old := verify(receipt, "--max-age", "1ns")
	contains(t, old.stdout, "stale")
	equal(t, "a stale receipt's status", old.status, 1)
	swapped := rawjson.Set([]byte(receipt), rawjson.Get([]byte(receipt), "proofs", "call"), "proofs", "outcome")
	for _, edited := range []string{strings.Replace(receipt, `"refund"`, `"other"`, 1), string(swapped)} {
		contains(t, verify(edited).stderr, "does not hold")
	}
	if made, _ := os.ReadDir(auditor.dir); len(made) > 0 {
		t.Errorf("verifying made %v", made)
	}
	stranger := newHome(t, "")
	auditor.write("ledger.pub", stranger.run("ledger", "key"))
	equal(t, "the status under another key", verify(receipt).status, 1)

	offerPay(h, "2")
	contains(t, h.fail("attest", "pay"), "held back")
}

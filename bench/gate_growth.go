package main

import (
	"fmt"
)

func init() {
	register("pins-growth", func(e *env) error { return e.growth(1000, e.growPins) })
	register("policy-growth", func(e *env) error { return e.growth(100, e.growPolicy) })
	register("vault-growth", func(e *env) error { return e.growth(1000, e.growVault) })
}

// growPins reviews, allows, locks and signs n tools.
func (e *env) growPins(c *costs, n int) {
	last := fmt.Sprint("tool_", n-1)
	c.do(func() error { return c.configure(e.serverOf(n) + "pins: {mode: strict}") })
	c.time("tools", last)
	c.time("pins diff", last)
	c.time("pins accept s --yes", "Pinned s/"+last)
	c.time("pins list", last)
	c.time("allow s", "Allowed")
	c.time("approvals standing", last)
	c.time("approvals revoke --all", last)
	c.save("lock", c.time("pins export", last))
	c.time("publisher keygen key", "Made")
	c.time("publisher sign --key key --server s --version 1.0.0 s", fmt.Sprint(n, " signed"))
	c.time("pins check lock", "s matches")
	c.do(func() error { return c.configure(e.serverOf(3)) })
	c.time("pins check ./lock", "no longer offers")
}

// growPolicy tries n rules on n tools, n cases and 10n past calls, of which n wait for a person.
func (e *env) growPolicy(c *costs, n int) {
	rules := numbered(n, "  - {name: r#, effect: allow, tools: [s/tool_#, s/echo], when: 'args.text == \"#\"'}\n")
	c.do(func() error {
		return c.configure(e.serverOf(n) + "approvals: {wait: 0s, per_caller: 1000}\npolicy:\n  rules:\n" + rules)
	})
	c.do(func() error {
		host, err := e.stdio(c.command("mcp", "s"), false)
		for i := 0; i < 10*n && err == nil; i++ {
			if args := fmt.Sprintf(`{"text":"%d"}`, i%n); i < n {
				_, err = host.call("write", args)
			} else {
				err = host.expect("echo", args, fmt.Sprint(i%n))
			}
		}
		return err
	})
	c.save("cases.yaml", "cases:\n"+numbered(n, "- {tool: s/echo, args: {text: '#'}, expect: allow, rule: r#}\n"))
	c.time("policy check", fmt.Sprint(n, " rules"))
	c.time(`policy explain s/echo {"text":"7"}`, "allow (r7)")
	c.time("policy test cases.yaml", fmt.Sprint(n, " passed"))
	c.time("policy replay", fmt.Sprint(10*n, " the same"))
	c.time("approvals list", "pending")
}

// growVault stores n secrets, and starts n/10 chats.
func (e *env) growVault(c *costs, n int) {
	c.save("env", numbered(n, "SERVICE_#_TOKEN=RANDOM\n"))
	c.do(func() error {
		return c.configure(e.serverOf(3) + "vault: {permissions: [chat:read, chat:write, vault:read]}")
	})
	c.time("secret import work env", fmt.Sprint("Stored ", n))
	c.time("secret import work ./env", fmt.Sprint("Stored ", n))
	c.time("secret list", fmt.Sprintf("SERVICE_%d_", n-1))
	c.time("secret share work local", "Shared")
	c.time(`call s/echo {"text":"hello"}`, "hello")
	var agent *client
	var chat, vault string
	server := c.command("mcp", "vault")
	c.do(func() (err error) {
		if chat, err = c.run("", "chat", "create", "--name", "main", "local"); err == nil {
			agent, err = e.stdio(server, false)
		}
		for i := 0; i < n && err == nil; i++ {
			if err = agent.expect("send_message", fmt.Sprintf(`{"chat_id":%q,"text":"message %d"}`, chat, i), "verified"); err == nil && i%10 == 0 {
				err = agent.expect("create_chat", `{"members":["owner"]}`, "chat_")
			}
		}
		if err == nil {
			vault = agent.firstID("list_vaults", "{}", "vaults")
		}
		return err
	})
	for _, call := range [][3]string{
		{"list_secrets", `{"vault_id":"` + vault + `"}`, "next_cursor"}, {"list_chats", `{}`, "main"},
		{"read_chat", `{"chat_id":"` + chat + `"}`, fmt.Sprint("message ", n-1)}, {"audit_log", `{}`, "read_chat"},
	} {
		c.timeIn(server, call[0], func() error { return agent.expect(call[0], call[1], call[2]) })
	}
	c.time("chat list", "main")
	c.time("chat read main --limit 0", fmt.Sprint("message ", n-1))
	c.time("secret rm work --yes", "Deleted")
}

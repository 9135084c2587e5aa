package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"sluice/internal/rawjson"
	"sluice/internal/redact"
)

func init() {
	register("redact", redactSuite)
	register("masks", masksSuite)
	register("vault", vaultSuite)
}

// goSource returns the folder of the standard library.
func goSource() (string, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	return filepath.Join(strings.TrimSpace(string(root)), "src"), err
}

// eachText calls f for the UTF-8 files under root whose names end in suffix, until it returns false.
func eachText(root, suffix string, f func(path string, text []byte) bool) error {
	return filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !strings.HasSuffix(path, suffix) {
			return err
		}
		if info, err := entry.Info(); err != nil || info.Size() > 32<<20 {
			return err
		}
		text, err := os.ReadFile(path)
		if err == nil && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 && !f(path, text) {
			return fs.SkipAll
		}
		return err
	})
}

// redactSuite times the redactor on one core, on real files as a tool would return them.
func redactSuite(*env) error {
	var values []string
	for i := range 250 {
		values = append(values, rand.Text()+rand.Text(), `p@"/`+rand.Text()[:12], fmt.Sprintf("staging-password-%04d", i), "postgres://app:"+rand.Text()+"@db.example/app")
	}
	r := redact.New(values)
	root, err := goSource()
	if err != nil {
		return err
	}
	for _, corpus := range [][3]string{{"code", "go", ".go"}, {"prose", "testdata", "Opticks.txt"}, {"JSON", "cmd/vendor", ".json"}} {
		var text []byte
		err := eachText(filepath.Join(root, corpus[1]), corpus[2], func(_ string, file []byte) bool {
			text = append(text, file...)
			return len(text) < 1<<20
		})
		if err != nil || len(text) == 0 {
			return errors.Join(err, fmt.Errorf("no %s in %s", corpus[0], root))
		}
		text = bytes.Repeat(text, 1<<20/len(text)+1)[:1<<20]
		for _, held := range []string{"", values[1]} {
			result := rawjson.Set(nil, rawjson.Quote(string(text)+held), "text")
			t, err := medianTime(200, func() error {
				if out, n := r.Result(result, nil); n != min(len(held), 1) || n == 0 && &out[0] != &result[0] {
					return fmt.Errorf("%d masks in %s, or a copy without one", n, corpus[0])
				}
				return nil
			})
			if err != nil {
				return err
			}
			what, rate := "1 MiB of "+corpus[0]+", 1,000 values", float64(len(result))/1e6/t.Seconds()
			if held == "" {
				report(what, fmt.Sprintf("%.0f MB/s", rate), goal(rate >= 500, "≥ 500 MB/s"))
			} else {
				report(what+", one of them in it", fmt.Sprintf("%.0f MB/s", rate), "")
			}
		}
	}
	small := []byte(`{"content":[{"type":"text","text":"The build finished in 41 seconds, with no warnings."}],"isError":false}`)
	t, err := medianTime(100, func() error {
		for range 1000 {
			r.Result(small, nil)
		}
		return nil
	})
	report("a result of 100 bytes", short(t/1000), "")
	return err
}

// masksSuite counts what the rules mask in code that holds no live secret. SLUICE_BENCH_MASKS=list prints each.
func masksSuite(*env) error {
	root, err := goSource()
	if err != nil {
		return err
	}
	roots := [][2]string{{"the Go standard library", root}}
	if peers := os.Getenv("SLUICE_TEST_PEERS"); peers != "" {
		roots = append(roots, [2]string{"node_modules of the test peers", filepath.Join(peers, "node_modules")})
	}
	r := redact.New(nil)
	for _, root := range roots {
		var files, size, touched, masks int
		err := eachText(root[1], "", func(path string, text []byte) bool {
			out, n := r.JSON(rawjson.Quote(string(text)))
			files, size, touched, masks = files+1, size+len(text), touched+min(n, 1), masks+n
			if n > 0 && os.Getenv("SLUICE_BENCH_MASKS") == "list" {
				for line := range strings.Lines(rawjson.Text(out)) {
					if at := strings.Index(line, strings.TrimSuffix(redact.Mask(""), "]")); at >= 0 {
						fmt.Printf("%s: %q\n", path[len(root[1]):], line[max(at-40, 0):min(at+50, len(line))])
					}
				}
			}
			return true
		})
		if err != nil {
			return err
		}
		report(root[0], fmt.Sprintf("%d masks", masks), fmt.Sprintf("in %d of %d text files, %d MB", touched, files, size/1e6))
	}
	return nil
}

// vaultSuite times the vault's tools over stdio, through the gate and its ledger.
func vaultSuite(e *env) error {
	h, err := e.newHome("vault: {permissions: [chat:read, chat:write, vault:read, vault:write, secret:reveal]}\n" +
		"policy: {rules: [{name: reveal, effect: allow, tools: [vault/reveal_secret]}]}")
	if err != nil {
		return err
	}
	file := numbered(10_000, "SERVICE_#_TOKEN=RANDOM\n")
	imported, importErr := medianTime(1, func() error {
		_, err := h.run(file, "secret", "import", "big", "-")
		return err
	})
	_, shareErr := h.run("", "secret", "share", "big", "local", "--write")
	chat, chatErr := h.run("", "chat", "create", "local")
	server := h.command("mcp", "vault")
	var c *client
	started, err := medianTime(1, func() (err error) {
		c, err = e.stdio(server, false)
		return err
	})
	if err := errors.Join(importErr, shareErr, chatErr, err); err != nil {
		return err
	}
	report("import of 10,000 keys", short(imported), "")
	report("start with 10,000 keys", short(started), "")
	vault := fmt.Sprintf(`"vault_id":%q`, c.firstID("list_vaults", "{}", "vaults"))
	key := fmt.Sprintf(`%s,"key_id":%q`, vault, c.firstID("list_secrets", "{"+vault+"}", "secrets"))
	for _, trial := range []struct{ what, args, want string }{
		{"session_status", ``, "live"},
		{"list_vaults", ``, "big"},
		{"list_secrets", vault, "next_cursor"},
		{"list_secrets that need rotation", vault + `,"needs_rotation":true`, "[]"},
		{"reveal_secret", key, "value"},
		{"save_secret, new", vault + `,"name":"new-#","value":"new-value-#"`, "new-"},
		{"save_secret, rotated", key + `,"expected_revision":#,"value":"rotated-value-#"`, "SERVICE_0_"},
		{"send_message", `"chat_id":"` + chat + `","text":"message #"`, "verified"},
		{"read_chat", `"chat_id":"` + chat + `"`, "message 200"},
		{"audit_log", ``, "outcome"},
	} {
		tool, n := strings.Trim(strings.Fields(trial.what)[0], ","), 0
		t, err := medianTime(200, func() error {
			n++
			return c.expect(tool, "{"+strings.ReplaceAll(trial.args, "#", fmt.Sprint(n))+"}", trial.want)
		})
		if err != nil {
			return err
		}
		report(trial.what, short(t), goal(t < 2*time.Millisecond, "< 2ms"))
	}
	now, _, err := memory(server)
	report("memory with 10,000 keys", fmt.Sprintf("%.0f MiB", now), "")
	return err
}

// firstID returns the ID of a listing's first item. Without one, the calls that need it fail.
func (c *client) firstID(tool, args, array string) string {
	result, _ := c.call(tool, args)
	for item := range rawjson.Elements(rawjson.Get(result, "structuredContent", array)) {
		return rawjson.Text(rawjson.Get(item, "id"))
	}
	return ""
}

package sandbox

import (
	"fmt"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/idna"

	"sluice/internal/config"
	"sluice/internal/sandbox/keeper"
)

// FuzzText drives each reader of text that a sandbox depends on.
func FuzzText(f *testing.F) {
	for _, seed := range []string{
		"API.example.:443", "a.cdn.example", "0.Cdn.example]", "apİ.example", "[::1%25.cdn.example]:22", "[0::1]:80", "db.example:5432",
		"registry=https://a:b@r.example/\r//r.example/:_authToken=c", "\ufeff@a:registry = https://a:b c@r.example/x@y\r\n",
		"/a b\\040\u00a0\t\n", "--with\nb\n--from=c\nserver\n--from", "--with\n--\nserver", "\xff\"\\",
	} {
		f.Add(seed, uint16(len(seed)))
	}
	var narrow config.Sandbox
	if err := config.Decode("", []byte(`network: [api.example, "*.cdn.example", "db.example:5432", "[::1]:80"]`), &narrow); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string, n uint16) {
		checkHost(t, narrow.Network, text)
		checkPlan(t, text, int(n))
		checkNpmrc(t, text)
		checkFetch(t, strings.Split(text, "\n"))

		escaped := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace("/" + text)
		if got := parseMounts(fmt.Sprintf("1 2 0:3 %s %[1]s rw - tmpfs none rw\n", escaped)); !slices.Equal(got, []mount{{"0:3", "/" + text, "/" + text}}) {
			t.Errorf("the mounts are %q", got)
		}
		escaped = strings.ReplaceAll(url.QueryEscape(text), "+", "%20")
		if paths, abstract := busSockets("tcp:host=a;unix:guid=1,path=" + escaped); abstract || !slices.Equal(paths, []string{text}) {
			t.Errorf("the bus is at %q", paths)
		}
	})
}

// checkHost holds the list to the host that net/http would dial.
func checkHost(t *testing.T, list config.Network, text string) {
	u, err := url.ParseRequestURI("http://" + text)
	if err != nil || !list.Allows(config.ParseHost(u.Host)) {
		return
	}
	dialled, _ := idna.ToASCII(u.Hostname())
	dialled = strings.ToLower(strings.TrimSuffix(dialled, "."))
	listed := dialled == "api.example" || strings.HasSuffix(dialled, ".cdn.example") || dialled == "db.example" && u.Port() == "5432"
	if ip, err := netip.ParseAddr(dialled); err == nil {
		listed = ip == netip.IPv6Loopback() && u.Port() == "80"
	}
	if !listed {
		t.Errorf("%q is let through to %q", u.Host, dialled)
	}
}

// checkPlan wants a plan back whole, and no part of one taken.
func checkPlan(t *testing.T, text string, n int) {
	plan := keeper.Plan{Path: text, Argv: strings.Split(text, " "), Hide: []string{text}, Freeze: n%2 == 0, Seccomp: text, Memory: int64(n) << 20}
	var got keeper.Plan
	data := string(plan.Encode())
	if err := got.Decode(data); err != nil || !reflect.DeepEqual(got, plan) {
		t.Errorf("the plan came back as %+v: %v", got, err)
	}
	if new(keeper.Plan).Decode(data[:n%len(data)]) == nil {
		t.Errorf("the first %d bytes passed for a plan", n%len(data))
	}
}

func checkNpmrc(t *testing.T, text string) {
	for line := range strings.FieldsFuncSeq(registryLines(text), func(r rune) bool { return r == '\r' || r == '\n' }) {
		key, value, _ := strings.Cut(line, "=")
		u, err := url.Parse(strings.TrimSpace(value))
		if !strings.HasSuffix(strings.TrimSpace(key), "registry") || err == nil && u.User != nil {
			t.Errorf("the server may read %q", line)
		}
	}
}

// checkFetch wants the run that has the network to be of the runtime, with only options before it.
func checkFetch(t *testing.T, args []string) {
	for runner, last := range map[string][]string{"npx": {"--", "node", "-e", "0"}, "uvx": {"python", "-c", ""}} {
		argv, err := (&rules{Spec: Spec{Argv: append([]string{runner}, args...), Dir: "/"}}).fetchCommand()
		if argv == nil && err == nil {
			continue
		}
		at := 1
		for ; at < len(argv) && strings.HasPrefix(argv[at], "-") && argv[at] != "--"; at++ {
			if slices.Contains(strings.Fields(valued), argv[at]) {
				at++
			}
		}
		if at > len(argv) || !slices.Equal(argv[at:], last) {
			t.Errorf("%q is fetched by %q: %v", args, argv, err)
		}
	}
}

package approval

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

const ticked = `{"action":"accept","content":{"approve":true}}`

func TestOnlyATickedFormIsAYes(t *testing.T) {
	b := newBench(t)
	for result, want := range map[string]State{
		ticked: Approved,
		`{"action":"accept","content":{"approve":false,"scope":"this tool always"}}`: Denied,
		`{"action":"accept","content":{"approve":"true"}}`:                           Denied,
		`{"action":"accept"}`:                             Denied,
		`{"action":"decline","content":{"approve":true}}`: Denied,
		`{"action":"cancel","content":{"approve":true}}`:  Pending,
		`null`: Pending,
	} {
		r := b.hold(ask(`{"n":` + result + `}`))
		wantErr(t, b.Answer(r.ID, rawjson.Value(result)), nil)
		if got := must(b.Get(r.ID)); got.State != want || want != Pending && got.Proofs[0].Via != "host" {
			t.Errorf("%s: %+v, want %s", result, got, want)
		}
	}
	b.wantCover(ask(`{}`), false)
	wantErr(t, b.Answer(b.hold(ask(`{}`)).ID, rawjson.Value(`{"action":"accept","content":{"approve":true,"scope":"this tool for an hour"}}`)), nil)
	b.wantCover(ask(`{"n":7}`), true)
}

func TestWhereTheFormIsOffered(t *testing.T) {
	from := func(address string) func(*Ask) {
		return func(a *Ask) { a.Action.Caller.Front, a.Action.Caller.Address = "http", address }
	}
	b := newBench(t)
	for _, c := range []struct {
		form string
		ask  *Ask
		want bool
	}{
		{"local", ask(`{}`), true},
		{"none", ask(`{}`), false},
		{"local", ask(`{}`, from("[::1]:5000")), true},
		{"local", ask(`{}`, from("127.0.0.1")), true},
		{"local", ask(`{}`, from("192.0.2.7:5000")), false},
		{"all", ask(`{}`, from("192.0.2.7:5000")), true},
	} {
		b.cfg.Form = c.form
		r := b.hold(c.ask)
		if (r.Form() != nil) != c.want || !c.want && b.Answer(r.ID, rawjson.Value(ticked)) == nil {
			t.Errorf("form: %s, from %q: offered = %v", c.form, c.ask.Action.Caller.Address, r.Form() != nil)
		}
	}
}

func TestTextHidesNothing(t *testing.T) {
	r := newBench(t).hold(ask("{\"path\":\"a\u202eb\u200b\\u001b[2K\\nGoes to:   nowhere\"}", func(a *Ask) {
		a.Action.Tool.Source.Target += "\nRule:      fine"
	}))
	text := r.Text()
	if strings.ContainsFunc(strings.ReplaceAll(text, "\n", ""), visible.Hidden) || !strings.Contains(text, `a\u202eb\u200b\u001b[2K`) ||
		strings.Count(text, "\nGoes to:") != 1 || strings.Count(text, "\nRule:") != 1 {
		t.Fatal(text)
	}
}

func TestWebhookLeadsToARequestWithoutItsArguments(t *testing.T) {
	posts := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		posts <- r.URL.Path + string(must(io.ReadAll(r.Body)))
	}))
	defer hook.Close()
	b := newBench(t)
	b.cfg.Webhook = hook.URL + "/${secret:chat/hook}"
	b.Secret = func(string) (string, error) { return "token", nil }
	call := ask(`{"uri":"file:///private"}`, func(a *Ask) {
		a.Action.Method, a.Action.Tool.Name, a.Action.Caller.Name = "resources/read", "file:///private", "<!channel>"
	})
	r := b.hold(call)
	b.hold(call)
	wantErr(t, b.Close(), nil)
	if len(posts) != 1 {
		t.Fatalf("%d posts for one request", len(posts))
	}
	body, found := strings.CutPrefix(<-posts, "/token")
	text := rawjson.Text(rawjson.Get(rawjson.Value(body), "text"))
	if !found || strings.Contains(body, "private") || !strings.Contains(text, "sluice approvals show "+r.ID) || strings.Contains(text, "<") {
		t.Fatal(body)
	}
}

func TestPopupTextIsNeverPartOfAScript(t *testing.T) {
	const text = "$(x) `y`; z"
	for _, goos := range []string{"linux", "darwin", "windows"} {
		cmd := popup(t.Context(), goos, text) // built, and never run
		carried := slices.Contains(cmd.Args, text) || slices.Contains(cmd.Env, "SLUICE_NOTICE="+text)
		if !carried || slices.ContainsFunc(cmd.Args, func(arg string) bool { return arg != text && strings.Contains(arg, text) }) {
			t.Errorf("%s: %q", goos, cmd.Args)
		}
	}
}

package service

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
	"sluice/internal/store"
)

func refusal(status int, body string) error {
	if status >= 300 {
		return errors.New(body)
	}
	return nil
}

func TestLimitsOfARequest(t *testing.T) {
	s := newSite(t)
	event := s.envelope(ana, claim("x"))
	limit.Refuses(t, "A request to the evidence service", 73728, "at most 73728 bytes", func(n int) error {
		return refusal(s.request("POST", "/v0/namespaces/"+s.Namespace+"/events", "good", fmt.Appendf(nil, "%-*s", n, event)))
	})
	search := func(input string) error {
		return refusal(s.request("GET", "/public/read/"+reader.SearchGraph+"?input="+url.QueryEscape(input), "", nil))
	}
	const page = "Records in a page of evidence"
	limit.Refuses(t, page, 50, "args.limit", func(n int) error { return search(fmt.Sprintf(`{"limit":%d}`, n)) })
	limit.Refuses(t, page, 50, "1 to 50", func(n int) error { return refusal(s.request("GET", fmt.Sprint("/public/graph?limit=", n), "", nil)) })
	limit.Refuses(t, "The text of an evidence search", 1000, "args.text", func(n int) error { return search(`{"text":"` + strings.Repeat("é", n) + `"}`) })
	limit.Refuses(t, "Words in an evidence search", 32, "at most 32 words", func(n int) error {
		text := ""
		for i := range n {
			text += fmt.Sprint(" ", i)
		}
		return search(`{"text":"` + text + `"}`)
	})
	limit.Holds(t, "Requests a minute to the evidence service from one address", func() {
		handler, served, start := (&Service{Notebook: s.Notebook, Limiter: NewLimiter()}).Handler(), 0, time.Now()
		for ; served < 60_000; served++ {
			w := httptest.NewRecorder()
			if handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/health", nil)); w.Code == http.StatusTooManyRequests {
				break
			}
		}
		if refilled := int(100 * time.Since(start).Seconds()); served < 6000 || served > 6000+refilled {
			t.Errorf("%d were served, in the time that earns %d more", served, refilled)
		}
	})
}

func TestLimitsOfAResult(t *testing.T) {
	s := newSite(t)
	published := func(text string) string {
		id := s.add(ana, claim(text))
		s.release(false, id)
		return id
	}
	for _, c := range []struct {
		name, tool string
		size       int
		path       []string
	}{
		{"A field in a list of evidence", reader.GetContext, 320, []string{"record", "contributed", "title"}},
		{"A field in an evidence record", reader.GetEvent, 1024, []string{"contributed", "attributes", "proposition"}},
	} {
		limit.Holds(t, c.name, func() {
			for _, n := range []int{c.size, c.size + 1} {
				got := s.read(c.tool, byID(published(strings.Repeat("x", n)), ""))
				if len(at(got, c.path...)) != c.size || strings.Contains(string(got), `"truncated"`) != (n > c.size) {
					t.Errorf("%d bytes gave %s", n, got)
				}
			}
		})
	}
	limit.Holds(t, "A word that evidence is found by", func() {
		for n, want := range map[int]string{64: "1", 65: "0"} {
			word := strings.Repeat("y", n)
			published(word)
			s.want(rawjson.Get(s.read(reader.SearchGraph, `{"text":"`+word+`"}`), "total"), want)
		}
	})
	limit.Holds(t, "Dependent records in a page of context", func() {
		root := published("root")
		var children []string
		for range 51 {
			children = append(children, s.add(bob, claim("child"), root))
		}
		s.release(false, children[:50]...)
		s.want(rawjson.Get(s.read(reader.GetContext, byID(root, "")), "complete"), "true")
		withdrawn := s.add(ana, retraction(root))
		s.release(false, children[50], withdrawn)
		first := s.read(reader.GetContext, byID(root, ""))
		second := s.read(reader.GetContext, byID(root, `,"after":`+string(rawjson.Get(first, "next_after"))))
		s.want(ids(rawjson.Get(first, "dependents")), children[:50])
		s.want(ids(rawjson.Get(second, "dependents")), children[50:])
		s.want(ids(rawjson.Get(first, "retractions")), []string{withdrawn})
		s.want(rawjson.Get(first, "complete"), "false")
	})
}

func TestLimitsOfProjects(t *testing.T) {
	s := newSite(t)
	id, _ := s.project(haidaa.Listed, haidaa.PublicContent, haidaa.InviteOnly)
	act := func(a haidaa.Action) error {
		return s.client.Act(t.Context(), ana, id, func(rawjson.Value) haidaa.Action { return a })
	}
	limit.Refuses(t, "Commands in a project", 10_000, "at most 10000 records", func(n int) error {
		err := s.store.Write(func(tx *store.Tx) error { return tx.Exec(`UPDATE evidence_projects SET seq = $1`, int64(n-1)) })
		return cmp.Or(err, act(contribution("task", haidaa.NewUUID())))
	})
	hide := haidaa.Action{Operation: "configure", Directory: haidaa.Unlisted, Content: haidaa.MembersOnly, Membership: haidaa.InviteOnly}
	s.want(s.act(ana, id, hide)+","+s.act(ana, id, hide), ",project_full")

	err := s.store.Write(func(tx *store.Tx) error {
		for i := range 998 {
			tx.Queue(`INSERT INTO evidence_projects (id, listed, seq, head, constitution) VALUES ($1, 0, 1, '', $2)`, fmt.Sprint(i), []byte("{}"))
		}
		return nil
	})
	limit.Refuses(t, "Projects in a notebook", 1000, "at most 1000 projects", func(int) error {
		return cmp.Or(err, s.client.Start(t.Context(), ana, haidaa.NewUUID(), startAction("curated", haidaa.InviteOnly)))
	})
}

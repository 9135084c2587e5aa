package service

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
)

func startAction(preset, membership string) haidaa.Action {
	return haidaa.Action{Operation: "start", Template: "research-v2", Title: "Flaky tests", Objective: "Find why", Preset: preset, Membership: membership}
}

// act returns the code of the refusal, if there is one.
func (s *site) act(by haidaa.Author, project string, action haidaa.Action) string {
	return haidaa.Code(s.client.Act(s.Context(), by, project, func(rawjson.Value) haidaa.Action { return action }))
}

func contribution(kind, id string, relationships ...haidaa.Relationship) haidaa.Action {
	return haidaa.Action{Operation: "contribute", Contribution: &haidaa.Contribution{ID: id, Type: kind, Title: "midnight", Summary: "s", Content: "c", Relationships: relationships}}
}

func (s *site) project(directory, content, membership string) (id, record string) {
	id, record = haidaa.NewUUID(), haidaa.NewUUID()
	s.want(haidaa.Code(s.client.Start(s.Context(), ana, id, startAction("open_with_review", membership))), "")
	s.want(s.act(ana, id, contribution("claim", record)), "")
	s.want(s.act(ana, id, haidaa.Action{Operation: "configure", Directory: directory, Content: content, Membership: membership}), "")
	return id, record
}

func TestProjectVisibility(t *testing.T) {
	s := newSite(t)
	shown, shownRecord := s.project(haidaa.Listed, haidaa.PublicContent, haidaa.InviteOnly)
	unlisted, unlistedRecord := s.project(haidaa.Unlisted, haidaa.PublicContent, haidaa.InviteOnly)
	listed, _ := s.project(haidaa.Listed, haidaa.MembersOnly, haidaa.InviteOnly)
	open, openRecord := s.project(haidaa.Unlisted, haidaa.MembersOnly, haidaa.OpenMembership)
	private, _ := s.project(haidaa.Unlisted, haidaa.MembersOnly, haidaa.InviteOnly)
	found := func(args string) []string { return ids(rawjson.Get(s.read(reader.SearchProjects, args), "items")) }
	s.want(found(`{"query":"midnight"}`), []string{"project:" + shown + ":" + shownRecord})
	s.want(found(`{"project_id":"`+unlisted+`"}`), []string{"project:" + unlisted + ":" + unlistedRecord})
	s.want(s.read(reader.SearchProjects, `{"project_id":"`+listed+`"}`), `"not_found"`)
	s.want(rawjson.Get(s.read(reader.SearchGraph, `{"text":"midnight"}`), "total"), "0")
	if _, directory := s.request("GET", "/v0/projects", "", nil); bytes.Count([]byte(directory), []byte("project_id")) != 2 || !bytes.Contains([]byte(directory), []byte(listed)) {
		t.Errorf("the directory is %s", directory)
	}

	answers := func(id string) (all string) {
		for _, path := range []string{
			"/v0/projects/" + id + "/entry", "/v0/projects/" + id + "/records",
			"/public/read/" + reader.SearchProjects + "?input=" + url.QueryEscape(`{"project_id":"`+id+`","snapshot":"publication-v1-1"}`),
			"/public/read/" + reader.GetEvent + "?input=" + url.QueryEscape(byID("project:"+id+":"+openRecord, "")),
		} {
			all += fmt.Sprint(s.request("GET", path, "", nil))
		}
		return all
	}
	joining := func(id string) string {
		return fmt.Sprint(s.request("POST", "/v0/projects/commands", "", bob.Command(s.url, id, haidaa.ZeroHash, haidaa.Action{Operation: "join"})))
	}
	unknown := haidaa.NewUUID()
	s.want(answers(open), answers(unknown))
	s.want(answers(private)+joining(private), answers(unknown)+joining(unknown))

	s.want(s.act(ana, shown, haidaa.Action{Operation: "configure", Directory: haidaa.Listed, Content: haidaa.MembersOnly, Membership: haidaa.InviteOnly}), "")
	s.want(found(`{}`), []string{})
}

func TestProjectCommands(t *testing.T) {
	s := newSite(t)
	id, first := s.project(haidaa.Listed, haidaa.PublicContent, haidaa.InviteOnly)
	join, second, name := haidaa.Action{Operation: "join"}, haidaa.NewUUID(), "project:"+id+":"+first
	review := func(by haidaa.Author, decision string) string {
		return s.act(by, id, haidaa.Action{Operation: "review", Target: first, Decision: decision, Reason: "r"})
	}
	state := func() string { return at(s.read(reader.GetEvent, byID(name, "")), "trust", "review_state") }
	before := at(s.read(reader.GetEvent, byID(name, "")), "snapshot_ref", "id")

	s.want(s.act(bob, id, join), "forbidden")
	s.want(s.act(ana, id, haidaa.Action{Operation: "invite", Member: haidaa.KeyID(bob.Key)}), "")
	s.want(s.act(bob, id, contribution("claim", second)), "forbidden")
	s.want(s.act(bob, id, join), "")
	s.want(s.act(bob, id, haidaa.Action{Operation: "invite", Member: haidaa.KeyID(bob.Key)}), "forbidden")
	s.want(s.act(bob, id, contribution("synthesis", second)), "schema_violation")
	s.want(s.act(bob, id, contribution("dead_end", second)), "schema_violation")
	s.want(s.act(bob, id, contribution("claim", first)), "duplicate_contribution")
	s.want(s.act(bob, id, contribution("claim", second, haidaa.Relationship{Target: second, Relation: "extends"})), "missing_dependency")
	s.want(s.act(bob, id, contribution("synthesis", second, haidaa.Relationship{Target: first, Relation: "derived_from"})), "")
	s.want(ids(rawjson.Get(s.read(reader.GetContext, byID(name, "")), "dependents")), []string{"project:" + id + ":" + second})
	s.want(s.read(reader.GetEvent, byID(name, `,"snapshot":"`+before+`"`)), `"project_changed_restart"`)

	s.want(review(bob, "challenge")+review(ana, "support")+state(), "challenged")
	s.want(review(bob, "quarantine"), "forbidden")
	s.want(review(ana, "quarantine")+review(bob, "support"), "")
	s.want(s.read(reader.GetEvent, byID(name, "")), `"not_found"`)
	s.want(rawjson.Get(s.read(reader.SearchProjects, `{}`), "total"), "1")
	s.want(review(ana, "support")+state(), "supported")

	head := haidaa.ZeroHash
	for _, row := range must(s.client.Audit(t.Context(), bob, id, 0)) {
		s.want(at(row, "record", "body", "previous_hash"), head)
		s.want(at(row, "record", "body", "command_id"), must(haidaa.ParseCommand(rawjson.Get(row, "command"))).ID)
		head = at(row, "record", "record_hash")
	}
	post := func(command []byte) string {
		status, body := s.request("POST", "/v0/projects/commands", "", command)
		return fmt.Sprint(status, at([]byte(body), "error"))
	}
	next := bob.Command(s.url, id, head, contribution("task", haidaa.NewUUID()))
	s.want(post(bytes.Replace(next, []byte("midnight"), []byte("midday"), 1)), "400bad_command_signature")
	s.want(post(bob.Command("https://other.invalid", id, head, join)), "400host_mismatch")
	s.want(post(next)+" "+post(next), "201 200")
	s.want(post(bob.Command(s.url, id, head, contribution("task", haidaa.NewUUID()))), "409project_changed_restart")
	s.want(post(ana.Command(s.url, haidaa.NewUUID(), haidaa.ZeroHash, startAction("curated", haidaa.OpenMembership))), "422schema_violation")

	// These requests go straight to the handler, as if from another machine.
	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, s.url+"/v0/projects/commands",
		bytes.NewReader(ana.Command(s.url, haidaa.NewUUID(), haidaa.ZeroHash, startAction("curated", haidaa.InviteOnly)))))
	s.want(at(w.Body.Bytes(), "error"), "unauthorized")
	w, moved := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, s.url+"/v0/projects/"+id+"/records?after=1", nil)
	bob.SignRead(moved, s.url)
	moved.URL.RawQuery = "after=0"
	s.handler.ServeHTTP(w, moved)
	s.want(at(w.Body.Bytes(), "error"), "bad_read_signature")
}

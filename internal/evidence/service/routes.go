package service

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/reader"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/web"
)

func published(kind, snapshot string, items []rawjson.Value, next rawjson.Value, total int) reply {
	return okf(`{"kind":%q,"content_trust":"untrusted_evidence","authority":"none","snapshot":%q,"observed_at":%q,"items":%s,"next_after":%s,"total":%d}`,
		kind, snapshot, haidaa.Time(time.Now()), rawjson.Array(items), next, total)
}

func (s *Service) network(r *http.Request) (reply, error) {
	census, err := reader.Scan(r.Context(), s.Notebook, 0)
	return okf("%s", rawjson.Set(census.Data, rawjson.Quote(census.Snapshot), "snapshot")), err
}

func (s *Service) graph(r *http.Request) (page reply, err error) {
	after, limit, err := paging(r)
	if err != nil {
		return page, err
	}
	err = s.Notebook.View(r.Context(), 0, func(g reader.Graph) error {
		if want := r.URL.Query().Get("snapshot"); want != "" && want != g.Snapshot() {
			return haidaa.ErrRestart
		}
		all, err := g.Postings(nil, reader.Everything)
		from := int(min(after, int64(len(all))))
		var items []rawjson.Value
		for _, p := range all[from:min(from+limit, len(all))] {
			record, err := g.Load(p.Doc)
			if err != nil {
				return err
			}
			items = append(items, record.Item(g.Snapshot(), false))
		}
		page = published("public_graph", g.Snapshot(), items, rawjson.Number(int64(from+len(items))), len(all))
		return err
	})
	return page, err
}

func (s *Service) event(r *http.Request) (one reply, err error) {
	err = s.Notebook.View(r.Context(), 0, func(g reader.Graph) error {
		record, err := g.Find(r.PathValue("id"))
		if err != nil {
			return err
		}
		all, err := g.Postings(nil, reader.Everything)
		one = published("public_signed_record", g.Snapshot(), []rawjson.Value{record.Item(g.Snapshot(), true)}, rawjson.Value("null"), len(all))
		return err
	})
	return one, err
}

func (s *Service) read(c reader.Contract) route {
	tool := &policy.Tool{Name: c.Name, Definition: rawjson.From(c)} // so that the gate's own check applies
	return func(r *http.Request) (reply, error) {
		input := rawjson.Value("{}")
		if text := r.URL.Query().Get("input"); text != "" {
			if input = rawjson.Value(text); rawjson.Check(input) != nil || input.Kind() != '{' {
				return reply{}, haidaa.Errorf(400, "invalid_input", "input must be a JSON object")
			}
		}
		var args reader.Args
		input = rawjson.Canonical(input)
		if err := cmp.Or(tool.CheckArgs(input), json.Unmarshal(input, &args)); err != nil {
			return reply{}, haidaa.Errorf(400, "invalid_input", "%v", err)
		}
		answer, err := c.Run(r.Context(), s.Notebook, args)
		if err == nil && len(answer.Data) > reader.MaxResult {
			err = reader.ErrTooLarge
		}
		return reply{http.StatusOK, answer.JSON()}, err
	}
}

func (s *Service) admit(r *http.Request) (reply, error) {
	envelope, err := body(r)
	if err != nil {
		return reply{}, err
	}
	record, fresh, err := s.Notebook.Admit(envelope)
	if err != nil {
		return reply{}, err
	}
	return admitted(fresh, okf(`{"status":"accepted_unverified","event_id":%q,"receipt":%s}`, record.ID, record.Receipt)), nil
}

func (s *Service) log(r *http.Request) (reply, error) {
	after, limit, err := paging(r)
	if err != nil {
		return reply{}, err
	}
	records, err := s.Notebook.Log(after, limit, false)
	if err != nil {
		return reply{}, err
	}
	var items []rawjson.Value
	for _, record := range records {
		items = append(items, record.Item("", false))
	}
	return bySequence(items, after, limit), nil
}

func (s *Service) admittedEvent(r *http.Request) (reply, error) {
	record, err := s.Notebook.Admitted(r.PathValue("id"))
	if err != nil {
		return reply{}, err
	}
	return okf(`{"items":[%s],"next_after":null}`, record.Item("", true)), nil
}

// origins are what a signer may call this host. A proxy in front may have ended the TLS.
func origins(r *http.Request) []string { return []string{"https://" + r.Host, "http://" + r.Host} }

func (s *Service) command(r *http.Request) (reply, error) {
	raw, err := body(r)
	if err != nil {
		return reply{}, err
	}
	c, err := haidaa.ParseCommand(raw)
	if err != nil {
		return reply{}, err
	} else if !slices.Contains(origins(r), c.Host) {
		return reply{}, haidaa.Errorf(400, "host_mismatch", "the command is signed for another host")
	}
	// Anyone can make a key, and a project puts text on the public page with no review.
	if local := web.Loopback(hostOf(r.RemoteAddr)) && web.Loopback(hostOf(r.Host)); c.Action.Operation == "start" && !local {
		if err := s.authenticate(r); err != nil {
			return reply{}, err
		}
	}
	record, fresh, err := s.Notebook.Execute(c)
	return admitted(fresh, okf(`{"command_id":%q,"record":%s}`, c.ID, record)), err
}

// signed passes on the key that signed a read, or "".
func signed(next func(r *http.Request, key string) (reply, error)) route {
	return func(r *http.Request) (reply, error) {
		key, err := haidaa.ReadSigner(r, origins(r))
		if err != nil {
			return reply{}, err
		}
		return next(r, key)
	}
}

func (s *Service) directory(_ *http.Request, key string) (reply, error) {
	entries, err := s.Notebook.Directory(key)
	return okf(`{"items":%s,"next_after":null}`, rawjson.From(entries)), err
}

func (s *Service) entry(r *http.Request, key string) (reply, error) {
	entry, err := s.Notebook.Entry(r.PathValue("id"), key)
	return okf("%s", rawjson.From(entry)), err
}

func (s *Service) audit(r *http.Request, key string) (reply, error) {
	after, limit, err := paging(r)
	if err != nil {
		return reply{}, err
	}
	items, err := s.Notebook.Audit(r.PathValue("id"), key, after, limit)
	return bySequence(items, after, limit), err
}

package vault

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/ledger"
	"sluice/internal/rawjson"
	"sluice/internal/source"
)

const auditSize = 100

// sessionKey is a connection. A caller without one is a single session for as long as the process runs.
type sessionKey struct {
	gate   *ledger.Ledger
	caller string
	done   <-chan struct{}
}

type session struct {
	// turn lets one call run at a time, so that no write lands after session_lock has answered.
	turn   sync.Mutex
	locked atomic.Bool
}

// sessions outlive a Source, which is made anew when its settings change: a lock must not go with it.
var sessions sync.Map

func (s *Source) session(p *gate.Peer) *session {
	key := sessionKey{s.Ledger, p.Caller.Name, p.Done}
	found, known := sessions.LoadOrStore(key, new(session))
	if !known && p.Done != nil {
		go func() {
			<-p.Done
			sessions.Delete(key)
		}()
	}
	select {
	case <-p.Done: // a call that outlives its connection must not find it unlocked
		found.(*session).locked.Store(true)
	default:
	}
	return found.(*session)
}

func (s *Source) sessionTools() []tool {
	return []tool{{
		Tool: source.Tool{
			Name: "session_status", Title: "Session status", ReadOnly: true, Input: input(""),
			Description: "Says who you are to the vault, which permissions you have, and whether this session is locked.",
		},
		run: s.status,
	}, {
		Tool: source.Tool{
			Name: "session_lock", Title: "Lock the session", Idempotent: true, Input: input(""),
			Description: "Ends this connection's access to all vaults and chats. There is no unlock.",
		},
		run: func(c *call) (rawjson.Value, error) {
			c.session.locked.Store(true)
			return member("locked", true), nil
		},
	}, {
		Tool: source.Tool{
			Name: "audit_log", Title: "Audit log", ReadOnly: true, Input: input(""),
			Description: "Lists the outcomes of your last 100 calls of these tools, newest first, without arguments or results.",
		},
		run: s.audit,
	}}
}

func (s *Source) status(c *call) (rawjson.Value, error) {
	mode := "live"
	if s.demo != nil {
		mode = "demo"
	}
	return rawjson.From(struct {
		Mode        string              `json:"mode"`
		Identity    string              `json:"identity"`
		Permissions []config.Permission `json:"permissions"`
		Locked      bool                `json:"locked"`
	}{mode, c.by.Identity, s.Permissions(), c.session.locked.Load()}), nil
}

func (s *Source) audit(c *call) (rawjson.Value, error) {
	type entry struct {
		Tool    string    `json:"tool"`
		Outcome string    `json:"outcome"`
		Time    time.Time `json:"timestamp"`
	}
	q := ledger.Query{Kind: ledger.KindCall, Caller: c.by.Identity, Source: "vault", Before: &c.seq}
	if s.demo != nil {
		q.From = s.demo.firstEntry
	}
	var entries []entry
	for row, err := range s.Ledger.Rows(q) {
		if err != nil {
			return nil, err
		}
		if row.Method != "" {
			continue
		}
		if entries = append(entries, entry{row.Tool, cmp.Or(row.Result(), row.Status), row.At().UTC()}); len(entries) == auditSize {
			break
		}
	}
	return member("entries", entries), nil
}

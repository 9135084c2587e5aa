package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"sluice/internal/process"
	"sluice/internal/rawjson"
	"sluice/internal/source/code/host"
	"sluice/internal/web"
)

// Client offers an engine to a relay.
type Client struct {
	Port  int
	Token string
	// ID names the first slot. The others are ID.2, ID.3 and so on.
	ID     string
	Slots  int
	Engine host.Engine
	Log    *slog.Logger
}

// Serve takes work until ctx ends, or the relay refuses the host for good. It waits for a relay that is away.
func (c *Client) Serve(ctx context.Context) error {
	client := web.Client(8 * time.Second)
	client.Transport = &http.Transport{MaxIdleConnsPerHost: 2 * c.Slots} // and no proxy
	defer client.CloseIdleConnections()
	generation := time.Now().UnixMilli() // so that a restarted host takes over from its former self
	slots, ctx := errgroup.WithContext(ctx)
	for i := range c.Slots {
		id, log := c.ID, c.Log
		if i > 0 {
			id, log = fmt.Sprintf("%s.%d", id, i+1), slog.New(slog.DiscardHandler)
		}
		s := &slot{Client: c, http: client, log: log, host: host.NewLocal(id, generation, c.Engine)}
		s.descriptor = s.host.Describe()
		slots.Go(func() error { return s.serve(ctx) })
	}
	return slots.Wait()
}

// slot is one enrolled host.
type slot struct {
	*Client
	http       *http.Client
	log        *slog.Logger
	host       host.Host
	descriptor host.Descriptor
	// job is the latest run. It outlives a lost connection, so that no request runs twice.
	job *job
}

type job struct {
	request *host.Request
	started time.Time
	stop    context.CancelFunc
	// done is closed when the run has ended and result has been offered once.
	done   chan struct{}
	result *host.Result
	// answer is what the relay said to that offer.
	answer error
}

func (s *slot) serve(ctx context.Context) error {
	defer s.endJob()
	const first = 50 * time.Millisecond
	for pause := first; ; pause = min(2*pause, time.Second) {
		err := s.post(ctx, registerPath, message{Descriptor: &s.descriptor}, nil)
		if refusal(err) != "" {
			return fmt.Errorf("the relay refused host %s: %w", s.descriptor.ID, err)
		}
		if err == nil {
			s.log.Info("enrolled", "host", s.ID, "backend", s.descriptor.Backend, "slots", s.Slots)
			pause, err = first, s.work(ctx)
		}
		if pause == first && ctx.Err() == nil {
			s.log.Warn("waiting for the relay", "port", s.Port, "reason", err)
		}
		if process.Sleep(ctx, pause/2+rand.N(pause/2)) != nil {
			return nil
		}
	}
}

// refusal returns the code of an answer that would be the same on another try, or "".
func refusal(err error) string {
	if e, ok := errors.AsType[*host.Error](err); ok && httpStatus(e.Code) < http.StatusInternalServerError {
		return e.Code
	}
	return ""
}

// work polls until something goes wrong.
func (s *slot) work(ctx context.Context) error {
	for acknowledge := ""; ; {
		if j := s.job; j != nil && j.ended(0) && j.answer != nil && refusal(j.answer) == "" {
			j.answer = s.offer(ctx, j.result)
		}
		var next command
		err := s.post(ctx, pollPath, message{WaitMs: 1000, Acknowledged: acknowledge}, &next)
		if code := refusal(err); acknowledge != "" && (code == requestUnknown || code == invalidRequest) {
			acknowledge = "" // the result overtook it
			continue
		}
		if err != nil {
			return err
		}
		acknowledge = next.ID
		switch j := s.job; {
		case next.Kind == "execute" && next.Request != nil:
			if j == nil || j.request.ID != next.Request.ID {
				s.start(ctx, next.Request)
			}
			// Most runs end at once, and a result needs no acknowledgement.
			if s.job.ended(5*time.Millisecond) && s.job.answer == nil {
				acknowledge = ""
			}
		case next.Kind == "cancel":
			if j == nil || j.request.ID != next.RequestID {
				break // its execute never arrived, and the relay frees the slot by itself
			}
			s.endJob()
			j.result = s.descriptor.Result(j.request, j.started, statusAfter(next.Reason), host.Output{})
			if j.answer = s.offer(ctx, j.result); j.answer == nil {
				acknowledge = ""
			}
		case next.Kind != "idle":
			return fmt.Errorf("the relay sent a command of the unknown kind %q", next.Kind)
		}
	}
}

func (s *slot) start(ctx context.Context, req *host.Request) {
	s.endJob()
	// The relay cancels at the deadline. This one is for a relay that has gone.
	running, stop := context.WithTimeout(ctx, req.Limits.Wall()+grace)
	j := &job{request: req, started: time.Now(), stop: stop, done: make(chan struct{})}
	s.job = j
	go func() {
		defer close(j.done)
		defer stop()
		result, err := s.run(running, req)
		if running.Err() != nil {
			return
		}
		if err != nil {
			result = s.descriptor.Result(req, j.started, host.Failed, host.Failure("run/host", "%v", err))
		}
		if result.Size() > req.Limits.Output {
			result.Output = host.Output{} // not even the reason fits
		}
		j.result, j.answer = result, s.offer(ctx, result)
	}()
}

func (s *slot) run(ctx context.Context, req *host.Request) (*host.Result, error) {
	d := &s.descriptor
	if err := d.Limits.Admit(req); err != nil {
		return nil, err
	}
	if !slices.Contains(d.Profiles, req.Profile) || !slices.Contains(d.Operations, req.Operation) || host.Digest([]byte(req.Source)) != req.SourceDigest {
		return nil, errors.New("the request has a profile or operation that this host lacks, or a wrong source digest")
	}
	return s.host.Run(ctx, req)
}

func (s *slot) endJob() {
	if s.job != nil {
		s.job.stop()
		<-s.job.done
	}
}

// ended waits at most this long for the job, and reports whether it is done.
func (j *job) ended(wait time.Duration) bool {
	select {
	case <-j.done:
		return true
	default:
	}
	select {
	case <-j.done:
		return true
	case <-time.After(wait):
		return false
	}
}

func (s *slot) offer(ctx context.Context, result *host.Result) error {
	return s.post(ctx, resultPath, message{Result: result}, nil)
}

// post sends m, and decodes the answer into next if that is not nil. The relay's own errors are *host.Error.
func (s *slot) post(ctx context.Context, path string, m message, next *command) error {
	m.Protocol = Protocol
	if m.Descriptor == nil {
		m.HostID, m.Generation = s.descriptor.ID, s.descriptor.Generation
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d%s", s.Port, path), bytes.NewReader(rawjson.From(m)))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+s.Token)
	req.Header.Set("Content-Type", "application/json")
	reply, err := web.Fetch(s.http, req, maxBody)
	if err != nil {
		return err
	}
	var answer struct {
		Protocol string      `json:"protocol"`
		Error    *host.Error `json:"error"`
		command
	}
	switch err := json.Unmarshal(reply.Body, &answer); {
	case err != nil || answer.Protocol != Protocol:
		return fmt.Errorf("the answer (status %d) is not a relay's", reply.Status)
	case answer.Error != nil:
		return answer.Error
	case next != nil:
		*next = answer.command
	}
	return nil
}

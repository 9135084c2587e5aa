package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"sluice/internal/rawjson"
)

// Host runs code.
type Host interface {
	// Describe returns the descriptor with the host's state now. Its other fields never change.
	Describe() Descriptor
	// Run returns as soon as ctx ends. A host with no free slot queues nothing, and returns Busy.
	Run(ctx context.Context, req *Request) (*Result, error)
}

// Coordinator picks a host for each run, and holds it to the contracts.
type Coordinator struct {
	// Last, if set, comes after every host that was added.
	Last Host

	mu    sync.Mutex
	hosts map[string]Host
}

// Add makes a host available, unless another has its id.
func (c *Coordinator) Add(h Host) *Error {
	id := h.Describe().ID
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hosts[id] != nil || c.Last != nil && c.Last.Describe().ID == id {
		return Errorf(Collision, "there is already a host named %s", id)
	}
	if c.hosts == nil {
		c.hosts = map[string]Host{}
	}
	c.hosts[id] = h
	return nil
}

// Remove forgets a host.
func (c *Coordinator) Remove(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.hosts, id)
}

type candidate struct {
	Host
	Descriptor
}

// candidates returns the ready hosts that can do this, in the order of choice.
func (c *Coordinator) candidates(profile, operation string) ([]candidate, *Error) {
	var found []candidate
	c.mu.Lock()
	for _, h := range c.hosts {
		found = append(found, candidate{Host: h})
	}
	c.mu.Unlock()
	for i, h := range found {
		found[i].Descriptor = h.Describe()
	}
	slices.SortFunc(found, func(a, b candidate) int { return collate(a.ID, b.ID) })
	if c.Last != nil {
		found = append(found, candidate{c.Last, c.Last.Describe()})
	}
	found = slices.DeleteFunc(found, func(h candidate) bool { return h.State != Ready || !slices.Contains(h.Profiles, profile) })
	if len(found) == 0 {
		return nil, Errorf(Unavailable, "no host with the profile %s is ready; a person must connect one to the relay", profile)
	}
	found = slices.DeleteFunc(found, func(h candidate) bool { return !slices.Contains(h.Operations, operation) })
	if len(found) == 0 {
		return nil, Errorf(Incompatible, "no ready host with the profile %s offers %s", profile, operation)
	}
	return found, nil
}

// collate orders ids as JavaScript's localeCompare does: punctuation, digits
// and letters, with lower case first only where nothing else differs.
func collate(a, b string) int {
	key := func(id string) string {
		return strings.Map(func(r rune) rune {
			if i := strings.IndexRune("_-:.", r); i >= 0 {
				return rune(i)
			}
			return r
		}, strings.ToLower(id))
	}
	return cmp.Or(strings.Compare(key(a), key(b)), strings.Compare(b, a))
}

// Describe returns the host that would take a run with this profile.
func (c *Coordinator) Describe(profile string) (*Descriptor, *Error) {
	found, err := c.candidates(profile, RuntimeGet)
	if err != nil {
		return nil, err
	}
	return &found[0].Descriptor, nil
}

// Run fills in the id, the digest and the default limits of req, and runs it.
// If the first host is busy, only another with the same runtime may stand in:
// load must not change what a source means.
func (c *Coordinator) Run(ctx context.Context, req Request) (*Result, *Error) {
	req.Protocol, req.ID, req.SourceDigest = Protocol, uuid.NewString(), Digest([]byte(req.Source))
	req.Limits = Limits{cmp.Or(req.Limits.WallMs, DefaultWallMs), cmp.Or(req.Limits.Output, DefaultOutput)}
	if req.Operation == Call && req.Arguments == nil {
		req.Arguments = []rawjson.Value{}
	}
	if err := (Maxima{MaxSource, MaxOutput, MaxWallMs}).Admit(&req); err != nil {
		return nil, err
	}
	found, err := c.candidates(req.Profile, req.Operation)
	if err != nil {
		return nil, err
	}
	first := &found[0]
	if err := first.Limits.Admit(&req); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, req.Limits.Wall())
	defer cancel()
	var result *Result
	for _, h := range found {
		if h.Build != first.Build || h.Backend != first.Backend || h.Limits != first.Limits {
			continue
		}
		if result, err = h.run(ctx, &req); err == nil || err.Code != Busy {
			break
		}
	}
	return result, err
}

func (h *candidate) run(ctx context.Context, req *Request) (*Result, *Error) {
	var result *Result
	err := ctx.Err()
	if err == nil {
		result, err = h.Run(ctx, req)
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return nil, known
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, Errorf(Expired, "the run was stopped after %d ms; do less, or raise limits.wallMs", req.Limits.WallMs)
	case errors.Is(err, context.Canceled):
		return nil, Errorf(Aborted, "the caller cancelled the run")
	case err != nil:
		return nil, Errorf(Internal, "%v", err)
	case !result.Answers(req, &h.Descriptor):
		return nil, Errorf(ResultInvalid, "host %s answered for another request, host, generation, profile or source", h.ID)
	}
	return result, nil
}

// Admit refuses a request that asks for more than m. Limits are never clamped.
func (m Maxima) Admit(req *Request) *Error {
	switch {
	case len(req.Source) > m.Source:
		return Errorf(LimitExceeded, "the source has %d bytes, and at most %d are taken", len(req.Source), m.Source)
	case req.Limits.WallMs > m.WallMs:
		return Errorf(LimitExceeded, "limits.wallMs is %d; set it to %d or less", req.Limits.WallMs, m.WallMs)
	case req.Limits.Output > m.Output:
		return Errorf(LimitExceeded, "limits.outputBytes is %d; set it to %d or less", req.Limits.Output, m.Output)
	}
	return nil
}

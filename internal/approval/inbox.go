package approval

import (
	"slices"

	"sluice/internal/pin"
)

// Inbox is all that waits for a person.
type Inbox struct {
	// Requests are the pending ones, oldest first and without their calls. Get has those.
	Requests []*Request `json:"requests"`
	// Drift is the new and changed definitions that are held back until they are reviewed.
	Drift []pin.Summary `json:"drift"`
}

// Inbox reads what waits now.
func (d *Desk) Inbox() (*Inbox, error) {
	requests, err := d.Requests(Filter{})
	if err != nil {
		return nil, err
	}
	drift, err := d.drift.Get()
	return &Inbox{slices.DeleteFunc(requests, func(r *Request) bool { return r.State != Pending }), drift}, err
}

func (d *Desk) loadDrift() ([]pin.Summary, error) {
	all, err := pin.Open(d.store, d.ledger).List("")
	return slices.DeleteFunc(all, func(s pin.Summary) bool { return s.State == pin.Pinned }), err
}

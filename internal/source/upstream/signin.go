package upstream

import (
	"errors"

	"sluice/internal/gate"
)

// awaitSignIn reports whether err asks for a sign-in. If so, the server is started
// afresh when that has happened, so that hosts hear of its tools. The caller holds the source's lock.
func (in *instance) awaitSignIn(err error) bool {
	need, ok := errors.AsType[*gate.SignIn](err)
	if !ok || in.signingIn || len(in.hosts) == 0 {
		return ok
	}
	in.signingIn = true
	failed := in.conn
	go func() {
		s := in.source
		err := need.Wait(s.ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		if in.signingIn = false; err == nil && in.conn == failed && len(in.hosts) > 0 {
			in.retire()
			in.start()
		}
	}()
	return true
}

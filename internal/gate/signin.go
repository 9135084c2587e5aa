package gate

import (
	"context"
	"errors"
	"slices"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// SignIn is a source's error while a person has yet to give it a login or a key. The call has not run.
type SignIn struct {
	// Message says what is missing, and which command to run or page to open.
	Message string
	// Page is where that person can connect in a browser, or "". It grants nothing by itself.
	Page string
	// Wait returns nil once the credential has changed, and an error if ctx ends first.
	Wait func(ctx context.Context) error
}

func (s *SignIn) Error() string { return s.Message }

// signInKey names our entry among a call's inputRequests.
const signInKey = "sluice/sign-in"

// callSignedIn is Call for a host, which is offered the page behind a SignIn if it can open one.
func (g *Gate) callSignedIn(ctx context.Context, c *Call) (rawjson.Value, error) {
	answer := rawjson.Get(c.Params, "inputResponses", signInKey)
	if answer != nil {
		c.Params = rawjson.Delete(c.Params, "inputResponses")
	}
	result, err := g.Call(ctx, c)
	if err == nil {
		return result, nil
	}
	need, ok := errors.AsType[*SignIn](err)
	switch {
	case !ok || need.Page == "" || !c.Peer.Client.Has("elicitation", "url"),
		!slices.Contains([]string{toolsCall, "prompts/get", "resources/read"}, c.Method):
		return nil, err
	case answer == nil:
		return g.offerPage(c, need.Page)
	case rawjson.Text(rawjson.Get(answer, "action")) != "accept":
		return nil, err
	}
	// A host answers as it opens the page, before the person has finished there.
	waiting, cancel := context.WithTimeout(ctx, g.Config().Approvals.Wait.D())
	defer cancel()
	if need.Wait(waiting) != nil {
		return nil, err
	}
	return g.Call(ctx, c)
}

func (g *Gate) offerPage(c *Call, page string) (rawjson.Value, error) {
	params := rawjson.From(struct {
		Mode    string `json:"mode"`
		URL     string `json:"url"`
		Message string `json:"message"`
	}{"url", page, "Connect your own account to " + c.Source + "."})
	params, err := g.admitRequest(c.Source, c.Peer, "elicitation/create", params)
	if err != nil {
		return nil, err
	} else if c.Peer.Client.Modern {
		return rawjson.Delete(mcp.InputRequired(mcp.InputRequest(signInKey, "elicitation/create", params), ""), "requestState"), nil
	}
	return nil, mcp.Errorf(mcp.URLElicitation, "%s needs a sign-in at %s; call again after it", c.Source, page).
		With(rawjson.Array([]rawjson.Value{params}), "data", "elicitations")
}

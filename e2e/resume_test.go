package e2e

import (
	"testing"

	"sluice/internal/rawjson"
)

func TestResumeCarriesQuestionsToAModernHost(t *testing.T) {
	t.Parallel()
	for _, era := range []string{"legacy", "modern"} {
		h := newHome(t, "approvals: {wait: 0s, form: none}\nservers: {m: {command: mock, args: [-era, "+era+"]}}")
		c := (&host{modern: true, capabilities: `{"elicitation":{}}`}).stdio(h, "mcp", "m")
		const args = `{"method":"elicitation/create","params":{"message":"Which?","requestedSchema":{"type":"object"}}}`
		id := c.held("write", args)
		h.run("approvals", "approve", id)

		resume := rawjson.Value(callParams("op_resume", operationArgs(id)))
		asked := c.result("tools/call", string(resume))
		contains(t, asked, "input_required", "Which?")
		for key := range rawjson.Members(rawjson.Get(asked, "inputRequests")) {
			resume = rawjson.Set(resume, rawjson.Value(`{"action":"accept","content":{"a":"this one"}}`), "inputResponses", string(key))
		}
		contains(t, c.refusal("tools/call", string(rawjson.Set(resume, rawjson.Quote("AAAA"), "requestState"))), "altered")
		answered := string(rawjson.Set(resume, rawjson.Get(asked, "requestState"), "requestState"))
		contains(t, c.result("tools/call", answered), "this one")
		equal(t, "a second use of the state", decision(c.result("tools/call", answered), "status"), "denied")
	}
}

package approval

import (
	"errors"
	"strings"
	"time"

	"sluice/internal/rawjson"
)

// maxForm is the longest text put in a host's form. A host may cut a longer
// one, and then the person would approve what they have not seen.
const maxForm = 8 << 10

const (
	formIntro = "Sluice is holding this call for your approval.\n\n"

	formOnce   = "this call only"
	formHour   = "this tool for an hour"
	formAlways = "this tool always"

	// The box starts unticked, so a host that only fills in defaults says no.
	formSchema = `{"type":"object","properties":{"approve":{"type":"boolean","title":"Let this call run","default":false}}}`
	formScope  = `{"type":"string","title":"Approve","enum":["` + formOnce + `","` + formHour + `","` + formAlways + `"],"default":"` + formOnce + `"}`
	formReason = `{"type":"string","title":"If not, why? The model is told."}`
)

// Form returns the params of the elicitation/create that asks the host's user,
// or nil if the host's word would not count for this request.
func (r *Request) Form() rawjson.Value {
	if r.State != Pending || !r.HostForm || r.Signed || r.Args == nil || len(r.Args) > maxForm {
		return nil
	}
	message := formIntro + r.Text()
	if len(message) > maxForm {
		return nil
	}
	schema := rawjson.Value(formSchema)
	if !r.Firm {
		schema = rawjson.Set(schema, rawjson.Value(formScope), "properties", "scope")
	}
	schema = rawjson.Set(schema, rawjson.Value(formReason), "properties", "reason")
	return rawjson.Set(rawjson.Set(nil, rawjson.Quote(message), "message"), schema, "requestedSchema")
}

// Answer records the result of Form's elicitation as the host's word. Anything
// but an accepted form with its box ticked is a no. A cancelled form leaves the
// request open to other ways, because hosts that run unattended cancel every
// form. If someone else has answered first, their answer stands.
func (d *Desk) Answer(id string, result rawjson.Value) error {
	r, err := d.Get(id)
	if err != nil || r.State != Pending {
		return err
	}
	if r.Form() == nil {
		return errors.New("the host's form does not count for this request")
	}
	content := rawjson.Get(result, "content")
	reason := []rune(strings.TrimSpace(rawjson.Text(rawjson.Get(content, "reason"))))
	dec := Decision{Reason: string(reason[:min(len(reason), maxReason)])}
	switch rawjson.Text(rawjson.Get(result, "action")) {
	case "accept":
		dec.Approve = rawjson.IsTrue(rawjson.Get(content, "approve"))
	case "decline":
	default:
		return nil
	}
	switch rawjson.Text(rawjson.Get(content, "scope")) {
	case formHour:
		dec.Standing, dec.Until = true, d.now().Add(time.Hour)
	case formAlways:
		dec.Standing = true
	}
	if _, err = d.Decide(id, dec, Word{By: "host:" + r.Caller, Via: "host"}); errors.Is(err, ErrClosed) {
		return nil
	}
	return err
}

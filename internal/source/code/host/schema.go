package host

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/internal/rawjson"
)

// Fields maps the members of an object to their JSON Schemas. A name that ends in ? may be left out.
type Fields map[string]string

// Schema returns the schema of an object that has these members and no others.
func (f Fields) Schema() string {
	properties, required := rawjson.Value(`{}`), []string{}
	for _, key := range slices.Sorted(maps.Keys(f)) {
		name, optional := strings.CutSuffix(key, "?")
		properties = rawjson.Set(properties, rawjson.Value(f[key]), name)
		if !optional {
			required = append(required, name)
		}
	}
	return fmt.Sprintf(`{"type":"object","properties":%s,"required":%s,"additionalProperties":false}`, properties, rawjson.From(required))
}

// Enum returns the schema of one of these strings.
func Enum(values ...string) string {
	return fmt.Sprintf(`{"type":"string","enum":%s}`, rawjson.From(values))
}

// Integer returns the schema of an integer in a range.
func Integer(least, most int64) string {
	return fmt.Sprintf(`{"type":"integer","minimum":%d,"maximum":%d}`, least, most)
}

func text(least, most int) string {
	return fmt.Sprintf(`{"type":"string","minLength":%d,"maxLength":%d}`, least, most)
}

func list(item string, least, most int) string {
	return fmt.Sprintf(`{"type":"array","items":%s,"minItems":%d,"maxItems":%d}`, item, least, most)
}

// Schemas of the values that several objects share.
const (
	IDSchema         = `{"type":"string","pattern":"^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$"}`
	GenerationSchema = `{"type":"integer","minimum":0}`

	positive = `{"type":"integer","minimum":1}`
	digest   = `{"type":"string","pattern":"^sha256:[0-9a-f]{64}$"}`
	anyUUID  = `{"type":"string","pattern":"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"}`
	instant  = `{"type":"string","pattern":"^\\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\\d|3[01])T([01]\\d|2[0-3]):[0-5]\\d(:[0-5]\\d(\\.\\d+)?)?(Z|[+-]\\d\\d:\\d\\d)$"}`
)

// DescriptorSchema returns the schema of a Descriptor.
func DescriptorSchema() string {
	return Fields{
		"protocol":     Enum(Protocol),
		"hostId":       IDSchema,
		"generation":   GenerationSchema,
		"kind":         Enum("test-fixture", "browser-wasm", "native", "jvm"),
		"state":        Enum(Ready, Degraded, Offline, "revoked"),
		"backend":      text(1, 128),
		"haraVersion":  text(1, 128),
		"runtimeBuild": digest,
		"profiles":     list(text(1, 128), 1, 16),
		"operations":   list(Enum(RuntimeGet, Eval, Call, Check), 1, 16),
		"limits": Fields{
			"maxSourceBytes": Integer(1, 16<<20), "maxOutputBytes": Integer(1, 16<<20), "maxWallMs": Integer(1, 300_000),
		}.Schema(),
		"observedAt": instant,
	}.Schema()
}

// ResultSchema returns the schema of a Result.
func ResultSchema() string {
	return Fields{
		"protocol":  Enum(ResultProtocol),
		"requestId": anyUUID,
		"runId":     IDSchema,
		"status":    Enum(Completed, Failed, Cancelled, TimedOut),
		"value":     `{"anyOf":[{"type":"null"},` + Fields{"text": text(0, MaxOutput), "json?": `{}`}.Schema() + `]}`,
		"stdout":    text(0, MaxOutput),
		"stderr":    text(0, MaxOutput),
		"diagnostics": list(Fields{
			"code": text(1, 128), "severity": Enum("info", "warning", "error"), "message": text(1, 8192),
			"path?": text(1, 1024), "line?": positive, "column?": positive,
		}.Schema(), 0, 256),
		"runtime": Fields{
			"hostId": IDSchema, "hostGeneration": GenerationSchema,
			"backend": text(1, 128), "runtimeBuild": digest, "haraVersion": text(1, 128),
		}.Schema(),
		"evidence": Fields{
			"profile": text(1, 128), "sourceDigest": digest, "startedAt": instant, "completedAt": instant,
			"elapsedMs": `{"type":"number","minimum":0}`, "cleanup": Enum("completed", "uncertain"),
		}.Schema(),
	}.Schema()
}

// ErrorSchema returns the schema of an Error. It has two codes that the contracts reserve.
func ErrorSchema() string {
	return Fields{
		"code": Enum(Unavailable, Incompatible, Busy, Collision, LimitExceeded, ResultInvalid, RequestInvalid,
			Aborted, Expired, Internal, "capability_unsupported", "run_failed"),
		"message": text(1, 4096),
	}.Schema()
}

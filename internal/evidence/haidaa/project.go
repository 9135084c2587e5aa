package haidaa

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"sluice/internal/rawjson"
)

const (
	commandDomain = "HAIDAA-PROJECT-COMMAND-V1"
	recordDomain  = "HAIDAA-PROJECT-RECORD-V1"
	readDomain    = "HAIDAA-PROJECT-READ-V1"

	// MaxSkew is how far the time on a command or a signed read may be from the host's.
	MaxSkew = 5 * time.Minute
	// MaxProjectRecords is how long a project's log may grow.
	MaxProjectRecords = 10000
)

// The values of a project's three settings. Each is closed until its owner opens it.
const (
	Unlisted = "unlisted"
	Listed   = "listed"

	MembersOnly   = "members_only"
	PublicContent = "public_untrusted"

	InviteOnly     = "invite_only"
	OpenMembership = "open"
)

// ContributionTypes returns the types of project record.
func ContributionTypes() []string {
	return strings.Fields(`claim hypothesis lemma proof_attempt critique experiment replication counterexample
		negative_result dead_end dataset code_artifact open_question task synthesis resource_estimate`)
}

// Command is a signed request to change a project.
type Command struct {
	Host         string `json:"host_id"`
	Project      string `json:"project_id"`
	Key          string `json:"signing_key_id"`
	Nonce        string `json:"nonce"`
	ExpectedHead string `json:"expected_head"`
	Created      int64  `json:"created_at"`
	Action       Action `json:"action"`

	// ID and Envelope are set by ParseCommand.
	ID       string        `json:"-"`
	Envelope rawjson.Value `json:"-"`
}

// Action holds the members of every operation: start, join, contribute and
// review, and Sluice's own configure and invite.
type Action struct {
	Operation string `json:"operation"`

	Template   string `json:"template,omitzero"`
	Title      string `json:"title,omitzero"`
	Objective  string `json:"objective,omitzero"`
	Preset     string `json:"preset,omitzero"`
	Membership string `json:"membership_mode,omitzero"`
	Directory  string `json:"directory,omitzero"`
	Content    string `json:"content_visibility,omitzero"`

	Member       string        `json:"member_key,omitzero"`
	Contribution *Contribution `json:"contribution,omitzero"`

	Target   string `json:"contribution_id,omitzero"`
	Decision string `json:"decision,omitzero"`
	Reason   string `json:"reason,omitzero"`
}

// Contribution is one record of a project.
type Contribution struct {
	ID            string         `json:"contribution_id"`
	Type          string         `json:"type"`
	Title         string         `json:"title"`
	Summary       string         `json:"summary"`
	Content       string         `json:"content"`
	Assumptions   []string       `json:"assumptions"`
	Evidence      []string       `json:"evidence"`
	Relationships []Relationship `json:"relationships"`
	DeadEnd       rawjson.Value  `json:"dead_end,omitzero"`
}

// Relationship ties a contribution to an earlier one in its project.
type Relationship struct {
	Target   string `json:"target_id"`
	Relation string `json:"relation"`
}

var commandShape = sync.OnceValue(func() shape {
	short, long, id := characters(240), characters(4000), matching(ProjectPattern, "a lowercase UUID")
	relation := oneOf(strings.Fields(`supports contradicts extends reproduces fails_to_reproduce supersedes duplicates
		depends_on identifies_gap closes_question reopens_question implements uses_artifact derived_from`)...)
	deadEnd := object(field{"approach", long}, field{"environment", long}, field{"failure_mode", long}, field{"evidence", anything()},
		field{"retry_conditions", long}, field{"conclusiveness", oneOf("conclusive", "contextual", "uncertain")})
	var contributions []variant
	for _, kind := range ContributionTypes() {
		fields := []field{
			{"contribution_id", id}, {"type", oneOf(kind)}, {"title", short}, {"summary", short}, {"content", long},
			{"assumptions", list(16, short)}, {"evidence", list(16, short)},
			{"relationships", list(16, object(field{"target_id", id}, field{"relation", relation}))},
		}
		if kind == "dead_end" {
			fields = append(fields, field{"dead_end", deadEnd})
		}
		contributions = append(contributions, variant{kind, object(fields...)})
	}
	operation := func(name string, fields ...field) variant {
		return variant{name, object(append(fields, field{"operation", oneOf(name)})...)}
	}
	membership := field{"membership_mode", oneOf(InviteOnly, OpenMembership)}
	action := tagged([]string{"operation"},
		operation("start", field{"template", oneOf("research-v1", "research-v2")}, field{"title", short}, field{"objective", long},
			field{"preset", oneOf("curated", "open_with_review", "open_experimental")}, membership),
		operation("join"),
		operation("contribute", field{"contribution", tagged([]string{"type"}, contributions...)}),
		operation("review", field{"contribution_id", id}, field{"decision", oneOf("support", "challenge", "quarantine")}, field{"reason", long}),
		operation("configure", field{"directory", oneOf(Unlisted, Listed)}, field{"content_visibility", oneOf(MembersOnly, PublicContent)}, membership),
		operation("invite", field{"member_key", keyID()}))
	return object(field{"signature", signature()}, field{"body", object(
		field{"protocol", oneOf("haidaa-project-command")}, field{"version", integer(1, 1)}, field{"host_id", short},
		field{"project_id", id}, field{"signing_key_id", keyID()}, field{"nonce", anyUUID()}, field{"expected_head", hash()},
		field{"created_at", integer(0, maxInteger)}, field{"action", action})})
})

// Command returns a signed command on a project whose newest record has the hash head.
func (a Author) Command(host, project, head string, action Action) rawjson.Value {
	body := rawjson.From(Command{Host: host, Project: project, Key: KeyID(a.Key), Nonce: NewUUID(), ExpectedHead: head, Created: time.Now().Unix(), Action: action})
	body = rawjson.Set(rawjson.Set(body, rawjson.Quote("haidaa-project-command"), "protocol"), rawjson.Number(1), "version")
	return fmt.Appendf(nil, `{"body":%s,"signature":%q}`, body, sign(a.Key, preimage(commandDomain, body)))
}

// ParseCommand checks a command's bytes, schema and signature.
func ParseCommand(raw []byte) (*Command, error) {
	envelope, err := parse(raw, commandShape())
	if err != nil {
		return nil, err
	}
	body := rawjson.Get(envelope, "body")
	message := preimage(commandDomain, body)
	c := &Command{ID: Hash(message), Envelope: envelope}
	if err := json.Unmarshal(body, c); err != nil {
		return nil, schemaError(err)
	}
	derives := func(r Relationship) bool { return r.Relation == "derived_from" }
	if k := c.Action.Contribution; k != nil && k.Type == "synthesis" && !slices.ContainsFunc(k.Relationships, derives) {
		return nil, schemaError(errors.New("a synthesis needs a derived_from relationship"))
	}
	if !verify(c.Key, message, at(envelope, "signature")) {
		return nil, Errorf(400, "bad_command_signature", "the command is not signed by its signing_key_id")
	}
	return c, nil
}

// NewAuditRecord returns the host's signed record of a command, and its hash, which is the project's new head.
func NewAuditRecord(key ed25519.PrivateKey, c *Command, sequence int64, accepted time.Time) (rawjson.Value, string) {
	body := fmt.Appendf(nil, `{"protocol":"haidaa-project-record","version":1,"project_id":%q,"sequence":%d,"previous_hash":%q,"command_id":%q,`+
		`"accepted_at":%q,"server_key_id":%q,"verification_state":"unverified","global_status":"not_submitted"}`,
		c.Project, sequence, c.ExpectedHead, c.ID, Time(accepted), KeyID(key))
	message := preimage(recordDomain, body)
	return fmt.Appendf(nil, `{"body":%s,"record_hash":%q,"signature":%q}`, body, Hash(message), sign(key, message)), Hash(message)
}

func readPreimage(r *http.Request, host, key string, timestamp int64) []byte {
	body := rawjson.From(map[string]string{"host_id": host, "method": r.Method, "target": r.URL.RequestURI(), "signing_key_id": key})
	return preimage(readDomain, rawjson.Set(body, rawjson.Number(timestamp), "timestamp"))
}

// SignRead adds the headers by which a member reads a project at the origin host.
func (a Author) SignRead(r *http.Request, host string) {
	key, now := KeyID(a.Key), time.Now().Unix()
	r.Header.Set("X-HAIDAA-Key", key)
	r.Header.Set("X-HAIDAA-Time", strconv.FormatInt(now, 10))
	r.Header.Set("X-HAIDAA-Signature", sign(a.Key, readPreimage(r, host, key, now)))
}

// ReadSigner returns the key that signed a read for one of these origins, or "" if the read is anonymous.
func ReadSigner(r *http.Request, hosts []string) (string, error) {
	key := r.Header.Get("X-HAIDAA-Key")
	timestamp, _ := strconv.ParseInt(r.Header.Get("X-HAIDAA-Time"), 10, 64)
	signedFor := func(host string) bool {
		return verify(key, readPreimage(r, host, key, timestamp), r.Header.Get("X-HAIDAA-Signature"))
	}
	if key == "" || IsKey(key) && Fresh(timestamp) && slices.ContainsFunc(hosts, signedFor) {
		return key, nil
	}
	return "", Errorf(401, "bad_read_signature", "the read's signature is wrong, or its time is more than %s off", MaxSkew)
}

// Fresh reports whether a time in Unix seconds is within MaxSkew of now.
func Fresh(timestamp int64) bool {
	now, skew := time.Now().Unix(), int64(MaxSkew.Seconds())
	return now-skew <= timestamp && timestamp <= now+skew
}

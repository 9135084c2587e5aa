package gate

import (
	"errors"
	"fmt"
	"strings"

	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// What a Refusal and its ledger entry name as the rule, where no policy rule decided.
const (
	RulePin         = "pin"
	RuleSecrets     = "secrets"
	RuleCredential  = "credential"
	RulePerson      = "person"
	RuleUnknown     = "unknown"
	RuleUnavailable = "unavailable"
	RuleFailedCheck = "failed-check"
)

// DecisionKey holds a refusal in a result's _meta, or in an error's data.
const DecisionKey = "sluice/decision"

// Refusal is the error for a call that did not run, or whose outcome is unknown.
type Refusal struct {
	// Status is one of ledger.Denied, ApprovalRequired, Quarantined and UnknownOutcome.
	Status      string `json:"status"`
	OperationID string `json:"operation_id,omitzero"`
	Rule        string `json:"rule,omitzero"`
	// Message tells the model what happened and what the person must do.
	Message string `json:"-"`

	cause error
}

func (r *Refusal) Error() string { return r.Message }

// Unwrap returns the failure behind the refusal, if there was one.
func (r *Refusal) Unwrap() error { return r.cause }

// Result is the refusal as a tool's result.
func (r *Refusal) Result() rawjson.Value {
	return rawjson.Set(mcp.Failure(mcp.TextResult(r.Message)), rawjson.From(r), "_meta", DecisionKey)
}

// rpcError is the refusal of a method whose results cannot say so.
func (r *Refusal) rpcError(code int64) *mcp.Error {
	return mcp.Errorf(code, "%s", r.Message).With(rawjson.From(r), "data", DecisionKey)
}

func deny(rule, format string, args ...any) *Refusal {
	cause := fmt.Errorf(format, args...)
	return &Refusal{Status: ledger.Denied, Rule: rule, Message: "Sluice did not run this call: " + strings.TrimSuffix(cause.Error(), ".") + ".", cause: errors.Unwrap(cause)}
}

// Lost is a source's error for a call that may have run, though no reply came.
type Lost struct{ Err error }

func (l *Lost) Error() string { return l.Err.Error() }

// Unwrap returns why no reply came.
func (l *Lost) Unwrap() error { return l.Err }

// ShellWord returns text as one word of a POSIX command line.
func ShellWord(text string) string {
	plain := func(r rune) bool {
		return strings.ContainsRune("@%+=:,./_-", r) || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
	}
	if text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !plain(r) }) {
		return text
	}
	return "'" + strings.ReplaceAll(visible.Line(text), "'", `'\''`) + "'"
}

// ShellLine returns words as a POSIX command line.
func ShellLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = ShellWord(word)
	}
	return strings.Join(quoted, " ")
}

// command is what a person types to run Sluice with these arguments, in this home.
func (g *Gate) command(args ...string) string { return "`" + g.Command() + " " + ShellLine(args) + "`" }

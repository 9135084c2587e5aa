package policy

import (
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"

	"sluice/internal/rawjson"
)

// knowledge is how much of an action is known when a condition is evaluated.
type knowledge int

const (
	knowsNothing knowledge = iota
	knowsTool
	knowsCaller
	knowsAll
)

const errUnknown plainError = "it reads something that is not known"

type variable struct {
	kind  *cel.Type
	needs knowledge
	value func(*scope) celValue
}

// variables are what conditions can read. Each member of tool, source and
// caller is declared by itself, so that a misspelt one is refused at load.
var variables = sync.OnceValue(func() map[string]variable {
	text := func(needs knowledge, get func(*Action) string) variable {
		return variable{cel.StringType, needs, func(s *scope) celValue { return types.String(get(s.action)) }}
	}
	flag := func(get func(*scope) bool) variable {
		return variable{cel.BoolType, knowsTool, func(s *scope) celValue { return types.Bool(get(s)) }}
	}
	json := func(kind *cel.Type, needs knowledge, get func(*Action) rawjson.Value) variable {
		return variable{kind, needs, func(s *scope) celValue {
			if raw := get(s.action); !rawjson.IsNull(raw) {
				return decode(raw, nil)
			}
			return &object{}
		}}
	}
	members, names := cel.MapType(cel.StringType, cel.DynType), cel.ListType(cel.StringType)
	return map[string]variable{
		"args":   {members, knowsAll, func(s *scope) celValue { return &s.args }},
		"intent": json(cel.DynType, knowsAll, func(a *Action) rawjson.Value { return a.Intent }),
		"now":    {cel.TimestampType, knowsAll, func(s *scope) celValue { return types.Timestamp{Time: s.action.Time.UTC()} }},
		"method": text(knowsTool, func(a *Action) string { return a.Method }),

		"tool.name":        text(knowsTool, func(a *Action) string { return a.Tool.Name }),
		"tool.hash":        text(knowsTool, func(a *Action) string { return a.Tool.Hash }),
		"tool.readOnly":    flag((*scope).readOnly),
		"tool.destructive": flag(func(s *scope) bool { return !s.readOnly() && s.hint("destructiveHint") != "false" }),
		"tool.idempotent":  flag(func(s *scope) bool { return s.hint("idempotentHint") == "true" }),
		"tool.openWorld":   flag(func(s *scope) bool { return s.hint("openWorldHint") != "false" }),
		"tool.signed":      flag(func(s *scope) bool { return s.action.Tool.Provenance != nil }),
		"tool.provenance":  json(members, knowsTool, func(a *Action) rawjson.Value { return a.Tool.Provenance }),
		"tool.definition":  json(members, knowsTool, func(a *Action) rawjson.Value { return a.Tool.Definition }),
		"tool.labels":      {names, knowsTool, func(s *scope) celValue { return textList(s.action.Tool.Labels) }},

		"source.name":    text(knowsTool, func(a *Action) string { return a.Tool.Source.Name }),
		"source.target":  text(knowsTool, func(a *Action) string { return a.Tool.Source.Target }),
		"source.remote":  flag(func(s *scope) bool { return s.action.Tool.Source.Remote }),
		"source.builtin": flag(func(s *scope) bool { return s.action.Tool.Source.Builtin }),

		"caller.name":    text(knowsCaller, func(a *Action) string { return a.Caller.Name }),
		"caller.owner":   text(knowsCaller, func(a *Action) string { return a.Caller.Owner }),
		"caller.runtime": text(knowsCaller, func(a *Action) string { return a.Caller.Runtime }),
		"caller.tenant":  text(knowsCaller, func(a *Action) string { return a.Caller.Tenant }),
		"caller.front":   text(knowsCaller, func(a *Action) string { return a.Caller.Front }),
		"caller.address": text(knowsCaller, func(a *Action) string { return a.Caller.Address }),
		"caller.key":     text(knowsCaller, func(a *Action) string { return a.Caller.Key }),
		"caller.groups":  {names, knowsCaller, func(s *scope) celValue { return textList(s.action.Caller.Groups) }},
		"caller.claims":  json(members, knowsCaller, func(a *Action) rawjson.Value { return a.Caller.Claims }),
	}
})

// scope gives conditions their variables. One serves all the rules of a decision.
type scope struct {
	action   *Action
	knows    knowledge
	args     object
	deadline time.Time
	// twin is set when a rule has read a key that the arguments also spell in another case.
	twin error
	// lacks names the variables that a past call's record does not hold, and
	// missed is the last of them that a condition has asked for.
	lacks  func(name string) bool
	missed string
}

var scopes = sync.Pool{New: func() any { return new(scope) }}

func newScope(a *Action, knows knowledge) *scope {
	s := scopes.Get().(*scope)
	s.action, s.knows = a, knows
	s.args.raw, s.args.scope = a.Args, s
	return s
}

func (s *scope) release() {
	members := s.args.members
	if clear(members); cap(members) > 64 {
		members = nil
	}
	*s = scope{args: object{members: members[:0]}}
	scopes.Put(s)
}

// ResolveName implements cel.Activation.
func (s *scope) ResolveName(name string) (any, bool) {
	v, ok := variables()[name]
	switch {
	case !ok:
		return nil, false
	case v.needs > s.knows || s.lacks != nil && s.lacks(name):
		s.missed = name
		return types.WrapErr(errUnknown), true
	}
	return v.value(s), true
}

// Parent implements cel.Activation.
func (s *scope) Parent() cel.Activation { return nil }

// at returns the value at a path, or nil if there is none.
func (s *scope) at(path []string) celValue {
	root, _ := s.ResolveName(path[0])
	v, _ := root.(celValue)
	for _, name := range path[1:] {
		parent, ok := v.(*object)
		if !ok {
			return nil
		}
		v, _ = parent.find(name)
	}
	return v
}

func (s *scope) readOnly() bool {
	kind := kindOf(s.action.Method)
	return kind == read || kind == task || kind == toolCall && s.action.Tool.ReadOnly
}

func (s *scope) hint(name string) string {
	return string(rawjson.Get(s.action.Tool.Definition, "annotations", name))
}

func textList[S ~string](texts []S) celValue {
	values := make([]celValue, len(texts))
	for i, text := range texts {
		values[i] = types.String(text)
	}
	return types.NewRefValList(types.DefaultTypeAdapter, values)
}

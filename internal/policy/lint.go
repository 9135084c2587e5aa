package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"sluice/internal/config"
)

// Warning is a rule that loads, but probably does not do what was meant.
type Warning struct {
	At      string `json:"at"` // FILE:LINE
	Rule    string `json:"rule"`
	Message string `json:"message"`
}

// Lint holds each rule against the known tools.
func (p *Policy) Lint(in *Inventory) (warnings []Warning) {
	for _, r := range p.rules {
		live, idle := p.liveTools(r, in)
		for _, message := range slices.Concat(r.strayNames(in), idle, r.strayArguments(live), r.when.pitfalls(), r.strayApprovers(in.Approvers)) {
			warnings = append(warnings, Warning{place(r.Pos), r.Name, message})
		}
	}
	return warnings
}

// strayNames finds the patterns that match nothing.
func (r *rule) strayNames(in *Inventory) (messages []string) {
	sources := slices.Concat(slices.Sorted(maps.Keys(in.servers)), config.Builtins)
	for _, t := range in.tools {
		if !slices.Contains(sources, t.Source.Name) {
			sources = append(sources, t.Source.Name)
		}
	}
	for _, pattern := range r.Tools {
		source, name, _ := strings.Cut(string(pattern), "/")
		switch {
		case !slices.ContainsFunc(sources, func(s string) bool { return config.Match(source, s) }):
			messages = append(messages, fmt.Sprintf("%q can never match: no source is called %q; %s", pattern, source, config.Suggest(source, sources)))
		case r.Methods != nil || strings.Contains(name, ":") || !in.listed(source) || in.Unlisted(source) != nil:
		case !slices.ContainsFunc(in.tools, func(t *Tool) bool { return pattern.Match(t.Source.Name, t.Name) }):
			messages = append(messages, fmt.Sprintf("%q can never match: there is no such tool; %s", pattern, config.Suggest(string(pattern), in.names())))
		}
	}
	for _, method := range r.Methods {
		known := kindOf(method) != unknownMethod || slices.ContainsFunc(methods, func(m string) bool { return config.Match(method, m) })
		if hint := config.Suggest(method, methods); !known && strings.HasPrefix(hint, "did you mean") {
			messages = append(messages, fmt.Sprintf("%q is not a method that Sluice knows; %s", method, hint))
		}
	}
	return messages
}

func (r *rule) strayApprovers(enrolled []string) (messages []string) {
	if enrolled == nil {
		return nil
	}
	for _, name := range r.verdict.Approvers {
		if !slices.Contains(enrolled, name) {
			messages = append(messages, fmt.Sprintf("the approver %q is not enrolled; see `sluice approver add`", name))
		}
	}
	if r.Approvers == nil && r.Quorum > max(len(enrolled), 1) {
		messages = append(messages, fmt.Sprintf("its quorum is %d, and fewer approvers are enrolled; see `sluice approver add`", r.Quorum))
	}
	return messages
}

// liveTools returns the tools whose calls a rule could match, and says so if it can decide none.
func (p *Policy) liveTools(r *rule, in *Inventory) (live []*Tool, messages []string) {
	if r.when.isFalse(&Action{}, knowsNothing) {
		return nil, []string{"it can never match: its condition is always false"}
	}
	covered, beaten, winner := 0, 0, ""
	for _, t := range in.tools {
		if !r.covers(t, callMethod) {
			continue
		}
		if covered++; r.when.isFalse(&Action{Method: callMethod, Tool: t}, knowsTool) {
			continue
		}
		live = append(live, t)
		if v := p.plan(t, callMethod).settled.verdict; v.Effect > r.verdict.Effect && (v.Effect == Deny || r.Rate.Calls == 0) {
			beaten, winner = beaten+1, v.Rule
		}
	}
	// A rule for all tools is also about those of servers to come, and about other methods.
	switch {
	case covered > 0 && live == nil && r.Tools != nil && r.Methods == nil:
		messages = []string{"it can never match: its condition is false for each of its tools"}
	case beaten > 0 && beaten == len(live):
		messages = []string{fmt.Sprintf("it never decides a call: a stricter rule, such as %q, matches each of its tools", winner)}
	}
	return live, messages
}

func (c *condition) isFalse(a *Action, knows knowledge) bool {
	s := newScope(a, knows)
	defer s.release()
	matched, err := c.eval(s)
	return err == nil && !matched
}

// strayArguments finds what a rule reads that its tools' schemas do not have.
func (r *rule) strayArguments(tools []*Tool) (messages []string) {
	tools = slices.DeleteFunc(slices.Clone(tools), func(t *Tool) bool { return t.inputSchema().Empty() })
	if r.when == nil || r.when.tree == nil || len(tools) == 0 {
		return nil
	}
	reads, tested := r.when.arguments()
	for _, path := range reads {
		// Only the first step that is missing is worth a warning.
		var lacking []string
		for _, t := range tools {
			if t.inputSchema().Lacks(path[1:]) {
				lacking = append(lacking, t.String())
			}
		}
		name := strings.Join(path, ".")
		switch {
		case len(lacking) == 0:
		case !tested[name]:
			messages = append(messages, fmt.Sprintf("it reads %s, which is not an argument of %s; there the rule %s. Narrow its tools, or test has(%[1]s) first",
				name, some(lacking), [...]string{Allow: "never allows", Ask: "asks", Deny: "denies"}[r.verdict.Effect]))
		case len(lacking) == len(tools):
			messages = append(messages, fmt.Sprintf("it reads %s, which is not an argument of any of its tools", name))
		}
	}
	if k := r.when.key; len(k.path) > 1 && k.path[0] == "args" {
		for _, value := range k.values {
			if !slices.ContainsFunc(tools, func(t *Tool) bool { return t.inputSchema().MayHold(k.path[1:], value) }) {
				messages = append(messages, fmt.Sprintf("%s can never be the text %q: the schemas of its tools rule that out", strings.Join(k.path, "."), value))
			}
		}
	}
	return messages
}

func some(names []string) string {
	if len(names) > 3 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:3], ", "), len(names)-3)
	}
	return strings.Join(names, ", ")
}

// arguments returns the paths into args that c reads, and which of them it tests for.
func (c *condition) arguments() (reads [][]string, tested map[string]bool) {
	tested = map[string]bool{}
	for _, e := range ast.MatchDescendants(ast.NavigateAST(c.tree), ast.AllMatcher()) {
		path, test := pathOf(e), false
		under := func(operand ast.Expr, name string) {
			if path = pathOf(operand); path != nil && name != "" {
				path, test = append(path, name), true
			}
		}
		switch call := e.AsCall(); {
		case e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly():
			under(e.AsSelect().Operand(), e.AsSelect().FieldName())
		case call.FunctionName() == operators.In && len(pathOf(call.Args()[1])) == 1:
			under(call.Args()[1], literal(call.Args()[0]))
		case call.FunctionName() == operators.OptSelect:
			under(call.Args()[0], literal(call.Args()[1]))
		}
		if len(path) > 1 && path[0] == "args" {
			name := strings.Join(path, ".")
			if _, seen := tested[name]; !seen {
				reads = append(reads, path)
			}
			tested[name] = tested[name] || test
		}
	}
	return reads, tested
}

func literal(e ast.Expr) string {
	text, _ := e.AsLiteral().(types.String)
	return string(text)
}

// pitfalls finds the usual mistakes in matching a path or a URL.
func (c *condition) pitfalls() (messages []string) {
	if c == nil || c.tree == nil {
		return nil
	}
	for _, e := range ast.MatchDescendants(ast.NavigateAST(c.tree), ast.FunctionMatcher("host")) {
		parent, _ := e.Parent() // a condition is never just a host
		for _, other := range parent.Children() {
			if text := literal(other); parent.AsCall().FunctionName() != "matches" && (text != strings.ToLower(text) || strings.Contains(text, "/")) {
				messages = append(messages, fmt.Sprintf("%q can never match: host() gives the name alone, in lower case", text))
			}
		}
	}
	for _, e := range ast.MatchDescendants(ast.NavigateAST(c.tree), ast.FunctionMatcher("startsWith")) {
		path := pathOf(e.AsCall().Target())
		if len(path) < 2 || path[0] != "args" {
			continue
		}
		name, prefix := strings.Join(path, "."), literal(e.AsCall().Args()[0])
		if _, rest, isURL := strings.Cut(prefix, "://"); isURL && rest != "" && !strings.Contains(rest, "/") {
			messages = append(messages, fmt.Sprintf("startsWith also matches %s.evil.example; write host(%s) == %q", prefix, name, rest))
		} else if len(prefix) > 1 && strings.ContainsAny(prefix[:1], "/~") {
			messages = append(messages, fmt.Sprintf("startsWith is fooled by .. and by links; write within(%s, %q)", name, prefix))
		}
	}
	return messages
}

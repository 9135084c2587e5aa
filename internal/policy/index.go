package policy

import (
	"math"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"sluice/internal/config"
)

// key is what a condition needs of the value at a path. It only ever rules a
// condition out, and CEL has the last word on those that are left.
type key struct {
	path []string
	// values are the texts that it may be. If nil, excludes tells the values that it cannot be.
	values   []string
	excludes func(celValue) bool
}

// keyOf finds a term that must hold for e to, such as `caller.name == "a"`,
// `args.x in ["a", "b"]`, `args.n < 5` or `args.to.endsWith("@a.example")`.
func keyOf(e ast.Expr) key {
	op, args := e.AsCall().FunctionName(), e.AsCall().Args()
	if e.AsCall().IsMemberFunction() {
		args = append([]ast.Expr{e.AsCall().Target()}, args...)
	}
	if len(args) != 2 {
		return key{}
	}
	if op == operators.LogicalAnd {
		first, second := keyOf(args[0]), keyOf(args[1])
		if first.path == nil || first.values == nil && second.values != nil {
			return second
		}
		return first
	}
	k := key{path: pathOf(args[0])}
	if k.path == nil || variables()[k.path[0]].needs == knowsTool {
		return key{} // the plan has settled this term already
	}
	n, isNumber := rounded(args[1].AsLiteral())
	text, isText := args[1].AsLiteral().(types.String)
	switch test := textTest(op); {
	case isNumber && op == operators.Equals:
		k.excludes = outside(n, n)
	case isNumber && (op == operators.Less || op == operators.LessEquals):
		k.excludes = outside(math.Inf(-1), n)
	case isNumber && (op == operators.Greater || op == operators.GreaterEquals):
		k.excludes = outside(n, math.Inf(1))
	case isText && test != nil:
		k.excludes = func(v celValue) bool {
			s, ok := v.(types.String)
			return ok && !test(string(s), string(text))
		}
	case op == operators.Equals:
		return k.oneOf(args[1:])
	case op == operators.In:
		return k.oneOf(args[1].AsList().Elements())
	default:
		return key{}
	}
	return k
}

func outside(least, most float64) func(celValue) bool {
	return func(v celValue) bool {
		n, ok := rounded(v)
		return ok && (n < least || n > most)
	}
}

func textTest(function string) func(text, literal string) bool {
	switch function {
	case "startsWith":
		return strings.HasPrefix
	case "endsWith":
		return strings.HasSuffix
	case "contains":
		return strings.Contains
	case "glob":
		return func(text, pattern string) bool { return config.Match(pattern, text) }
	}
	return nil
}

func (k key) oneOf(choices []ast.Expr) key {
	for _, choice := range choices {
		text, ok := choice.AsLiteral().(types.String)
		if !ok {
			return key{}
		}
		k.values = append(k.values, string(text))
	}
	if k.values == nil {
		return key{}
	}
	k.values = slices.Compact(slices.Sorted(slices.Values(k.values)))
	return k
}

// rounded keeps the order of numbers, though it may make two of them equal.
func rounded(v celValue) (float64, bool) {
	switch n := v.(type) {
	case types.Int:
		return float64(n), true
	case types.Double:
		return float64(n), true
	}
	return 0, false
}

// pathOf returns the variable and the members that e reads, or nil if e does anything else.
func pathOf(e ast.Expr) []string {
	var operand ast.Expr
	var member string
	switch {
	case e.Kind() == ast.IdentKind:
		return []string{e.AsIdent()}
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		operand, member = e.AsSelect().Operand(), e.AsSelect().FieldName()
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		text, ok := e.AsCall().Args()[1].AsLiteral().(types.String)
		if !ok {
			return nil
		}
		operand, member = e.AsCall().Args()[0], string(text)
	default:
		return nil
	}
	if path := pathOf(operand); path != nil {
		return append(path, member)
	}
	return nil
}

// index holds the rules whose keys have one path, and either all list their values or all do not.
type index struct {
	path     []string
	rules    []*rule
	byValue  map[string][]*rule
	excludes []func(celValue) bool // one for each rule, if they list no values
}

func (x *index) takes(k key) bool {
	return slices.Equal(x.path, k.path) && (k.values == nil) == (x.excludes != nil)
}

func (x *index) add(r *rule) {
	k := r.when.key
	if x.rules = append(x.rules, r); k.values == nil {
		x.excludes = append(x.excludes, k.excludes)
	}
	for _, value := range k.values {
		x.byValue[value] = append(x.byValue[value], r)
	}
}

// each yields the rules that the value at the path does not rule out, and reports whether to go on.
func (x *index) each(s *scope, yield func(*rule) bool) bool {
	value, rules := s.at(x.path), x.rules
	if text, ok := value.(types.String); ok && x.excludes == nil {
		rules = x.byValue[string(text)]
	}
	for i, r := range rules {
		if (x.excludes == nil || !x.excludes[i](value)) && !yield(r) {
			return false
		}
	}
	return true
}

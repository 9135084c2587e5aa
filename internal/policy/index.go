package policy

import (
	"math"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// key is what a condition needs of the value at a path. It only ever rules a
// condition out, and CEL has the last word on those that are left.
type key struct {
	path []string
	// values are the texts that it may be. If nil, it is a number from least to most.
	values      []string
	least, most float64
}

// keyOf finds a term that must hold for e to, such as `caller.name == "a"`,
// `args.x in ["a", "b"]` or `args.n < 5`.
func keyOf(e ast.Expr) key {
	op, args := e.AsCall().FunctionName(), e.AsCall().Args()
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
	k := key{path: pathOf(args[0]), least: math.Inf(-1), most: math.Inf(1)}
	if k.path == nil || variables()[k.path[0]].needs == knowsTool {
		return key{} // the plan has settled this term already
	}
	switch n, isNumber := rounded(args[1].AsLiteral()); {
	case isNumber && op == operators.Equals:
		k.least, k.most = n, n
	case isNumber && (op == operators.Less || op == operators.LessEquals):
		k.most = n
	case isNumber && (op == operators.Greater || op == operators.GreaterEquals):
		k.least = n
	case op == operators.Equals:
		return k.oneOf(args[1:])
	case op == operators.In:
		return k.oneOf(args[1].AsList().Elements())
	default:
		return key{}
	}
	return k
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

// index holds the rules whose keys have one path, and are all of texts or all of numbers.
type index struct {
	path    []string
	rules   []*rule
	byValue map[string][]*rule
	spans   [][2]float64 // one for each rule, if the keys are of numbers
}

func (x *index) takes(k key) bool {
	return slices.Equal(x.path, k.path) && (k.values == nil) == (x.spans != nil)
}

func (x *index) add(r *rule) {
	k := r.when.key
	if x.rules = append(x.rules, r); k.values == nil {
		x.spans = append(x.spans, [2]float64{k.least, k.most})
	}
	for _, value := range k.values {
		x.byValue[value] = append(x.byValue[value], r)
	}
}

// each yields the rules that the value at the path does not rule out, and reports whether to go on.
func (x *index) each(s *scope, yield func(*rule) bool) bool {
	value, rules := s.at(x.path), x.rules
	if text, ok := value.(types.String); ok && x.spans == nil {
		rules = x.byValue[string(text)]
	}
	n, isNumber := rounded(value)
	for i, r := range rules {
		if isNumber && x.spans != nil && (n < x.spans[i][0] || n > x.spans[i][1]) {
			continue
		}
		if !yield(r) {
			return false
		}
	}
	return true
}

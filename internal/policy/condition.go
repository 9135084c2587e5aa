package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"

	"sluice/internal/config"
)

// loopTime is how long the loops of all conditions may take over one call's arguments.
const loopTime = time.Second

// condition is a compiled `when`.
type condition struct {
	program cel.Program // nil for tool.readOnly alone
	tree    *ast.AST
	loops   bool
	key     key
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := append(helpers(),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), ext.Strings(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()))
	for name, v := range variables() {
		options = append(options, cel.Variable(name, v.kind))
	}
	return cel.NewEnv(options...)
})

func compileCondition(text string) (*condition, error) {
	if text == "tool.readOnly" {
		return &condition{}, nil // the default policy starts without setting CEL up
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, compileError(text, issues.Errors()[0])
	}
	if kind := checked.OutputType(); !kind.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("the condition must be true or false, but its type is %s", kind)
	}
	c := &condition{tree: checked.NativeRep(), key: keyOf(checked.NativeRep().Expr())}
	c.loops = len(ast.MatchDescendants(ast.NavigateAST(c.tree), ast.KindMatcher(ast.ComprehensionKind))) > 0
	c.program, err = env.Program(checked, cel.EvalOptions(cel.OptOptimize), cel.InterruptCheckFrequency(16),
		cel.CustomDecoratorV2(oneKindOfNumber), cel.CustomDecoratorV2(settleLiterals))
	return c, err
}

// compileError puts a misspelt name in our own words.
func compileError(text string, e *cel.Error) error {
	if m := regexp.MustCompile(`^undeclared reference to '(\w+\.\w+)'`).FindStringSubmatch(e.Message); m != nil {
		return fmt.Errorf("unknown name %q in the condition; %s", m[1], suggestVariable(m[1]))
	}
	lines, line, column := strings.Split(text, "\n"), e.Location.Line(), e.Location.Column()
	var rest string
	if line >= 1 && line <= len(lines) && column >= 0 {
		runes := []rune(lines[line-1])
		rest = string(runes[min(column, len(runes)):])
	}
	name := regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+)?`).FindString(rest)
	switch {
	case strings.HasPrefix(e.Message, "undeclared reference") && name != "":
		return fmt.Errorf("unknown name %q in the condition; %s", name, suggestVariable(name))
	case rest == "":
		return fmt.Errorf("%s, at the end of the condition; inside { }, quote a condition that holds a comma", e.Message)
	}
	return fmt.Errorf("%s, at `%.30s`", strings.TrimSuffix(e.Message, " (in container '')"), rest)
}

func suggestVariable(name string) string {
	names := slices.Sorted(maps.Keys(variables()))
	root, _, _ := strings.Cut(name, ".")
	family := slices.DeleteFunc(slices.Clone(names), func(n string) bool { return !strings.HasPrefix(n, root+".") })
	if len(family) > 0 {
		return config.Suggest(name, family)
	}
	if hint := config.Suggest(name, names); strings.HasPrefix(hint, "did you mean") {
		return hint
	}
	return config.Suggest(root, []string{"args", "tool", "source", "caller", "intent", "method", "now"})
}

// eval reports whether the condition holds. No condition always does.
func (c *condition) eval(s *scope) (bool, error) {
	switch {
	case c == nil:
		return true, nil
	case c.program == nil:
		value, _ := s.ResolveName("tool.readOnly")
		return truth(value.(celValue))
	}
	eval := c.program.Eval
	if c.loops {
		if s.deadline.IsZero() {
			s.deadline = time.Now().Add(loopTime)
		}
		ctx, cancel := context.WithDeadline(context.Background(), s.deadline)
		defer cancel()
		eval = func(input any) (celValue, *cel.EvalDetails, error) { return c.program.ContextEval(ctx, input) }
	}
	out, _, err := eval(s)
	if err != nil {
		return false, err
	}
	return truth(out)
}

func truth(v celValue) (bool, error) {
	switch v := v.(type) {
	case types.Bool:
		return bool(v), nil
	case *types.Err:
		return false, v
	}
	return false, plainError("its condition is neither true nor false")
}

// harmless describes a condition's failure without CEL's own words, which may quote an argument.
func harmless(err error) string {
	if plain, ok := errors.AsType[plainError](err); ok {
		return string(plain)
	}
	switch text := err.Error(); {
	case errors.Is(err, context.DeadlineExceeded):
		return "it took too long"
	case strings.HasPrefix(text, "no such key"), strings.HasPrefix(text, "index out of"):
		return "a value that it reads is missing"
	}
	return "a value that it reads has another type or form than it expects"
}

// plainError is a failure whose text holds nothing from the call.
type plainError string

func (e plainError) Error() string { return string(e) }

package policy

import (
	"bytes"
	"math"
	"strconv"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"sluice/internal/rawjson"
)

const errInexact plainError = "a number that it reads is too large or too precise to compare exactly"

// number gives a whole number exactly, however it is written. It gives a
// decimal as a double, unless rounding could carry it across a rule's limit.
func number(raw rawjson.Value) celValue {
	if bytes.ContainsAny(raw, ".eE") {
		raw = rawjson.Canonical(raw)
	}
	if !bytes.ContainsAny(raw, ".e") {
		if n, ok := rawjson.Int(raw); ok {
			return types.Int(n)
		}
		if n, err := strconv.ParseUint(string(raw), 10, 64); err == nil {
			return types.Uint(n)
		}
	}
	f, err := strconv.ParseFloat(string(raw), 64)
	if err != nil {
		return types.WrapErr(errInexact)
	}
	// Any decimal of 15 digits survives a double. Longer ones survive if they
	// are a double's shortest form, which is what programs write.
	if len(raw) > 15 || f == math.Trunc(f) {
		if shortest := strconv.AppendFloat(nil, f, 'e', -1, 64); !bytes.Equal(rawjson.Canonical(shortest), rawjson.Canonical(raw)) {
			return types.WrapErr(errInexact)
		}
	}
	return types.Double(f)
}

// oneKindOfNumber makes arithmetic follow JSON, in which 5 and 5.0 are the
// same: whole numbers mix with decimals, and 5 / 2 is 2.5.
func oneKindOfNumber(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok {
		return step, nil
	}
	switch op := call.Function(); op {
	case operators.Add, operators.Subtract, operators.Multiply, operators.Divide:
		return interpreter.NewCall(call.ID(), op, call.OverloadID(), call.Args(), func(v ...celValue) celValue { return calculate(op, v[0], v[1]) }), nil
	}
	return step, nil
}

func calculate(op string, a, b celValue) celValue {
	x, xWhole := a.(types.Int)
	y, yWhole := b.(types.Int)
	if xWhole && b.Type() == types.DoubleType || yWhole && a.Type() == types.DoubleType ||
		xWhole && yWhole && op == operators.Divide && y != 0 && x%y != 0 {
		if max(x, y) > 1<<53 || min(x, y) < -1<<53 {
			return types.WrapErr(errInexact)
		}
		a, b = a.ConvertToType(types.DoubleType), b.ConvertToType(types.DoubleType)
	}
	if n, ok := a.(traits.Adder); ok && op == operators.Add {
		return n.Add(b)
	} else if n, ok := a.(traits.Subtractor); ok && op == operators.Subtract {
		return n.Subtract(b)
	} else if n, ok := a.(traits.Multiplier); ok && op == operators.Multiply {
		return n.Multiply(b)
	} else if n, ok := a.(traits.Divider); ok && op == operators.Divide {
		return n.Divide(b)
	}
	return types.NoSuchOverloadErr()
}

package policy

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"
	_ "time/tzdata" // Windows and slim containers have no zones of their own

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"sluice/internal/config"
)

// settleLiterals refuses at load a folder or time zone that would fail on every
// call, and looks a zone up once, where CEL would read it from disk each time.
func settleLiterals(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok || len(call.Args()) != 2 {
		return step, nil
	}
	constant, ok := call.Args()[1].(interpreter.InterpretableConst)
	if !ok {
		return step, nil
	}
	text, _ := constant.Value().Value().(string)
	if call.Function() == "within" && !filepath.IsAbs(config.ExpandHome(text)) {
		return nil, fmt.Errorf("the folder %q must be absolute, or start with ~/", text)
	}
	part := timePart(call.Function())
	if part == nil || strings.Contains(text, ":") { // an offset needs no lookup
		return step, nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, fmt.Errorf(`unknown time zone %q; write one such as "Europe/Oslo", "+01:00" or "Local"`, text)
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args()[:1], func(v ...celValue) celValue {
		if t, ok := v[0].(types.Timestamp); ok {
			return types.Int(part(t.In(zone)))
		}
		return types.NoSuchOverloadErr()
	}), nil
}

// timePart returns those of CEL's functions that rules about the time of day use.
func timePart(function string) func(time.Time) int {
	switch function {
	case "getHours":
		return time.Time.Hour
	case "getMinutes":
		return time.Time.Minute
	case "getDate":
		return time.Time.Day
	case "getDayOfWeek":
		return func(t time.Time) int { return int(t.Weekday()) }
	}
	return nil
}

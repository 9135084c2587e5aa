package js

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"modernc.org/quickjs"

	"sluice/internal/config"
	"sluice/internal/source/code/host"
	"sluice/internal/visible"
)

const (
	outOfMemory = "js/out-of-memory"
	// preludeLine is past the last line of any source.
	preludeLine = 2 * host.MaxSource
)

// diagnose says what went wrong, and where in the source.
func (p *program) diagnose(err error, memory int64) host.Diagnostic {
	d := host.Diagnostic{Code: "js/unsettled", Severity: "error", Message: err.Error()}
	e, ok := errors.AsType[*quickjs.Error](err)
	if !ok {
		return d
	}
	d.Code, d.Message = "js/exception", visible.Clip(cmp.Or(e.Error(), e.Message, "an empty string was thrown"), host.MaxMessage)
	switch d.Message {
	case "InternalError: out of memory":
		d.Code, d.Message = outOfMemory, fmt.Sprintf("out of memory: a run may use %s", config.Size(memory))
	case "null": // what the engine throws when it has no room for an error
		d.Code, d.Message = outOfMemory, fmt.Sprintf("out of memory (a run may use %s), or the code threw null", config.Size(memory))
	case "InternalError: stack overflow":
		d.Code = "js/stack-overflow"
	}
	if e.LineNumber > 0 {
		d.Code = "js/syntax"
	}
	for frame := range strings.Lines(e.Stack) {
		_, place, _ := strings.Cut(strings.TrimRight(frame, ")\n"), "<eval>:")
		row, col, _ := strings.Cut(place, ":")
		line, _ := strconv.Atoi(row)
		if line < 1 || line > preludeLine {
			continue
		}
		column, _ := strconv.Atoi(col)
		if line == 1 {
			column -= p.shift
		}
		d.Line, d.Column = line, max(column, 1)
		break
	}
	return d
}

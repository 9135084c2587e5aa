package js

import (
	"errors"
	"strings"

	"modernc.org/quickjs"

	"sluice/internal/rawjson"
	"sluice/internal/source/code/host"
)

// Flags of JS_Eval that the library does not name.
const (
	evalStrict = 1 << 3
	// evalAsync allows await at the top level. The value is then a promise of {value}.
	evalAsync = 1 << 7
)

// machine is one VM, for one run.
type machine struct {
	vm   *quickjs.VM
	send func(event)
	// control is the prelude's function through which Go drives a run.
	control quickjs.Value

	program program
	// calls counts the tool calls, and waiting those that have no answer yet.
	calls, waiting int

	ended  bool
	value  *host.Value
	thrown error
}

func newMachine(bytecode []byte, send func(event)) (*machine, error) {
	vm, err := quickjs.NewVM()
	if err != nil {
		return nil, err
	}
	m := &machine{vm: vm, send: send}
	if err := vm.RegisterHostFunc("emit", m.emit); err != nil {
		return nil, err
	}
	m.control, err = vm.EvalBytecodeValue(bytecode)
	return m, err
}

func (m *machine) close() error {
	m.control.Free()
	return m.vm.Close()
}

// emit is the one way out of the VM. The prelude hides it from the source.
func (m *machine) emit(args []any) (any, error) {
	var text [3]string
	for i, arg := range args {
		text[i], _ = arg.(string)
	}
	switch kind, a, b := text[0], text[1], text[2]; kind {
	case "stdout":
		m.send(event{Stdout: a})
	case "stderr":
		m.send(event{Stderr: a})
	case "full":
		m.send(event{Full: true})
	case "call":
		m.waiting++
		m.calls++
		m.send(event{Call: m.calls, Tool: a, Args: b})
		return m.calls, nil
	case "value":
		m.ended, m.value = true, &host.Value{Text: a}
		if b != "" {
			m.value.JSON = rawjson.Value(b)
			return nil, rawjson.Check(m.value.JSON)
		}
	case "done":
		m.ended = true
	case "thrown":
		m.thrown = &quickjs.Error{Message: a, Stack: b}
	}
	return nil, nil
}

func (m *machine) run(req *host.Request, memory int64, answers <-chan order) host.Output {
	m.vm.SetMemoryLimit(uintptr(memory))
	err := m.compile(req.Source)
	if err == nil && req.Operation == host.Check {
		switch req.CheckProfile {
		case "reader", "compile":
			return host.Output{}
		case "lint":
			return m.lint()
		}
	}
	if err == nil {
		err = m.start(req)
	}
	if err == nil {
		err = m.settle(answers)
	}
	if err == nil {
		return host.Output{Value: m.value}
	}
	if errors.Is(err, errUnsettled) {
		// With no memory left, the engine drops the very job that would say so.
		if _, probe := m.vm.Eval("void new ArrayBuffer(1 << 16)", quickjs.EvalGlobal); probe != nil {
			err = probe
		}
	}
	return host.Output{Diagnostics: []host.Diagnostic{m.program.diagnose(err, memory)}}
}

// program is the source in the form in which it runs.
type program struct {
	text  string
	flags int
	// shift is how many columns of ours come before the source's first line.
	shift int
}

// compile takes source in any of the three ways that people write it: a script
// whose last expression is its value, a function's body, or a module.
func (m *machine) compile(source string) error {
	m.program = program{text: source, flags: quickjs.EvalGlobal | evalAsync}
	_, err := m.vm.Compile(source, m.program.flags)
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "return not in a function"):
		const head = "(async () => {"
		m.program.text, m.program.shift = head+source+"\n})()", len(head)
	case strings.Contains(err.Error(), "unsupported keyword: export"),
		strings.Contains(err.Error(), "expecting '('") && strings.Contains(source, "import "): // a script takes it for import()
		m.program.flags = quickjs.EvalModule
	default:
		return err
	}
	_, err = m.vm.Compile(m.program.text, m.program.flags)
	return err
}

// lint warns of what strict mode forbids.
func (m *machine) lint() host.Output {
	_, err := m.vm.Compile(m.program.text, m.program.flags|evalStrict)
	if err == nil {
		return host.Output{}
	}
	d := m.program.diagnose(err, 0)
	d.Code, d.Severity = "js/strict", "warning"
	return host.Output{Diagnostics: []host.Diagnostic{d}}
}

func (m *machine) start(req *host.Request) error {
	job := *req
	job.Source = ""
	if _, err := m.control.Call(quickjs.UndefinedValue, "prepare", string(rawjson.From(job))); err != nil {
		return err
	}
	text, flags := m.program.text, m.program.flags
	if flags == quickjs.EvalModule {
		m.vm.SetModuleLoader(func(_ *quickjs.VM, name string) (string, error) {
			if name != "<eval>" {
				return "", errors.New("there are no modules to import")
			}
			return m.program.text, nil
		}, nil)
		text, flags = `import("<eval>").then(exports => ({exports}))`, quickjs.EvalGlobal
	}
	loading, err := m.vm.EvalValue(text, flags)
	if err != nil {
		return err
	}
	defer loading.Free()
	_, err = m.control.Call(quickjs.UndefinedValue, "follow", loading)
	return err
}

var errUnsettled = errors.New("the code awaits a promise that nothing can settle (there are no timers and no I/O), or had no memory left to settle it")

// settle runs jobs and hands in answers until the code has nothing more to do, or throws.
func (m *machine) settle(answers <-chan order) error {
	for {
		n, err := m.vm.ExecutePendingJobs()
		_, exception := errors.AsType[*quickjs.Error](err)
		switch {
		case m.thrown != nil:
			return m.thrown
		case exception:
			return err
		case n > 0: // the library stops after a million, where only our clock should
		case m.waiting > 0:
			a := <-answers
			m.waiting--
			if _, err := m.control.Call(quickjs.UndefinedValue, "answer", a.Call, a.Value, a.Error); err != nil {
				return err
			}
		case m.ended:
			return nil
		default:
			return errUnsettled
		}
	}
}

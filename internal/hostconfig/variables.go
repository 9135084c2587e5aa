package hostconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"

	"sluice/internal/conceal"
	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/textfile"
)

// dialect is how a host refers to variables.
type dialect struct {
	// syntax matches a reference. Its groups are name and default for a variable
	// of the environment, and other for anything else.
	syntax func() *regexp.Regexp
	// refer is how NAME is written. It is empty if the host passes its whole environment on, and would not leave an unset one empty.
	refer string
}

var (
	claudeDialect   = dialect{syntax: compile(`\$\{(?P<name>[A-Za-z_]\w*)(?P<default>:-[^}]*)?\}`)}
	plainDialect    = dialect{syntax: compile(`\$\{(?:(?:env:)?(?P<name>[A-Z_][A-Z0-9_]*)(?P<default>:-[^}]*)?|(?P<other>[A-Za-z][^}]*))\}`)}
	editorDialect   = dialect{compile(`\$\{(?:env:(?P<name>[A-Za-z_]\w*)|(?P<other>[^}]+))\}`), "${env:NAME}"}
	openCodeDialect = dialect{compile(`\{(?:env:(?P<name>[A-Za-z_]\w*)|(?P<other>(?:env|file):[^}]+))\}`), "{env:NAME}"}
	geminiDialect   = dialect{compile(`\$\{(?P<name>[A-Za-z_]\w*)(?P<default>:-[^}]*)?\}|\$(?P<name>[A-Za-z_]\w*)` + percent()), "${NAME}"}

	notInName         = compile(`[^A-Za-z0-9]+`)
	openDollars       = compile(`(\$+)(\{|$)`)
	variableReference = compile(`\$?\$\{\w+(?::-[^}]*)?\}`)
)

func percent() string {
	if runtime.GOOS == "windows" {
		return `|%(?P<name>[A-Za-z_]\w*)%`
	}
	return ""
}

func compile(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// text rewrites a host's text as Sluice's. What only the host can fill in is
// left to it: it goes in a variable of the new entry, to which the text refers.
func (t *Translation) text(text string) string {
	d := t.entry.Host.dialect
	if d == nil {
		return config.Escape(text)
	}
	var out, plain strings.Builder
	end := 0
	for _, m := range d.syntax().FindAllStringSubmatchIndex(text, -1) {
		group := func(name string) string { return string(d.syntax().ExpandString(nil, "${"+name+"}", text, m)) }
		whole := text[m[0]:m[1]]
		plain.WriteString(text[end:m[0]])
		if value, known := t.constant(whole, group("other")); known {
			plain.WriteString(value)
		} else {
			out.WriteString(beforeReference(plain.String()) + t.reference(whole, group("name"), group("default"), group("other")))
			plain.Reset()
		}
		end = m[1]
	}
	return out.String() + config.Escape(plain.String()+text[end:])
}

// beforeReference is config.Escape for a text that a reference follows. A $ at its end
// would escape that reference, so it is written as the default of a variable that nobody sets.
func beforeReference(text string) string {
	tail := strings.LastIndexByte(text, '}') + 1
	return config.Escape(text[:tail]) + openDollars().ReplaceAllString(text[tail:], "$${SLUICE_DOLLAR:-$1}$2")
}

// constant returns the value of a reference, if it is the same wherever Sluice runs.
func (t *Translation) constant(whole, other string) (value string, known bool) {
	switch project := t.entry.Project; {
	case t.forServer(whole):
		return whole, true
	case other == "userHome":
		home, _ := os.UserHomeDir() // Hosts has found it
		return home, true
	case other == "pathSeparator" || other == "/":
		return string(filepath.Separator), true
	case other == "workspaceFolder":
		return project, project != ""
	case other == "workspaceFolderBasename":
		return filepath.Base(project), project != ""
	}
	return "", false
}

func (t *Translation) reference(whole, name, fallback, other string) string {
	if value := strings.TrimPrefix(fallback, ":-"); conceal.In(name, value) {
		t.Notes = append(t.Notes, "the default of "+name+" looks like a secret, and stays in the host's file")
		return t.carry(name, whole, cmp.Or(os.Getenv(name), value))
	}
	if name != "" {
		if t.entry.Host.dialect.refer == "" && fallback == "" {
			t.carried[name] = whole
		}
		return t.variable(name, fallback)
	}
	name = "HOST_" + strings.ToUpper(strings.Trim(notInName().ReplaceAllString(other, "_"), "_"))
	for t.carried[name] != "" && t.carried[name] != whole {
		name += "_"
	}
	value, set := os.LookupEnv(name)
	if path, isFile := strings.CutPrefix(other, "file:"); isFile {
		text, _ := textfile.Read(t.path(path, filepath.Dir(t.entry.Path)), maxSideFile) // without it, the trial shows what happens
		value = strings.TrimSpace(string(text))
	} else if other == "workspaceFolder" {
		value, _ = os.Getwd()
	} else if !set {
		t.Unknown = append(t.Unknown, name)
	}
	return t.carry(name, whole, value)
}

// forServer reports whether a reference is to a variable that only the entry's own env sets.
// The host leaves such a one as it is, and the server fills it in, as mcp-remote does in a header.
func (t *Translation) forServer(reference string) bool {
	name := strings.Trim(reference, "${}")
	holder, _ := launch(t.entry.Value)
	own := rawjson.Get(first(holder, "env", "environment"), name)
	_, set := os.LookupEnv(name)
	return own != nil && !set && !strings.Contains(scalar(own), name)
}

// variable refers to a variable of the host's environment.
func (t *Translation) variable(name, fallback string) string {
	t.forward = append(t.forward, name)
	if _, set := os.LookupEnv(name); !set && fallback == "" {
		t.StandIns[name], t.Unknown = "", append(t.Unknown, name)
	}
	return "${" + name + fallback + "}"
}

func (t *Translation) carry(name, hostText, standIn string) string {
	t.carried[name], t.StandIns[name] = hostText, standIn
	return "${" + name + "}"
}

func (t *Translation) path(path, from string) string {
	if path = config.ExpandHome(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(from, path)
}

// fill is config.Expand with the stand-ins, and leaves other references as they are.
func (t *Translation) fill(text string) string {
	return variableReference().ReplaceAllStringFunc(text, func(match string) string {
		if value, ok := t.StandIns[match[len("${"):len(match)-1]]; ok { // an escaped one names none, nor does one with a default
			return beforeReference(value)
		}
		return match
	})
}

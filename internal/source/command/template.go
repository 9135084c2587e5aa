package command

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sluice/internal/config"
	"sluice/internal/rawjson"
)

// placeholder also matches ${NAME}, %{name} and {{name}}, to leave them to those that they belong to.
var placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[$%{]?\{[A-Za-z_][\w-]*\}`) })

// word is one element of an argv: texts, with an argument's value between each two.
type word struct {
	texts, names []string
}

func (w word) isOption() bool { return strings.HasPrefix(w.texts[0], "-") }

// template is an argv with placeholders.
type template struct {
	words      []word
	properties rawjson.Value
}

// parseTemplate refuses an argv in which a value could be more than a value.
func parseTemplate(argv []string, schema rawjson.Value) (*template, error) {
	t := &template{properties: rawjson.Get(schema, "properties")}
	var required []string
	for name := range rawjson.Elements(rawjson.Get(schema, "required")) {
		required = append(required, rawjson.Text(name))
	}
	unused := map[string]bool{}
	for name := range rawjson.Members(t.properties) {
		unused[string(name)] = true
	}
	declared := slices.Sorted(maps.Keys(unused))

	var expanded []string // so that ${SHELL} is known for a shell
	for i, element := range argv {
		w, err := parseWord(element)
		if err != nil {
			return nil, err
		}
		t.words, expanded = append(t.words, w), append(expanded, strings.Join(w.texts, "{}"))
		for _, name := range w.names {
			delete(unused, name)
			always := slices.Contains(required, name) || rawjson.Get(t.properties, name, "default") != nil
			switch {
			case !slices.Contains(declared, name):
				return nil, fmt.Errorf("{%s} is not a property of input; %s", name, config.Suggest(name, declared))
			case i == 0:
				return nil, errors.New("the program itself cannot come from an argument")
			case isScript(expanded[:i], w):
				return nil, fmt.Errorf(`{%s} would be run as code; pass it after the script, as in [sh, -c, 'echo "$1"', sh, "{%[1]s}"]`, name)
			case w.isOption() && !strings.Contains(w.texts[0], "="):
				return nil, fmt.Errorf("in %q the value would be part of an option's name; write --option={%s}, or two elements", element, name)
			case !always && !w.isOption() && i < len(argv)-1:
				return nil, fmt.Errorf("without {%s} the elements after it would shift; require it, give it a default, or write --option={%[1]s}", name)
			}
		}
	}
	for _, name := range declared {
		if unused[name] {
			return nil, fmt.Errorf(`argv never uses the property %q; write "{%[1]s}" where it goes`, name)
		}
	}
	return t, nil
}

func parseWord(element string) (w word, err error) {
	element, start := config.ExpandHome(element), 0
	for _, at := range placeholder().FindAllStringIndex(element, -1) {
		if match := element[at[0]:at[1]]; match[1] != '{' {
			w.texts, w.names, start = append(w.texts, element[start:at[0]]), append(w.names, match[1:len(match)-1]), at[1]
		}
	}
	w.texts = append(w.texts, element[start:])
	for i, text := range w.texts {
		if w.texts[i], err = config.Expand(text, nil); err != nil {
			break
		}
	}
	return w, err
}

// isScript reports whether a shell or an interpreter takes w, the element after these, as code.
// Windows' shells and batch files read their whole command line that way.
func isScript(before []string, w word) bool {
	last := before[len(before)-1]
	if last == "--" && len(before) > 1 {
		last = before[len(before)-2]
	}
	// endsIn looks at a group of short options, whose last one takes the code.
	endsIn := func(letters string) bool {
		return len(last) > 1 && last[0] == '-' && last[1] != '-' && strings.ContainsAny(last[len(last)-1:], letters)
	}
	takes := func(at int, element string) bool {
		program := strings.TrimSuffix(strings.ToLower(filepath.Base(element)), ".exe")
		// The options after a script's name are the script's own.
		inline := at == len(before)-1 || strings.IndexAny(before[at+1], "-+") == 0
		switch strings.TrimRight(program, "0123456789.") {
		case "sh", "bash", "dash", "ash", "ksh", "zsh", "fish":
			return shellTakes(before[at+1:]) || inline && endsIn("c") // also after a value that shellTakes takes for a script's name
		case "python":
			return inline && endsIn("c")
		case "node":
			return inline && (endsIn("ep") || last == "--eval" || last == "--print" || strings.HasPrefix(w.texts[0], "--eval="))
		case "perl", "ruby":
			return inline && endsIn("eE")
		case "powershell", "pwsh":
			return !slices.ContainsFunc(before, func(e string) bool { return strings.EqualFold(e, "-File") })
		}
		return at == 0 && (program == "cmd" || filepath.Ext(program) == ".bat" || filepath.Ext(program) == ".cmd")
	}
	for at, element := range before {
		if takes(at, element) {
			return true
		}
	}
	return false
}

// shellTakes reports whether a shell runs what follows these arguments. Its -c takes
// no value: the script is the first argument that is no option, nor the value of one.
func shellTakes(args []string) (inline bool) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--rcfile" || arg == "--init-file":
			i++
		case strings.HasPrefix(arg, "--"):
			inline = inline || arg == "--command"
		case strings.IndexAny(arg, "-+") != 0:
			return false
		default:
			inline = inline || strings.Contains(arg, "c")
			i += strings.Count(strings.ToLower(arg), "o")
		}
	}
	return inline
}

// fill returns the argv for these arguments. An element whose argument is absent is left out.
func (t *template) fill(args rawjson.Value) ([]string, error) {
	var argv []string
words:
	for i, w := range t.words {
		var element strings.Builder
		element.WriteString(w.texts[0])
		for j, name := range w.names {
			value := rawjson.Get(args, name)
			if rawjson.IsNull(value) {
				value = rawjson.Get(t.properties, name, "default")
			}
			text := string(value)
			switch kind := value.Kind(); {
			case rawjson.IsNull(value) && (w.isOption() || i == len(t.words)-1):
				continue words
			case rawjson.IsNull(value) || kind == '{' || kind == '[':
				return nil, fmt.Errorf("%s must be a string, a number or a boolean", name)
			case kind == '"':
				text = rawjson.Text(value)
			case kind == '0': // 10e-1 passes a schema as 1, and many a program would read 10
				if short := string(rawjson.Canonical(value)); strings.ContainsAny(text, "eE") || !strings.Contains(short, "e") {
					text = short // but 22 digits do not turn into 2.5e+21
				}
			}
			if strings.Contains(text, "\x00") {
				return nil, fmt.Errorf("%s holds a NUL character, which no command line can", name)
			}
			if element.WriteString(text + w.texts[j+1]); !w.isOption() && strings.HasPrefix(element.String(), "-") {
				return nil, fmt.Errorf("%s must not start with -: the program would take it for an option", name)
			}
		}
		argv = append(argv, element.String())
	}
	return argv, nil
}

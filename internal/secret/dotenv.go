package secret

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"sluice/internal/redact"
)

var (
	envName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:export[ \t]+)?([\pL\pN_.-]+)[ \t]*=`) })
	// envValue is a quoted value, which may span lines, or a bare one; and then a comment.
	envValue = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:[ \t]*"((?s:[^"\\]|\\.)*)"[ \t]*(?:#.*)?|[ \t]*'([^']*)'[ \t]*(?:#.*)?|[ \t]*` + "`([^`]*)`" + `[ \t]*(?:#.*)?|` +
			`[ \t]+#.*|[ \t]*([^"'` + "`" + ` \t\n].*?)?(?:[ \t]+#.*)?[ \t]*)(?:\n|$)`)
	})
)

// ParseEnv reads a .env file as items for a vault, with its settings marked
// Plain. Nothing is interpolated. An error gives a line's number, never its text.
func ParseEnv(vault, text string) ([]Item, error) {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, Errorf(ErrInvalid, "it is not UTF-8 text; save it as UTF-8")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	unescape := strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`)
	var items []Item
	places := map[string]int{}
	for rest := text; ; {
		if rest = strings.TrimLeft(rest, " \t\n\u00a0\ufeff"); rest == "" {
			return items, nil
		}
		if rest[0] == '#' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		fail := func(problem string) error {
			return fmt.Errorf("line %d %s", 1+strings.Count(text[:len(text)-len(rest)], "\n"), problem)
		}
		name := envName().FindStringSubmatch(rest)
		if name == nil {
			return nil, fail("is not NAME=value")
		}
		m := envValue().FindStringSubmatch(rest[len(name[0]):])
		if m == nil {
			return nil, fail("has a quote that is not closed, or text after the closing quote")
		}
		rest = rest[len(name[0])+len(m[0]):]
		value := unescape.Replace(m[1]) + m[2] + m[3] + m[4]
		item := Item{Vault: vault, Name: name[1], Value: value, Plain: value == "" || !redact.Secret(name[1], value)}
		if i, repeated := places[item.Name]; repeated { // the last one counts, as in a shell
			items[i] = item
		} else {
			places[item.Name], items = len(items), append(items, item)
		}
	}
}

// Prepare readies the owner's items for Set, and returns the names of those that would
// replace another value. Set then fails if a key changes meanwhile, and no secret turns plain.
func (v *Vault) Prepare(items []Item) (replaced []string, err error) {
	for i := range items {
		item := &items[i]
		if err := item.check(); err != nil {
			return nil, fmt.Errorf("%.200s: %w", item.Name, err)
		}
		k, content, err := v.Read(Owner, item.Vault, item.Name)
		if errors.Is(err, ErrNotFound) {
			item.Revision = new(int64)
			continue
		} else if err != nil {
			return nil, err
		}
		item.Revision, item.Plain = &k.Revision, item.Plain && (k.Plain || item.Value == "")
		if content.Value != item.Value {
			replaced = append(replaced, item.Name)
		}
	}
	return replaced, nil
}

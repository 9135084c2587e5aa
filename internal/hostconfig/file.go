package hostconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"sluice/internal/durable"
	"sluice/internal/rawjson"
)

// MaxFile is the size of the largest file that is read. Claude Code's can hold years of history.
const MaxFile = 256 << 20

const bom = "\ufeff"

// document is a file's text, which can be read as JSON and edited.
type document interface {
	value() (rawjson.Value, error)
	// set replaces, adds or, if v is nil, deletes a member of an object that exists.
	set(path []string, v rawjson.Value) error
	text() []byte
}

// File is a host's file, as read at one time.
type File struct {
	// Raw is the bytes that were read, or nil if there was no file.
	Raw []byte
	// Value is their meaning, as plain JSON.
	Value rawjson.Value

	path string
	// target is what path links to. Writing there keeps the link.
	target string
	mode   fs.FileMode
}

// Load reads a file without parsing it. A missing file is an empty one.
func Load(path string) (*File, error) {
	f := &File{path: path, target: path, mode: 0o600}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	var err error
	if f.target, err = filepath.EvalSymlinks(path); err != nil {
		return nil, fmt.Errorf("%s cannot be reached: %w", path, err)
	}
	info, err := os.Stat(f.target)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > MaxFile {
		return nil, fmt.Errorf("%s is not a plain file of at most %d MiB", path, MaxFile>>20)
	}
	f.mode = info.Mode().Perm()
	f.Raw, err = os.ReadFile(f.target)
	return f, err
}

// Read is Load for JSON, with or without comments and trailing commas, or TOML.
func Read(path string) (*File, error) {
	f, err := Load(path)
	if err != nil {
		return nil, err
	}
	_, f.Value, err = f.parse(f.Raw)
	return f, err
}

// parse never quotes the text in an error, since it may hold keys.
func (f *File) parse(raw []byte) (doc document, v rawjson.Value, err error) {
	switch text := bytes.TrimPrefix(raw, []byte(bom)); {
	case bytes.IndexByte(text, 0) >= 0:
		err = errors.New("it is UTF-16, or not text; save it as UTF-8")
	case !utf8.Valid(text):
		err = errors.New("it is in an older encoding, such as Windows-1252; save it as UTF-8")
	case strings.EqualFold(filepath.Ext(f.path), ".toml"):
		doc = &tomlDocument{string(text), newline(text)}
	default:
		doc, err = parseJSONC(text)
	}
	if err == nil {
		v, err = doc.value()
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return doc, v, nil
}

// syntaxError names what pasting most often leaves on a line, or else gives the hint.
func syntaxError(format, text string, line, column int, hint string) error {
	if lines := strings.Split(text, "\n"); line >= 1 && line <= len(lines) {
		switch at := strings.TrimSpace(lines[line-1]); {
		case strings.ContainsAny(at, "“”‘’"):
			hint = "replace the curly quotes with straight ones"
		case strings.ContainsAny(lines[line-1], "\u00a0\u200b\ufeff"):
			hint = "replace the no-break or invisible spaces with plain ones"
		case strings.HasPrefix(at, "<<<<<<<"):
			hint = "resolve the merge conflict"
		case strings.HasPrefix(at, "```"):
			hint = "remove the Markdown fence"
		case strings.Contains(at, "\r"):
			hint = "save it with LF or CRLF line endings"
		case strings.Contains(strings.ReplaceAll(at, `\\`, ""), `:\`):
			hint = `write each \ in a path as \\`
		}
	}
	return fmt.Errorf("line %d, column %d is not valid %s; %s", line, column, format, hint)
}

func newline(text []byte) string {
	if bytes.Contains(text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

// At returns the value that some keys lead to, or nil.
func (f *File) At(keys []string) rawjson.Value { return rawjson.Get(f.Value, keys...) }

// ReadOnly reports whether the file's mode asks that it be left alone.
func (f *File) ReadOnly() bool { return f.mode&0o200 == 0 }

// Write replaces the file atomically, unless it has changed since it was read. Nil deletes it.
func (f *File) Write(text []byte) error {
	if f.ReadOnly() {
		return fmt.Errorf("%s is read-only", f.path)
	}
	if now, err := os.ReadFile(f.target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if !bytes.Equal(now, f.Raw) {
		return fmt.Errorf("another program changed %s meanwhile; try again", f.path)
	}
	if text == nil {
		return os.Remove(f.target)
	}
	if err := os.MkdirAll(filepath.Dir(f.target), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(f.target, text, f.mode)
}

// Edit changes the value at a path. Nil stands for no value.
type Edit struct {
	Path   []string      `json:"path"`
	Before rawjson.Value `json:"before,omitzero"`
	After  rawjson.Value `json:"after,omitzero"`
}

// Edited returns the file's text with the edits made, once it has read it back.
func (f *File) Edited(edits ...Edit) ([]byte, error) {
	doc, _, err := f.parse(f.Raw)
	if err != nil {
		return nil, err
	}
	want := f.Value
	for _, e := range edits {
		if !same(rawjson.Get(want, e.Path...), e.Before) {
			return nil, fmt.Errorf("another program changed %s in %s meanwhile; try again", e.Path[len(e.Path)-1], f.path)
		}
		want = with(want, e.After, e.Path)
	}
	if err := patch(doc, nil, f.Value, want); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	text := doc.text()
	if _, got, err := f.parse(text); err != nil || !same(got, want) {
		return nil, fmt.Errorf("%s is laid out in a way that Sluice cannot edit safely, and was left as it is", f.path)
	}
	if bytes.HasPrefix(f.Raw, []byte(bom)) {
		text = append([]byte(bom), text...)
	}
	return text, nil
}

// with returns obj with v at path, or with nothing there if v is nil.
func with(obj, v rawjson.Value, path []string) rawjson.Value {
	if len(path) > 1 {
		v = with(rawjson.Get(obj, path[0]), v, path[1:])
	}
	if !isObject(obj) {
		obj = rawjson.Value("{}")
	}
	if v == nil {
		return rawjson.Delete(obj, path[0])
	}
	return rawjson.Set(obj, v, path[0])
}

// patch makes the smallest changes that turn from into to.
func patch(doc document, path []string, from, to rawjson.Value) error {
	if bytes.Equal(from, to) {
		return nil
	}
	if !isObject(from) || !isObject(to) || len(path) > 0 && rawjson.IsEmpty(to) {
		if same(from, to) {
			return nil
		}
		return doc.set(path, to)
	}
	// Additions come first, so that an object is never empty on the way.
	was, now := members(from), members(to)
	for _, name := range names(to, from) {
		if err := patch(doc, append(slices.Clip(path), name), was[name], now[name]); err != nil {
			return err
		}
	}
	return nil
}

func isObject(v rawjson.Value) bool { return len(v) > 0 && v[0] == '{' }

func isArray(v rawjson.Value) bool { return len(v) > 0 && v[0] == '[' }

func same(a, b rawjson.Value) bool {
	return bytes.Equal(a, b) || a != nil && b != nil && bytes.Equal(rawjson.Canonical(a), rawjson.Canonical(b))
}

func members(obj rawjson.Value) map[string]rawjson.Value {
	all := map[string]rawjson.Value{}
	for name, v := range rawjson.Members(obj) {
		all[string(name)] = v
	}
	return all
}

// names lists the members of some objects in order, once each.
func names(objects ...rawjson.Value) (all []string) {
	seen := map[string]bool{}
	for _, obj := range objects {
		for name := range rawjson.Members(obj) {
			if !seen[string(name)] {
				seen[string(name)], all = true, append(all, string(name))
			}
		}
	}
	return all
}

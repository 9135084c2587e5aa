package hostconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode/utf8"

	"sluice/internal/durable"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

const (
	// maxFile is the size of the largest file that is read. Claude Code's can hold years of history.
	maxFile = 256 << 20
	// maxCommented is that of TOML, and of JSON that is not plain, which people write by hand.
	maxCommented = 4 << 20
	// maxSideFile is that of a file of variables that an entry names.
	maxSideFile = 1 << 20
)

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
	// opened has the members of each object that At has been through, by its path.
	opened map[string]map[string]rawjson.Value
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
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	} else if info.Size() > maxFile {
		return nil, fmt.Errorf("%s is over the limit of %s", path, visible.Size(maxFile))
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
		doc = &tomlDocument{source: string(text), newline: newline(text)}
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
	if lines := strings.SplitN(text, "\n", line+1); line >= 1 && line <= len(lines) {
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
func (f *File) At(keys []string) rawjson.Value {
	if f.opened == nil {
		f.opened = map[string]map[string]rawjson.Value{}
	}
	v, path := f.Value, ""
	for _, key := range keys {
		if f.opened[path] == nil {
			f.opened[path] = members(v)
		}
		v, path = f.opened[path][key], path+strconv.Quote(key)
	}
	return v
}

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

package console

import (
	"cmp"
	"fmt"
	"strings"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// These bound the aids to reading. The exact arguments are always shown whole.
const (
	maxSetOut   = 2 << 20 // a diff by words may take a microsecond a byte
	maxPassages = 50
	maxDepth    = 6   // each level reads its whole value again
	maxCaption  = 300 // a name is repeated for all that is under it
)

// editPairs are the names that editing tools give to the text that goes and the text that comes.
var editPairs = [][2]string{
	{"oldText", "newText"}, {"old_text", "new_text"}, {"oldString", "newString"}, {"old_string", "new_string"},
	{"old_str", "new_str"}, {"old_content", "new_content"}, {"old", "new"}, {"search", "replace"}, {"find", "replace"},
}

// call is a tool's arguments, and the parts of them that JSON makes hard to read.
type call struct {
	Args     rawjson.Value
	Passages []passage
	// More counts the passages that are left out.
	More int
	// file is what the call names as its path, to show above the passages.
	file string
}

// passage is an edit, a patch or a text of several lines.
type passage struct {
	Path  string
	Lines []line
}

func readCall(args rawjson.Value) *call {
	if len(args) == 0 {
		return nil
	}
	c := &call{Args: args}
	if len(args) > maxSetOut {
		return c
	}
	for _, name := range []string{"path", "file_path", "filePath"} {
		c.file = cmp.Or(c.file, visible.Clip(rawjson.Text(rawjson.Get(args, name)), maxCaption))
	}
	c.walk("", args, 0)
	return c
}

func (c *call) walk(path string, v rawjson.Value, depth int) {
	if depth > maxDepth {
		return
	}
	switch v.Kind() {
	case '{':
		var edit [2]string
		for _, pair := range editPairs {
			if was, now := rawjson.Get(v, pair[0]), rawjson.Get(v, pair[1]); was.Kind() == '"' && now.Kind() == '"' {
				c.add(joinPath(path, pair[0]+" → "+pair[1]), func() []line { return diff(rawjson.Text(was), rawjson.Text(now)) })
				edit = pair
				break
			}
		}
		for name, member := range rawjson.Members(v) {
			if name := string(name); name != edit[0] && name != edit[1] {
				c.walk(joinPath(path, name), member, depth+1)
			}
		}
	case '[':
		i := 0
		for element := range rawjson.Elements(v) {
			if len(element) > len(`"a\nb`) { // or else it holds no two lines
				c.walk(fmt.Sprintf("%s[%d]", path, i), element, depth+1)
			}
			i++
		}
	case '"':
		if text := rawjson.Text(v); strings.Contains(strings.TrimSpace(text), "\n") {
			c.add(path, func() []line { return textLines(text) })
		}
	}
}

func joinPath(path, name string) string {
	return strings.TrimPrefix(path+"."+visible.Clip(name, maxCaption), ".")
}

func (c *call) add(path string, lines func() []line) {
	if len(c.Passages) == maxPassages {
		c.More++
		return
	}
	c.Passages = append(c.Passages, passage{strings.TrimPrefix(c.file+" · "+path, " · "), lines()})
}

// textLines colours a patch, and leaves any other text plain.
func textLines(text string) (lines []line) {
	if !strings.Contains("\n"+text, "\n@@") && !strings.HasPrefix(text, "*** Begin Patch") || strings.Count(text, "\n") > maxLines {
		return []line{plain(same, text)}
	}
	for l := range strings.Lines(text) {
		side := map[byte]side{'-': removed, '+': added}[l[0]]
		if side != same {
			l = l[1:]
		}
		lines = append(lines, plain(side, l))
	}
	return lines
}

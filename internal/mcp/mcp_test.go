package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"golang.org/x/net/http/httpguts"

	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/seed"
)

func TestMain(m *testing.M) { seed.Main(m) }

// Whatever we accept and write out again, a decoder that ignores case and takes
// the last of two keys finds the method, tool and arguments that we found.
func FuzzParse(f *testing.F) {
	for _, s := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"n":1}}}`,
		`{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"n\u0061me":"a","NAME":"b"}}`,
		"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\r\n\"a\":1}}",
		`{"jsonrpc":"2.0","id":null,"error":{"code":1}}`, `{"id":1,"method":"a"`, `[]`, "=?base64?YQ==?=",
		`{"jsonrpc":"2.0","id":"é","result":{"properties":{"a":{"properties":{"b":{"type":"string","x-mcp-header":"B"}}}}}}`,
	} {
		f.Add([]byte(s))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if header := EncodeHeader(string(b)); !httpguts.ValidHeaderFieldValue(header) || header != strings.TrimSpace(header) || !HeaderEquals(header, string(b)) {
			t.Fatalf("as a header it is %q", header)
		}
		m, err := Parse(b)
		if err != nil {
			if reply := Response(m.ID, nil, err).AppendTo(nil); rawjson.Check(reply) != nil || Code(err) == 0 {
				t.Fatalf("the error reply is %s", reply)
			}
			return
		}
		mirrors, _ := Mirrors(m.Result)
		for _, mirror := range mirrors {
			if args := rawjson.Set(nil, m.ID, mirror.Path...); m.ID != nil {
				text, _ := mirror.Text(args)
				sent := map[string]string{strings.ToLower(mirror.Header): EncodeHeader(text)}
				if mirror.Check(nil, args) == nil != rawjson.IsNull(m.ID) || mirror.Check(sent, args) == nil == rawjson.IsNull(m.ID) {
					t.Fatalf("%v does not hold %s to the header %q", mirror, args, text)
				}
			}
		}
		line := m.AppendTo(nil)
		if again, err := Parse(line); m.Method != "" && (err != nil || again.Method != m.Method) || bytes.ContainsAny(line, "\r\n") {
			t.Fatalf("wrote %q: %v", line, err)
		}
		var lax struct {
			Method string
			Params struct{ Name, Arguments json.RawMessage }
		}
		if m.Method == "" || CheckParams(m.Params) != nil {
			return
		}
		same := func(theirs json.RawMessage, name string) bool {
			return bytes.Equal(rawjson.Canonical(rawjson.Value(theirs)), rawjson.Canonical(rawjson.Get(m.Params, name)))
		}
		if err := json.Unmarshal(line, &lax); err != nil || lax.Method != m.Method || !same(lax.Params.Name, "name") || !same(lax.Params.Arguments, "arguments") {
			t.Fatalf("a lax decoder reads %s as %s (%v)", line, lax, err)
		}
	})
}

func FuzzLineReader(f *testing.F) {
	f.Add([]byte("a\r\n\n\uFEFF{}\n"), uint16(10), uint8(0))
	f.Add([]byte(`{"id":1,"x":"`), uint16(1024), uint8(200))
	f.Fuzz(func(t *testing.T, b []byte, limit uint16, padding uint8) {
		input := string(b) + strings.Repeat("x", int(padding)<<10) + string(b) + "\nlast"
		lines := NewLineReader(iotest.HalfReader(strings.NewReader(input)), 1024+config.Size(limit)*3)
		for want := range strings.Lines(input) {
			want = strings.TrimSuffix(strings.TrimSuffix(want, "\n"), "\r")
			over := len(want) > int(lines.limit)
			if want = strings.TrimSpace(strings.TrimPrefix(want, "\uFEFF")); want == "" && !over {
				continue
			}
			got, err := lines.Next()
			if _, large := errors.AsType[*TooLarge](err); large != over || !over && string(got) != want {
				t.Fatalf("read %.50q (%v), want %.50q", got, err, want)
			}
		}
		if _, err := lines.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("the end is %v", err)
		}
	})
}

func readEvents(input string, limit config.Size) (all []string, r *EventReader) {
	for r = NewEventReader(strings.NewReader(input), limit); ; {
		name, data, err := r.Next()
		if _, large := errors.AsType[*TooLarge](err); large {
			all = append(all, "too large")
		} else if err != nil {
			return all, r
		} else {
			all = append(all, name+"="+string(data))
		}
	}
}

func TestEventReader(t *testing.T) {
	got, r := readEvents("\uFEFF: hi\r\nid: 7\r\nretry: 250\r\ndata:\r\n\r\nevent: endpoint\ndata: a\ndata:b\n\ndata: "+strings.Repeat("x", 1025)+"\n\ndata: c\n\ndata: cut", 1024)
	if want := []string{"endpoint=a\nb", "too large", "=c"}; !slices.Equal(got, want) || r.LastID != "7" || r.Retry.Milliseconds() != 250 {
		t.Errorf("read %q, id %q, retry %s", got, r.LastID, r.Retry)
	}
	if got, _ := readEvents("{\n \"a\": 1\n}", 1024); !slices.Equal(got, []string{"={\n \"a\": 1\n}"}) {
		t.Errorf("bare JSON gave %q", got)
	}
}

// No input gives an event over the limit, or keeps the reader from finding the next one.
func FuzzEventReader(f *testing.F) {
	f.Add("data: a\ndata: b", uint16(0))
	f.Add("id: 1\r\nevent: x\r\ndata: {", uint16(40_000))
	f.Fuzz(func(t *testing.T, text string, padding uint16) {
		got, _ := readEvents(text+strings.Repeat("x", int(padding))+text+"\n\n\nevent: z\ndata: last\n\n", 2048)
		if len(got) == 0 || got[len(got)-1] != "z=last" {
			t.Fatalf("read %.200q", got)
		}
		for _, event := range got {
			if len(event) > 2*(2048+len("data: ")) { // a name and data
				t.Fatalf("an event of %d bytes", len(event))
			}
		}
	})
}

func TestWriterBoundsItsBacklog(t *testing.T) {
	r, pipe := io.Pipe()
	w, m := NewLineWriter(pipe), &Message{Method: "m", Params: rawjson.Set(nil, rawjson.Quote(strings.Repeat("x", 1000)), "a")}
	taken := 0
	for ; w.Offer(m) == nil; taken++ {
		if taken > 3*maxBacklog/1000 {
			t.Fatal("a reader that takes nothing made the backlog grow without end")
		}
	}
	sent := make(chan error)
	go func() {
		sent <- w.Send(context.Background(), m)
		w.Close()
		<-w.Done()
		sent <- pipe.Close()
	}()
	read := make(chan []byte)
	go func() { all, _ := io.ReadAll(r); read <- all }()
	if err := errors.Join(<-sent, <-sent); err != nil {
		t.Fatal(err)
	}
	if all := <-read; !bytes.Equal(all, bytes.Repeat(append(m.AppendTo(nil), '\n'), taken+1)) {
		t.Errorf("%d bytes came of %d messages", len(all), taken+1)
	}
}

func TestMergedNamesAreValidAndDistinct(t *testing.T) {
	names, valid := rapid.StringMatching(`[ab_.é-]{1,5}(x{40}[ab])?`), regexp.MustCompile(`^[A-Za-z0-9_-]{1,48}$`)
	rapid.Check(t, func(t *rapid.T) {
		owners := map[string][2]string{}
		for range 50 {
			pair := [2]string{names.Draw(t, "source"), names.Draw(t, "tool")}
			merged := MergedName(Prefix(pair[0]), pair[1])
			if other, taken := owners[merged]; !valid.MatchString(merged) || PrefixOf(merged) != Prefix(pair[0]) || taken && other != pair {
				t.Fatalf("%q is %q, also %q", pair, merged, other)
			}
			owners[merged] = pair
		}
	})
}

func TestHeaderValuesRoundTrip(t *testing.T) {
	texts := rapid.OneOf(rapid.String(), rapid.StringMatching(`( |=\?base64\?)?[a-z=]{0,4}(\?=|\t)?`))
	rapid.Check(t, func(t *rapid.T) {
		text := texts.Draw(t, "text")
		if header := EncodeHeader(text); !HeaderEquals(header, text) || HeaderEquals(header, text+"x") || !regexp.MustCompile(`^([!-~]([ -~]*[!-~])?)?$`).MatchString(header) {
			t.Fatalf("%q goes as %q", text, header)
		}
	})
}

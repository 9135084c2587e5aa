package haidaa

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimitsOfBytes(t *testing.T) {
	limit.Refuses(t, "Nesting in signed evidence", 16, "deeper than 16", func(n int) error {
		return Strict([]byte(strings.Repeat("[", n) + "1" + strings.Repeat("]", n)))
	})
	limit.Refuses(t, "Elements of an array in signed evidence", 64, "more than 64", func(n int) error { return Strict(rawjson.From(make([]int, n))) })
	limit.Refuses(t, "Members of an object in signed evidence", 256, "more than 256", func(n int) error {
		object := map[int]int{}
		for i := range n {
			object[i] = 0
		}
		return Strict(rawjson.From(object))
	})
	receipt := NewReceipt(testAuthor.Key, testNamespace, nil, ZeroHash, time.Unix(0, 0))
	limit.Refuses(t, "An evidence receipt", 8192, "at most 8192 bytes", func(n int) error {
		return VerifyReceipt(fmt.Appendf(nil, "%-*s", n, receipt), nil).Fault
	})
}

func TestLimitsOfAnEvent(t *testing.T) {
	method := func(sizes ...int) rawjson.Value {
		payload := rawjson.Set(nil, rawjson.Quote(Method), "node_type")
		for i, name := range Attributes(Method) {
			size := sizes[min(i, len(sizes)-1)]
			payload = rawjson.Set(payload, rawjson.Quote(strings.Repeat("é", size/2)+strings.Repeat("x", size%2)), "attributes", name)
		}
		return payload
	}
	small := must(testAuthor.NewBody(testNamespace, nil, method(1)))
	admit := func(member string, v rawjson.Value) error {
		_, err := ParseEvent(testAuthor.Sign(rawjson.Set(small, v, member)))
		return err
	}
	limit.Refuses(t, "A field of an evidence event", 8192, "1 to 8192 bytes", func(n int) error { return admit("payload", method(n, 1)) })
	limit.Refuses(t, "The body of an evidence event", 64<<10, "over the limit of 65536", func(n int) error {
		return admit("payload", method(n-len(small)-10*(6000-1)+1, 6000))
	})
	limit.Refuses(t, "Dependencies of an evidence event", 32, "at most 32", func(n int) error {
		var ids []string
		for i := range byte(n) {
			ids = append(ids, Hash([]byte{i}))
		}
		_, err := testAuthor.NewBody(testNamespace, ids[2:], rawjson.From(map[string]any{
			"relation_type": "CITES", "subject": ids[0], "object": ids[1], "evidence": []string{}, "context": "c",
		}))
		return err
	})
}

func TestLimitsOfAContribution(t *testing.T) {
	with := func(edit func(k *Contribution, n int)) func(int) error {
		return func(n int) error {
			k := &Contribution{ID: testNamespace, Type: "claim", Title: "t", Summary: "s", Content: "c"}
			edit(k, n)
			_, err := ParseCommand(testAuthor.Command("host", testNamespace, ZeroHash, Action{Operation: "contribute", Contribution: k}))
			return err
		}
	}
	limit.Refuses(t, "A title, summary or list item in a project", 240, "1 to 240 characters", with(func(k *Contribution, n int) { k.Title = strings.Repeat("é", n) }))
	limit.Refuses(t, "Other text in a project", 4000, "1 to 4000 characters", with(func(k *Contribution, n int) { k.Content = strings.Repeat("😀", n) }))
	limit.Refuses(t, "Items of a list in a project", 16, "at most 16", with(func(k *Contribution, n int) { k.Evidence = strings.Fields(strings.Repeat("e ", n)) }))
}

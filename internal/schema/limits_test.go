package schema

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/limit"
)

func TestLimits(t *testing.T) {
	limit.Refuses(t, "Steps to check arguments against a schema", 100_000+16*len(`{}`), "too much work", func(n int) error {
		return check(`{"allOf":[{}`+strings.Repeat(",{}", n-2)+`]}`, `{}`)
	})
	positive := New(rawjson.Value(`{"additionalProperties":{"exclusiveMinimum":0}}`))
	limit.Refuses(t, "A number that a schema must check", 1000, "1,000 characters", func(n int) error {
		return positive.Check(rawjson.Value(`{"n":` + strings.Repeat("7", n) + `}`))
	})
	limit.Refuses(t, "The exponent of a number that a schema must check", 999, "exponent of 999", func(n int) error {
		return positive.Check(fmt.Appendf(nil, `{"n":1e%d}`, n))
	})
	limit.Refuses(t, "References in a tool's schema", 5000, "over 5000", func(n int) error {
		var chain strings.Builder
		for i := 1; i < n; i++ {
			fmt.Fprintf(&chain, `"%d":{"items":{"$ref":"#/$defs/%d"}},`, i, i+1)
		}
		return New(fmt.Appendf(nil, `{"minProperties":0,"$ref":"#/$defs/1","$defs":{%s"%d":{}}}`, &chain, n)).Check(rawjson.Value(`{}`))
	})
}

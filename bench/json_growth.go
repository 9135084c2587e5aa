package main

import (
	"bytes"
	"fmt"
	"strings"
)

func init() { register("json-growth", jsonGrowth) }

// jsonGrowth sends JSON of many small parts through the gate and back, at 4 and 40 MiB.
func jsonGrowth(e *env) error {
	return e.growth(4<<20, func(c *costs, size int) {
		c.do(func() error { return c.configure(e.serverOf(4)) })
		for _, shape := range []struct{ name, open, part, end string }{
			{"rows", `{"rows":[`, `{"id":#,"name":"row #","price":12.5,"tags":["a","b"]},`, `{}]}`},
			{"numbers", `{"rows":[`, `1,2,3,4,5,6,7,8,9,`, `0]}`},
			{"keys", `{"table":{`, `"k#":0,`, `"":0}}`},
			{"text blocks", `{"content":[`, `{"type":"text","text":"line #"},`, `{"type":"resource_link","name":"a","uri":"file:///a"}]}`},
			{"deep rows", `{"rows":[` + strings.Repeat(`{"z":0,"a":`, 500) + "[", `1,2,3,4,5,6,7,8,9,`, "0]" + strings.Repeat("}", 500) + "]}"},
			{"nested arrays", `{"rows":[`, strings.Repeat("[", 200) + strings.Repeat("]", 200) + ",", `0]}`},
		} {
			var text strings.Builder
			for i := 0; text.Len() < size; i++ {
				text.WriteString(strings.ReplaceAll(shape.part, "#", fmt.Sprint(i)))
			}
			args := shape.open + text.String() + shape.end
			c.do(func() error {
				return e.scoped(func() error {
					gateway := c.command("mcp")
					host, err := e.stdio(gateway, false)
					if err != nil {
						return err
					}
					c.timeIn(gateway, shape.name, func() error {
						result, err := host.call("s__mirror", args)
						if err == nil && !bytes.HasPrefix(result, []byte(args[:len(args)-len(shape.end)])) {
							err = fmt.Errorf("%s came back as %.300s", shape.name, result)
						}
						return err
					})
					return c.err
				})
			})
		}
	})
}

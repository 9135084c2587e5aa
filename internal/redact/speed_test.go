package redact

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"sluice/internal/rawjson"
)

func thousandValues() (values []string) {
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range 250 {
		values = append(values, madeBy(rng, letters, 40), madeBy(rng, letters+`!"#%&/\`, 16), fmt.Sprintf("demo_value_%04d", i),
			"postgres://app:"+madeBy(rng, letters, 20)+"@db.example/app")
	}
	return values
}

func BenchmarkResult(b *testing.B) {
	file := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			b.Fatal(err)
		}
		return string(text)
	}
	values := thousandValues()
	r := New(append(values, strings.Repeat("ab", 5000)+"c"))
	for _, input := range [][2]string{
		{"code", file("../config/decode.go")},
		{"prose", file("../../LICENSE")},
		{"json", `{"id":12345,"name":"Ann Lee","url":"https://example.com/users/12345","tags":["a","b"],"active":true},`},
		{"code with a held value", strings.Repeat(file("../config/decode.go"), 50) + values[1]},
		{"tokens", "the following: gh" + "p_" + made(letters, 36) + "\n"},
		{"names", strings.Repeat("{\n\t\"server\": \"C:\\\\request\",\n\t\"id\": 123456\n},", 10) + "{\n\t\"token\": \"C:\\\\key\",\n\t\"id\": 7\n},"},
		{"non-ascii", "größe добрый вечер 東京 駅は 🙂 "},
		{"base64", made(letters+"+/", 9000)},
		// Each of these would be quadratic if a rule did not say how far it had looked.
		{"hostile/periodic", strings.Repeat("ab", 120) + "x"}, {"hostile/prefixes", "sk-ant-.sk-"}, {"hostile/jwt", "eyJ-"}, {"hostile/names", "password="},
		{"hostile/quotes", `password:'secret:"`}, {"hostile/urls", "://a:"}, {"hostile/slashes", `\`}, {"hostile/escapes", `%25\u0041`},
		{"hostile/headers", "-----BEGIN " + "PRIVATE KEY-----"}, {"hostile/masks", `"password":"a1",`}, {"hostile/letters", "key"},
		{"hostile/parameters", "&password=a"}, {"hostile/percents", "password:%20" + strings.Repeat("a", 600)}, {"hostile/indent", "key   "},
	} {
		result := rawjson.Quote(strings.Repeat(input[1], 1<<20/len(input[1])))
		b.Run(input[0], func(b *testing.B) {
			b.SetBytes(int64(len(result)))
			b.ReportAllocs()
			for b.Loop() {
				r.Result(result, nil)
			}
		})
	}
	for name, text := range map[string]string{"python": ascii("größe добрый вечер 東京 駅は 🙂 ", ""), "go": ascii(file("../config/decode.go"), "<>&")} {
		result := []byte(`"` + strings.Repeat(text, 1<<20/len(text)) + `"`)
		b.Run("escaped by "+name, func(b *testing.B) {
			b.SetBytes(int64(len(result)))
			for b.Loop() {
				r.Result(result, nil)
			}
		})
	}
	b.Run("small arguments", func(b *testing.B) {
		args := []byte(`{"path":"/home/ann/src/app/main.go","text":"hello"}`)
		b.ReportAllocs()
		for b.Loop() {
			_ = r.CheckArgs(args)
		}
	})
	b.Run("small", func(b *testing.B) {
		result := []byte(`{"content":[{"type":"text","text":"The build finished in 41 seconds, with no warnings."}],"isError":false}`)
		b.ReportAllocs()
		for b.Loop() {
			r.Result(result, nil)
		}
	})
}

func BenchmarkNew(b *testing.B) {
	values := thousandValues()
	for b.Loop() {
		New(values)
	}
}

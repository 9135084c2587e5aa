package policy

import (
	"math/big"
	"regexp"
	"strconv"
	"testing"

	"cel.dev/cel-go/common/types"

	"sluice/internal/rawjson"
)

// FuzzNumber holds the numbers that conditions see to exact arithmetic.
func FuzzNumber(f *testing.F) {
	for _, literal := range []string{`-5`, `1.50e1`, `0.30000000000000004`, `9007199254740993.0`, `18446744073709551615`, `1E-400`} {
		f.Add(literal)
	}
	short := regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$`)
	f.Fuzz(func(t *testing.T, literal string) {
		if short.MatchString(literal) {
			checkNumber(t, rawjson.Value(literal))
		}
	})
}

func checkNumber(t *testing.T, literal rawjson.Value) {
	var got string
	want, _ := new(big.Rat).SetString(string(literal))
	switch n := number(literal).(type) {
	case types.Int:
		got = strconv.FormatInt(int64(n), 10)
	case types.Uint:
		got = strconv.FormatUint(uint64(n), 10)
	case types.Double:
		got = strconv.FormatFloat(float64(n), 'e', -1, 64)
	default:
		if want.IsInt() && (want.Num().IsInt64() || want.Num().IsUint64()) {
			t.Fatalf("%s is a whole number of 64 bits, and was refused", literal)
		}
		return
	}
	if read, _ := new(big.Rat).SetString(got); read.Cmp(want) != 0 {
		t.Fatalf("%s was read as %s", literal, got)
	}
}

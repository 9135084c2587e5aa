package ledger

import (
	"bytes"
	"reflect"
	"testing"

	"sluice/internal/rawjson"
)

func TestEntriesAreWrittenAsTheirTagsSay(t *testing.T) {
	var e Entry
	for field, value := range reflect.ValueOf(&e).Elem().Fields() {
		switch value.Kind() {
		case reflect.String:
			value.SetString(field.Name + "\"<\xff")
		case reflect.Slice:
			value.SetBytes([]byte(`{ "n": 9007199254740993, "s": "\u00e9\ud800" }`))
		case reflect.Pointer:
			value.Set(reflect.ValueOf(new(int64)))
		default:
			value.SetInt(7)
		}
		if got, err := e.appendJSON(nil); err != nil || !bytes.Equal(got, rawjson.From(&e)) {
			t.Fatalf("with %s set: %s (%v), want %s", field.Name, got, err, rawjson.From(&e))
		}
	}
}

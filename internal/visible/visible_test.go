package visible

import (
	"bytes"
	"testing"

	"sluice/internal/rawjson"
)

func TestHiddenCharactersShow(t *testing.T) {
	const text = "é 東\n\x1b[2J\r\u202e\u200b\u00a0\u3164\ufe0f\U000e0041\u009b"
	const escapes = `\u001b[2J\u000d\u202e\u200b\u00a0\u3164\ufe0f\udb40\udc41\u009b`
	if got := Text(text); got != "é 東\n"+escapes {
		t.Errorf("Text gave %s", got)
	}
	if got := Line(text); got != `é 東\u000a`+escapes {
		t.Errorf("Line gave %s", got)
	}
	v := rawjson.Set(rawjson.Value(`{"n":9007199254740993}`), rawjson.Quote(text), text)
	if got := JSON(v); got != Text(got) || !bytes.Equal(rawjson.Canonical(rawjson.Value(got)), rawjson.Canonical(v)) {
		t.Errorf("JSON gave %s", got)
	}
}

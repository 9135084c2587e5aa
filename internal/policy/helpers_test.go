package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// result shows a helper's failure as "?".
func result[T any](v T, err error) string {
	if err != nil {
		return "?"
	}
	return fmt.Sprint(v)
}

func TestWithin(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, dir := range []string{"src/deep/er", "src-private", "out/sub"} {
		if err := os.MkdirAll(filepath.Join(home, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{
		"src/escape": "../out/sub", "src/dangling": home + "/out/missing", "src/inner": "deep/er", "src/loop": "loop", "alias": "src",
	} {
		if err := os.Symlink(target, filepath.Join(home, link)); err != nil {
			t.Fatal(err)
		}
	}
	for path, want := range map[string]string{
		"~/src":                    "true",
		home + "//src/./new/file":  "true",
		"~/src/deep/../file":       "true",
		"~/src/a..b":               "true",
		"~/src/inner/file":         "true",
		"~/alias/file":             "true",
		"~/src-private/file":       "false",
		"~/src/../out/file":        "false",
		"~/src/new/../../out":      "false",
		"~/src/new/../escape/file": "false",
		"~/src/escape/file":        "false",
		"~/src/dangling":           "false",
		"/":                        "false",
		"~/src/escape/../file":     "?", // outside for the kernel, inside once tidied
		"~/src/inner/../../file":   "?", // and the other way round
		"~/src/loop":               "?",
		"~/src/a\x00":              "?",
		"src/file":                 "?",
		"~root/src":                "?",
		"":                         "?",
	} {
		for _, folder := range []string{"~/src", home + "/alias/"} {
			if got := result(within(path, folder)); got != want {
				t.Errorf("within(%q, %q) is %s, want %s", path, folder, got, want)
			}
		}
	}
}

func TestHost(t *testing.T) {
	for address, want := range map[string]string{
		"https://Good.Example.:8443/x?y#z":    "good.example",
		"https://good.example@evil.example/":  "evil.example",
		"https://evil.example#@good.example":  "evil.example",
		"http://[::ffff:192.0.2.1]/":          "192.0.2.1",
		"http://[2001:DB8:0::1]:80/":          "2001:db8::1",
		`https://evil.example\@good.example/`: "?",
		"https://evil.example\t.good.example": "?",
		"https://good%2eexample/":             "?",
		"https://\u212aing.example/":          "?",
		"http://3221225985/":                  "?",
		"http://0xc0.0.2.1/":                  "?",
		"//good.example/":                     "?",
		"good.example/x":                      "?",
		"https:good.example":                  "?",
	} {
		if got := result(host(address)); got != want {
			t.Errorf("host(%q) is %s, want %s", address, got, want)
		}
	}
}

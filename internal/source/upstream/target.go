package upstream

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"sluice/internal/conceal"
	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/rawjson"
)

// Target describes where a server's calls go, with its references left as they
// are and its keys hidden. Approvals are bound to it, so it differs whenever that
// place may. key keeps its digest of the settings from confirming a guess at them.
func Target(server *config.Server, key []byte) string {
	var hidden []string
	shown := conceal.Server(destination(server), func(_, value string) string {
		hidden = append(hidden, value)
		return cmp.Or(conceal.Script(value), conceal.Hidden)
	})
	target := shown.URL
	if target == "" {
		target = gate.ShellLine(shown.Argv())
		if dir, err := filepath.Abs(config.ExpandHome(server.Cwd)); err == nil && (server.Cwd != "" || slices.ContainsFunc(shown.Argv(), relativePath)) {
			target += " (in " + gate.ShellWord(dir) + ")"
		}
	}
	if len(server.Env)+len(server.Headers)+len(hidden) > 0 {
		mac := hmac.New(sha256.New, key)
		mac.Write(rawjson.From([]map[string]string{server.Env, server.Headers}))
		for _, value := range hidden {
			mac.Write(rawjson.Quote(value))
		}
		target += fmt.Sprintf(" (settings %x)", mac.Sum(nil)[:4])
	}
	return target
}

// destination is the part of a server that its Target shows.
func destination(server *config.Server) *config.Server {
	address := server.URL // as it stands, if it is made of references
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		u.User = nil
		address = u.String()
	}
	return &config.Server{Command: server.Command, Args: server.Args, URL: address}
}

// relativePath goes by a word's looks where it can, since a server may make the file that it names.
func relativePath(word string) bool {
	if _, value, ok := strings.Cut(word, "="); ok {
		word = value
	}
	if info, err := os.Stat(word); filepath.IsAbs(word) || err == nil && info.IsDir() {
		return !filepath.IsAbs(word)
	}
	return !strings.ContainsAny(word, "@:~=$") && (strings.ContainsAny(word, `/\`) || strings.ContainsFunc(path.Ext(word), unicode.IsLetter))
}

// EachSetting calls f with each key in a server's command line or URL.
func EachSetting(server *config.Server, f func(name, value string)) {
	conceal.Server(destination(server), func(name, value string) string {
		if !conceal.Doubtful(name, value) {
			f(name, value)     // a URL is a key only under a name such as webhook
			f("secret", value) // and a name such as t says nothing
		}
		return conceal.Hidden
	})
}

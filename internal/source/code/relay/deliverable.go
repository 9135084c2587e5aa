package relay

import (
	"unicode/utf16"

	"sluice/internal/rawjson"
	"sluice/internal/source/code/host"
)

// deliverable refuses a request that a host would not read. Hara's Chrome host
// stops for good on one, so a single odd call would end it for every caller.
func deliverable(req *host.Request, kind string) *host.Error {
	const envelope = 256
	if size := len(rawjson.From(req)); size > maxBody-envelope {
		return host.Errorf(host.LimitExceeded, "the request has %d bytes, and the relay carries at most %d", size, maxBody-envelope)
	}
	if kind != "browser-wasm" {
		return nil
	}
	if units(req.Namespace) > 256 || units(req.Symbol) > 256 || !browserReads(rawjson.Array(req.Arguments), 32) {
		return host.Errorf(host.LimitExceeded, "a browser host takes arguments up to 32 levels deep, with 1,024 entries in a collection and names of 1 to 256 characters")
	}
	return nil
}

func browserReads(v rawjson.Value, depth int) bool {
	entries := 0
	fits := func(child rawjson.Value) bool {
		entries++
		return entries <= 1024 && depth > 0 && browserReads(child, depth-1)
	}
	for child := range rawjson.Elements(v) {
		if !fits(child) {
			return false
		}
	}
	for name, child := range rawjson.Members(v) {
		if len(name) == 0 || units(string(name)) > 256 || !fits(child) {
			return false
		}
	}
	return true
}

// units is the length of s in JavaScript.
func units(s string) int { return len(utf16.Encode([]rune(s))) }

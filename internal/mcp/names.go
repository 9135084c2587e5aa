package mcp

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Hosts put a prefix of their own before a name, and many stop at 64 characters.
const (
	maxMerged = 48
	maxPrefix = 30
	separator = "__"
)

// Prefix returns what stands for a source in merged names. It never holds the
// separator, so no source can spell a name that belongs to another.
func Prefix(source string) string {
	if plainName(source) && len(source) <= maxPrefix && !strings.Contains(source+"_", separator) {
		return source
	}
	return shorten(strings.ReplaceAll(strings.Map(plainRune, source), "_", "-"), source, 20)
}

// MergedName returns a tool's or prompt's name on the merged endpoint. It
// depends on nothing else, so it stays the same as other tools come and go.
func MergedName(prefix, name string) string {
	room := maxMerged - len(prefix) - len(separator)
	if !plainName(name) || len(name) > room {
		name = shorten(strings.Map(plainRune, name), name, room)
	}
	return prefix + separator + name
}

// PrefixOf returns the prefix of a merged name.
func PrefixOf(merged string) string {
	prefix, _, _ := strings.Cut(merged, separator)
	return prefix
}

func shorten(readable, original string, room int) string {
	sum := sha256.Sum256([]byte(original))
	suffix := "-" + hex.EncodeToString(sum[:4])
	return readable[:min(len(readable), room-len(suffix))] + suffix
}

func plainName(name string) bool { return name != "" && strings.Map(plainRune, name) == name }

func plainRune(r rune) rune {
	if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
		return r
	}
	return '_'
}

package redact

func findByRule([]byte) []span { return nil }

func tokenPrefix(string) string { return "" }

var authSchemes = []string{"bearer", "basic", "token", "bot", "apikey"}

package redact

import (
	"bytes"
	"slices"
	"strings"
)

// A format is a kind of token that its issuer marks with a prefix.
type format struct {
	kind     string
	prefixes []string
	// The rest is least to most bytes of a class; a most of 0 is no limit.
	body        class
	least, most int
	// weak marks a prefix that names in code have too, so the rest has to look random.
	weak bool
}

var formats = []format{
	{"age-key", []string{"AGE-SECRET-KEY-1", "AGE-SECRET-KEY-PQ-1"}, upper | digit, 58, 0, false},
	{"anthropic-key", []string{"sk-ant-"}, base64URL, 24, 0, false},
	{"openai-key", []string{"sk-proj-", "sk-svcacct-", "sk-admin-"}, base64URL, 24, 0, false},
	{"openrouter-key", []string{"sk-or-v1-"}, alnum, 32, 0, false},
	{"api-key", []string{"sk-"}, alnum, 32, 0, false},
	{"atlassian-token", []string{"ATATT3"}, base64URL | equals, 60, 0, false},
	{"aws-key", []string{"AKIA", "ASIA"}, upper | digit, 16, 16, false},
	{"databricks-token", []string{"dapi"}, hex, 32, 32, false},
	{"digitalocean-token", []string{"dop_v1_", "doo_v1_", "dor_v1_"}, hex, 64, 64, false},
	{"docker-token", []string{"dckr_pat_", "dckr_oat_"}, base64URL, 24, 0, false},
	{"doppler-token", []string{"dp.pt.", "dp.st.", "dp.sa."}, base64URL | dot, 40, 0, false},
	{"figma-token", []string{"figd_"}, base64URL, 36, 0, true},
	{"github-token", []string{"ghp_", "gho_", "ghu_", "ghs_", "ghr_"}, alnum, 30, 0, false},
	{"github-token", []string{"github_pat_"}, word, 50, 0, false},
	{"gitlab-token", []string{"glpat-", "glptt-", "gldt-", "glrt-"}, base64URL, 20, 0, false},
	{"google-key", []string{"AIza"}, base64URL, 35, 35, false},
	{"google-secret", []string{"GOCSPX-"}, base64URL, 24, 0, false},
	{"google-token", []string{"ya29."}, base64URL | dot, 30, 0, false},
	{"grafana-token", []string{"glsa_", "glc_"}, base64Char | word | equals, 32, 0, true},
	{"groq-key", []string{"gsk_"}, alnum, 48, 0, false},
	{"hashicorp-token", []string{"hvs.", "hvb."}, base64URL, 24, 0, true},
	{"huggingface-token", []string{"hf_"}, alnum, 34, 40, false},
	{"linear-key", []string{"lin_api_", "lin_oauth_"}, alnum, 32, 0, false},
	{"nostr-key", []string{"nsec1", "NSEC1"}, alnum, 58, 58, false},
	{"notion-token", []string{"ntn_"}, alnum, 40, 0, false},
	{"npm-token", []string{"npm_"}, alnum, 36, 36, false},
	{"onepassword-token", []string{"ops_eyJ"}, base64Char | base64URL | equals, 100, 0, false},
	{"perplexity-key", []string{"pplx-"}, alnum, 40, 0, false},
	{"postman-key", []string{"PMAK-"}, hex | dash, 59, 59, false},
	{"pypi-token", []string{"pypi-AgE"}, base64URL, 50, 0, false},
	{"replicate-token", []string{"r8_"}, alnum, 37, 40, false},
	{"sendgrid-key", []string{"SG."}, base64URL | dot, 66, 67, false},
	{"sentry-token", []string{"sntrys_", "sntryu_"}, base64Char | word | equals, 60, 0, false},
	{"shopify-token", []string{"shpat_", "shpca_", "shppa_", "shpss_"}, hex, 32, 32, false},
	{"slack-token", []string{"xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxc-", "xoxe-", "xapp-"}, alnum | dash, 20, 0, false},
	{"slack-webhook", []string{"hooks.slack.com/services/"}, base64Char, 40, 0, false},
	{"stripe-key", []string{"sk_live_", "sk_test_", "rk_live_", "rk_test_"}, alnum, 20, 0, false},
	{"stripe-secret", []string{"whsec_"}, base64Char, 24, 0, false},
	{"supabase-key", []string{"sbp_", "sb_secret_"}, base64URL, 30, 0, true},
	{"tailscale-key", []string{"tskey-"}, alnum | dash, 30, 0, true},
	{"xai-key", []string{"xai-"}, alnum, 60, 0, false},
}

func (f *format) find(spans []span, text []byte, i int) ([]span, int) {
	for _, prefix := range f.prefixes {
		if !hasPrefix(text[i:], prefix) || !starts(text, i) {
			continue
		}
		end := skip(text, i+len(prefix), f.body)
		body := bytes.TrimRight(text[i+len(prefix):end], ".")
		if len(body) < f.least || f.most > 0 && (len(body) > f.most || is(peek(text, end), alnum)) || f.weak && !random(body) || example(body) {
			return spans, end
		}
		return append(spans, span{i, i + len(prefix) + len(body), f.kind}), end
	}
	return spans, i
}

// example reports whether a token's body is a documentation's stand-in, or one of our own.
func example(body []byte) bool {
	if len(bytes.TrimLeftFunc(body, func(r rune) bool { return strings.ContainsRune("xX0-_./", r) })) == 0 || bytes.HasPrefix(body, []byte("your")) || bytes.HasPrefix(body, []byte("YOUR")) {
		return true
	}
	return slices.ContainsFunc(fillers, func(filler string) bool { return hasPrefix(body, filler) })
}

// tokenPrefix returns the issuer's mark that a secret starts with, if any.
func tokenPrefix(secret string) string {
	for _, f := range formats {
		for _, prefix := range f.prefixes {
			if strings.HasPrefix(secret, prefix) {
				return prefix
			}
		}
	}
	return ""
}

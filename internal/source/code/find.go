package code

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
	"sluice/internal/source"
	"sluice/internal/source/code/host"
)

type findArgs struct {
	Query string  `json:"query"`
	Limit float64 `json:"limit"`
}

func (s *Source) findTool() source.Tool {
	return source.Tool{
		Name:        "find_tools",
		Description: "Search your tools by keywords, and get their signatures. With no query, list the sources.",
		Input:       host.Fields{"query?": `{"type":"string","maxLength":1000}`, "limit?": host.Integer(1, 100)}.Schema(),
		ReadOnly:    true, Idempotent: true,
		Traits: gate.Traits{Consent: policy.Unasked, Compact: true},
		Run: source.With(func(ctx context.Context, c *gate.Admitted, args findArgs) (rawjson.Value, error) {
			all, err := s.gate().Tools(ctx, c.Peer())
			if err != nil {
				return nil, err
			}
			all = slices.DeleteFunc(slices.Clone(all), func(t *policy.Tool) bool { return forwards(t.Source.Name, t.Name) })
			return mcp.TextResult(find(all, args.Query, cmp.Or(int(args.Limit), 10))), nil
		}),
	}
}

func find(all []*policy.Tool, query string, limit int) string {
	found := search(all, query)
	if len(found) == 0 {
		counts, sources := map[string]int{}, []string{}
		for _, t := range all {
			counts[t.Source.Name]++
		}
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			sources = append(sources, fmt.Sprintf("%s (%d)", name, counts[name]))
		}
		overview := fmt.Sprintf("There are %d tools. Search by a keyword, or by a source: %s.", len(all), strings.Join(sources, ", "))
		if query != "" {
			return "Nothing matches. " + overview
		}
		return overview
	}
	var parts []string
	for _, t := range found[:min(limit, len(found))] {
		parts = append(parts, signature(t))
	}
	if len(found) > limit {
		parts = append(parts, fmt.Sprintf("// %d more match less well; narrow the query, or raise limit.", len(found)-limit))
	}
	return strings.Join(parts, "\n\n")
}

// search ranks the tools that have any word of the query. A rare word counts
// for more than a common one, and a name for more than a description.
func search(all []*policy.Tool, query string) []*policy.Tool {
	terms := words(query)
	slices.Sort(terms)
	terms = slices.Compact(terms)
	hits := make([]map[*policy.Tool]float64, len(terms))
	for i := range hits {
		hits[i] = map[*policy.Tool]float64{}
	}
	scores := map[*policy.Tool]float64{}
	for _, t := range all {
		name := words(t.Source.Name + " " + t.Name)
		about := rawjson.Text(rawjson.Get(t.Definition, "title")) + " " + rawjson.Text(rawjson.Get(t.Definition, "description"))
		for parameter := range rawjson.Members(rawjson.Get(t.Definition, "inputSchema", "properties")) {
			about += " " + string(parameter)
		}
		about = strings.ToLower(about)
		for i, term := range terms {
			switch {
			case slices.Contains(name, term):
				hits[i][t] = 3 + 1/float64(len(name))
			case slices.ContainsFunc(name, func(word string) bool { return strings.HasPrefix(word, term) }):
				hits[i][t] = 2
			case strings.Contains(about, term):
				hits[i][t] = 1
			}
		}
		if query == t.Name || query == t.Source.Name+"/"+t.Name {
			scores[t] = math.MaxFloat32
		}
	}
	for _, weights := range hits {
		rarity := math.Log(1 + float64(len(all))/float64(len(weights)))
		for t, weight := range weights {
			scores[t] += weight * rarity
		}
	}
	found := slices.DeleteFunc(slices.Clone(all), func(t *policy.Tool) bool { return scores[t] == 0 })
	slices.SortStableFunc(found, func(a, b *policy.Tool) int { return cmp.Compare(scores[b], scores[a]) })
	return found
}

// words splits a name or a query, camelCase too, into lower-case words without a plural s.
func words(text string) []string {
	var spaced strings.Builder
	last := ' '
	for _, r := range text {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		last = r
	}
	found := strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) })
	for i, word := range found {
		if len(word) > 3 {
			found[i] = strings.TrimSuffix(word, "s")
		}
	}
	return found
}

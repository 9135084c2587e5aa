package service

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"sluice/internal/evidence/haidaa"
	"sluice/internal/evidence/reader"
	"sluice/internal/rawjson"
	"sluice/internal/sluicetest"
	"sluice/internal/sluicetest/browser"
)

func TestPageInChromium(t *testing.T) {
	s := newSite(t)
	const markup = `<img src="/x" onerror="document.title='ran'"> <a href="/y">cache</a>`
	fast, slow := s.add(ana, claim("A warm cache halves the build time")), s.add(bob, claim(markup))
	s.release(false, s.add(bob, edge(slow, "CONTRADICTS", fast)), s.add(bob, retraction(slow)))
	s.project(haidaa.Listed, haidaa.PublicContent, haidaa.InviteOnly)

	tab := browser.Start(t, chromedp.Flag("enable-features", "WebMCP,WebMCPTesting"), chromedp.Flag("enable-experimental-web-platform-features", true))
	do := func(steps ...chromedp.Action[chromedp.Void]) {
		t.Helper()
		if err := chromedp.Do(tab, steps...); err != nil {
			t.Fatal(err)
		}
	}
	eval := func(script string) string {
		return must(chromedp.Run(tab, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise)))
	}
	shows := func(text string) {
		t.Helper()
		sluicetest.Eventually(t, text, func() bool {
			return eval(fmt.Sprintf(`String(document.querySelector('main').textContent.includes(%s))`, rawjson.Quote(text))) == "true"
		})
	}
	do(chromedp.Navigate(s.url + "/mcp"))
	shows("4 records")
	do(chromedp.SendKeys("input", "warm cache\r"))
	shows("1 record")
	do(chromedp.Click("article > a"))
	shows(markup + " (retracted) contradicts this record")
	s.want(eval(`document.title + document.querySelectorAll('img, a:not([href^="#"])').length`), "Evidence0")
	do(chromedp.Navigate(s.url + "/mcp#in=projects"))
	shows("midnight")
	do(chromedp.Click("article > a"))
	shows("Reviews are local")

	// This is Chromium's own WebMCP.
	var offered []string
	for _, c := range reader.Contracts() {
		offered = append(offered, c.Name)
		tool := rawjson.Canonical([]byte(eval(`document.modelContext.getTools().then((tools) => JSON.stringify(tools.find((t) => t.name === '` + c.Name + `'),
			(key, value) => key === 'window' ? undefined : value))`)))
		s.want(rawjson.Get(tool, "inputSchema"), rawjson.Canonical(c.Input))
		s.want(at(tool, "description"), c.Description)
	}
	slices.Sort(offered)
	s.want(eval(`document.modelContext.getTools().then((tools) => tools.map((t) => t.name).sort().join())`), strings.Join(offered, ","))
	result := eval(`document.modelContext.getTools().then((tools) =>
		document.modelContext.executeTool(tools.find((t) => t.name === 'haidaa_search_public_graph'), {text: 'warm'}))`)
	s.want(ids(rawjson.Get([]byte(result), "data", "items")), []string{fast})
}

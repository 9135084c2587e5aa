package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"sluice/internal/adopt"
	"sluice/internal/approval"
	"sluice/internal/config"
	"sluice/internal/hostconfig"
	"sluice/internal/visible"
)

// offer asks an optional question. With nobody to ask, it names the other way and returns false.
func (im *importer) offer(question, otherwise string) bool {
	if im.yes {
		im.say("%s", otherwise)
		return false
	}
	return im.confirm(false, visible.Line(question)) == nil
}

func (im *importer) offerFreeze(plan *adopt.Plan) {
	var floating []*adopt.Source
	var packages []string
	for _, s := range plan.Sources {
		if i, _ := adopt.Floating(s.Server); i >= 0 && s.New {
			floating, packages = append(floating, s), append(packages, s.Server.Args[i])
		}
	}
	risk := strings.Join(packages, ", ") + " will run each new release unseen."
	if len(floating) == 0 || !im.freeze && !im.offer(risk+" Freeze today's versions?", risk+" Write a version in sluice.yaml to stop that.") {
		return
	}
	var wg sync.WaitGroup
	for _, s := range floating {
		wg.Go(func() {
			if frozen, err := s.Freeze(im.cmd.Context()); err != nil {
				im.say("%s stays at @latest: %v", s.Name, err)
			} else {
				im.say("Froze %s.", frozen)
			}
		})
	}
	wg.Wait()
}

func (im *importer) offerApprover() error {
	desk, err := im.desk()
	if err != nil {
		return err
	}
	if enrolled, err := desk.Approvers(); err != nil || len(enrolled) > 0 {
		return err
	}
	const risk = "Until an approver is enrolled, any program that runs as you can approve a call."
	const otherwise = risk + " Enrol a passkey in `sluice console`, or an SSH key with `sluice approver add`."
	found, _ := filepath.Glob(config.ExpandHome("~/.ssh/id_*.pub")) // a home that is no pattern has no key to offer
	if len(found) == 0 {
		im.say(otherwise)
		return nil
	}
	file := found[max(0, slices.IndexFunc(found, func(name string) bool { return strings.HasSuffix(name, "_sk.pub") }))]
	if !im.offer(risk+" Enrol "+file+"? It helps only if signing takes a touch or a passphrase.", otherwise) {
		return nil
	}
	add := approverAdd(im.app)
	add.SetContext(im.cmd.Context())
	return add.RunE(add, []string{strings.TrimPrefix(person(), "user:"), file})
}

// checklist prints what becomes of each tool's calls, and returns the tools that ask, as numbered.
func (a *app) checklist(report surveyed) (asking []string) {
	var rows strings.Builder
	width, unasked := 0, 0
	for _, o := range report.Tools {
		width = max(width, len(o.Name))
	}
	for i, o := range report.Tools {
		mark, calls := "   [ ]", report.calls[i]
		switch calls {
		case "allow":
			mark, unasked = "   [x]", unasked+1
		case "ask":
			asking = append(asking, o.Name)
			mark = fmt.Sprintf("%2d [ ]", len(asking))
		}
		labels := strings.Trim(fmt.Sprint(o.Labels), "[]")
		fmt.Fprintln(&rows, strings.TrimRight(fmt.Sprintf("  %s %-*s  %-5s  %s", mark, min(width, 48), visible.Line(o.Name), calls, labels), " "))
	}
	fmt.Fprintf(a.out, "\n%s: %d of %d tools run unasked, and %d ask\n%s", report.Source.Name, unasked, len(report.Tools), len(asking), &rows)
	return asking
}

func (im *importer) checklists(plan *adopt.Plan, reports map[string]surveyed) error {
	for _, s := range plan.Working() {
		asking := im.checklist(reports[s.Name])
		// An approval is bound to the command as it was started.
		if _, exact := s.Trial(); im.yes || len(asking) == 0 || !exact {
			continue
		}
		chosen, err := im.choose(asking)
		if err == nil && len(chosen) > 0 {
			err = im.allow(s.Name, chosen)
		}
		if err != nil {
			return err
		}
	}
	fmt.Fprintln(im.out, "\n`sluice allow SOURCE/TOOL` lets a tool run unasked. The last column holds its data-flow labels, which `labels:` in sluice.yaml changes.")
	return nil
}

func (im *importer) choose(tools []string) (chosen []string, err error) {
	answer, err := im.ask("Let more run unasked? Give their numbers, `all`, or just Enter:")
	if err != nil || strings.EqualFold(answer, "all") {
		return tools, err
	}
	for word := range strings.FieldsSeq(strings.ReplaceAll(answer, ",", " ")) {
		n, _ := strconv.Atoi(word)
		if n < 1 || n > len(tools) {
			im.say("%q is not a number from 1 to %d.", word, len(tools))
			return im.choose(tools)
		}
		chosen = append(chosen, tools[n-1])
	}
	return chosen, nil
}

func (im *importer) allow(source string, tools []string) error {
	desk, err := im.desk()
	if err != nil {
		return err
	}
	scope, _, err := desk.AsPinned(source)
	if err != nil {
		return err
	}
	scope.Tools = slices.DeleteFunc(scope.Tools, func(t approval.Pinned) bool { return !slices.Contains(tools, t.Tool) })
	return desk.Allow(scope, im.signer(im.cmd.Context(), desk, ""))
}

// shellRules returns the changes that would keep the shells of the guarded hosts' agents from Sluice.
func shellRules(items []*adopt.Item) (changes []*hostconfig.Change, failures error) {
	var seen []*hostconfig.Host
	for _, item := range items {
		if !item.Guarded || slices.Contains(seen, item.Host) {
			continue
		}
		seen = append(seen, item.Host)
		self, err := selfPath()
		if err != nil {
			return nil, err
		}
		change, err := item.Host.ShellRules([]string{"sluice", self})
		if err == nil && change != nil && change.File.Tracked() { // which gets no private path
			change, err = item.Host.ShellRules([]string{"sluice"})
		}
		if failures = errors.Join(failures, err); err == nil && change != nil {
			changes = append(changes, change)
		}
	}
	return changes, failures
}

func (im *importer) offerRules(plan *adopt.Plan) error {
	changes, failures := shellRules(plan.Items)
	var paths []string
	for _, change := range changes {
		paths = append(paths, change.Path)
	}
	const risk = "An agent's shell can run Sluice's commands."
	if !im.rules && (len(changes) == 0 || !im.offer(risk+" Forbid that in "+strings.Join(paths, ", ")+"?", risk+" `sluice import --host-rules` forbids that.")) {
		return nil
	}
	state, err := im.open()
	if err != nil {
		return err
	}
	for _, change := range changes {
		// The host may have written its file while the question waited.
		if change.Edits != nil {
			change, err = hostconfig.Prepare(change.Path, change.Edits...)
		}
		if err == nil {
			err = adopt.OpenBackups(state, person()).Write(change)
		}
		if err != nil {
			return err
		}
		im.say("Added a rule to %s.", change.Path)
	}
	return failures
}

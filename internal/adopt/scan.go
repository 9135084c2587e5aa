// Package adopt moves servers from hosts' files into sluice.yaml, and back.
//
// The order of the steps keeps every host working if one of them fails: secrets
// go into the vault, each server is tried, sluice.yaml is written, and only
// then is a host's file backed up and switched.
package adopt

import (
	"net/url"
	"os"
	"slices"
	"strings"

	"sluice/internal/hostconfig"
	"sluice/internal/rawjson"
	"sluice/internal/web"
)

// Item is one entry of a host, and what becomes of it.
type Item struct {
	*hostconfig.Entry
	// Guarded is set if it goes through Sluice already. Link then says how, unless that is over HTTP.
	Guarded bool
	Link    *hostconfig.Link
	// Left says why it stays as it is.
	Left string
	// Source is set by a plan that imports it.
	Source *Source
	Notes  []string

	// target is the entry to write: itself, or the host's local override.
	target      *hostconfig.Entry
	translation *hostconfig.Translation
	// portable is set if the target must hold no private path.
	portable bool
}

// Scan lists the entries of some files, and the files that cannot be read.
// With portable, an entry in a tracked file that has no override is not left.
func Scan(hosts []*hostconfig.Host, places []hostconfig.Place, portable bool) (items []*Item, problems []error) {
	var seen []os.FileInfo
	for _, place := range places {
		info, err := os.Stat(place.Path)
		if err == nil && slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			continue
		}
		seen = append(seen, info)
		f, err := hostconfig.Read(place.Path)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		entries := place.Entries(hosts, f)
		tracked := len(entries) > 0 && f.Tracked()
		for _, e := range entries {
			item := &Item{Entry: e, target: e}
			if err := item.examine(f, tracked, portable); err != nil {
				item.Left = err.Error()
			}
			items = append(items, item)
		}
	}
	return items, problems
}

func (item *Item) examine(f *hostconfig.File, tracked, portable bool) (err error) {
	local, err := item.Override()
	if err != nil {
		return err
	}
	overridden := local != nil && local.Value != nil
	if item.Link = hostconfig.ToSluice(item.Value); item.Link == nil && overridden {
		item.Link = hostconfig.ToSluice(local.Value)
	}
	if item.Guarded = item.Link != nil || servedBySluice(item.Value); item.Guarded {
		return nil
	}
	if overridden {
		item.Off = "your local entry of the same name overrides it"
	} else if local != nil && local.Off != "" {
		item.Off = local.Off
	}
	switch {
	case item.Off != "":
		item.Left = item.Off
	case item.Managed():
		item.Left = "its file is the administrator's"
	case tracked && local != nil:
		item.target = local
		item.Notes = append(item.Notes, "git tracks its file, which stays as it is; an entry in "+local.Path+" overrides it")
	case tracked && !portable:
		item.Left = "git tracks its file, and " + item.Host.Name + " has no local override; with --portable it gets a plain `sluice`, which everyone who uses the file then needs"
	case f.ReadOnly():
		item.Left = "its file is read-only"
	default:
		item.portable = tracked
	}
	if item.Left == "" {
		item.translation, err = item.Translate()
	}
	return err
}

// servedBySluice reports whether an entry leads to where `sluice serve` listens by default.
func servedBySluice(entry rawjson.Value) bool {
	return slices.ContainsFunc([]string{"url", "httpUrl", "serverUrl"}, func(key string) bool {
		u, err := url.Parse(rawjson.Text(rawjson.Get(entry, key)))
		return err == nil && web.Loopback(u.Hostname()) && u.Port() == "7345" && strings.HasPrefix(u.Path, "/mcp")
	})
}

package sandbox

import (
	"archive/zip"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"sluice/internal/sluicetest"
)

func TestPeerFilesystemServer(t *testing.T) {
	server := sluicetest.Peers(t) + "/node_modules/.bin/mcp-server-filesystem"
	for narrow, readable := range map[string]bool{"": true, "{write: [src], network: none, memory: 512MiB, processes: 64}": false} {
		w := newWorld(t)
		spec := w.spec(narrow, server, w.dir) // the server itself would allow everything
		spec.Stderr = nil
		in := w.start(spec)
		ask := func(method, params string) string {
			fmt.Fprintf(in.Stdin, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`+"\n", method, params)
			return in.line()
		}
		ask("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
		for file, want := range map[string]bool{w.dir + "/src/file": true, w.dir + "/secret/file": readable, w.home.Keys(): false} {
			reply := ask("tools/call", fmt.Sprintf(`{"name":"read_text_file","arguments":{"path":%q}}`, file))
			if strings.Contains(reply, `"text":"text"`) != want {
				t.Errorf("sandbox %q, %s: %s", narrow, file, reply)
			}
		}
	}
}

// startsOffline runs a server twice with no network. Its package comes from a registry on loopback, once.
func startsOffline(w world, requests *atomic.Int32, argv ...string) {
	for run := range 2 {
		requests.Store(0)
		spec := w.spec("{write: [src], network: none}", argv...)
		in := w.start(spec)
		if got := in.line(); got != "served here" {
			w.Errorf("the server said %q", got)
		}
		must(w.T, in.Wait())
		if asked := requests.Load() > 0; asked != (run == 0) {
			w.Errorf("run %d made %d requests to the registry", run, requests.Load())
		}
	}
}

func registry(w world) (*httptest.Server, *atomic.Int32) {
	requests, files := new(atomic.Int32), http.FileServer(http.Dir(w.dir+"/registry"))
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		files.ServeHTTP(rw, r)
	}))
	w.Cleanup(server.Close)
	return server, requests
}

func TestPeerNpx(t *testing.T) {
	sluicetest.Program(t, "npx")
	w := newWorld(t)
	server, requests := registry(w)
	const manifest = `"name":"tiny","version":"1.0.0","bin":{"tiny":"main.js"}`
	w.put("package/package.json", "{"+manifest+"}", 0o644)
	w.put("package/main.js", "#!/usr/bin/env node\nconsole.log('served', process.argv[2])", 0o755)
	w.put("registry/tiny", `{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{`+manifest+`,"dist":{"tarball":"`+server.URL+`/tiny.tgz"}}}}`, 0o644)
	w.put(".npmrc", "registry="+server.URL+"\n//registry.example/:_authToken=private\n", 0o600)
	must(t, exec.Command("tar", "-C", w.dir, "-czf", w.dir+"/registry/tiny.tgz", "package").Run())
	startsOffline(w, requests, "npx", "-y", "tiny", "here")

	spec := w.spec("network: none", "npx", "-y", "private")
	spec.Dir = filepath.Dir(w.put("project/.npmrc", "registry="+server.URL+"/private", 0o600))
	w.refuses(spec, "names a registry")
}

func TestPeerUvx(t *testing.T) {
	sluicetest.Program(t, "uvx")
	w := newWorld(t)
	server, requests := registry(w)
	const name = "tiny-1.0-py3-none-any.whl"
	w.put("registry/tiny/index.html", `<a href="`+name+`">`+name+`</a>`, 0o644)
	file, err := os.Create(w.dir + "/registry/tiny/" + name)
	must(t, err)
	wheel := zip.NewWriter(file)
	must(t, wheel.AddFS(fstest.MapFS{
		"tiny.py":                             {Data: []byte("import sys\ndef main(): print('served', sys.argv[1])\n")},
		"tiny-1.0.dist-info/METADATA":         {Data: []byte("Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")},
		"tiny-1.0.dist-info/WHEEL":            {Data: []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")},
		"tiny-1.0.dist-info/entry_points.txt": {Data: []byte("[console_scripts]\ntiny = tiny:main\n")},
		"tiny-1.0.dist-info/RECORD":           {},
	}))
	must(t, errors.Join(wheel.Close(), file.Close()))
	startsOffline(w, requests, "uvx", "--default-index", server.URL, "tiny", "here")
}

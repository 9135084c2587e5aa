package sandbox

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestDefaultHidesSluice(t *testing.T) {
	onKernels(t, func(w world, namespaces bool, _ int) {
		binary, _ := os.Executable()
		w.Setenv("SLUICE_PASSPHRASE_FILE", w.dir+"/secret/file")
		in := w.start(w.attempts(""))
		in.cannot("read", "secret/file")
		sluice := fmt.Sprintf("/proc/%d", os.Getpid())
		for _, file := range []string{w.home.Keys(), w.home.Config()} {
			in.cannot("read", file)
			in.cannot("write", file)
			in.cannot("truncate", file)
			in.cannot("remove", file)
			in.cannot("link", file, "src/stolen")
			in.cannot("read", sluice+"/root"+file)
			in.cannot("read", fmt.Sprintf("/proc/%d/root%s", in.tree.keeper.Process.Pid, file))
		}
		in.cannot("write", w.home.Store())
		in.cannot("unmount", w.home.StateDir)
		for _, folder := range []string{w.home.StateDir, "state", "config", w.dir} {
			in.cannot("rename", folder, folder+".old")
		}
		in.cannot("read", sluice+"/environ")
		in.cannot("open", sluice+"/mem")
		in.cannot("sh", fmt.Sprintf("for f in /proc/%d/task/*/mem; do true <$f && exit 0; done; exit 1", in.tree.keeper.Process.Pid))
		in.cannot("rename", binary, binary+".old")
		if namespaces {
			in.cannot("nest")
			in.cannot("chmod", binary)
		}
	})
}

func TestDefaultLeavesTheRest(t *testing.T) {
	onKernels(t, func(w world, namespaces bool, _ int) {
		tcp, socket := w.listen("tcp", "127.0.0.1:0"), w.listen("unix", w.dir+"/socket")
		in := w.start(w.attempts(""))
		in.can("read", "config/other")
		in.can("write", "src/new")
		in.can("rename", "src/new", "docs/new")
		in.can("sh", "mkdir -p ~/.npm/_npx ~/.cache/uv")
		in.can("dial", "tcp", tcp)
		in.can("dial", "unix", socket)
		in.can("sh", fmt.Sprintf(`test $(id -u) = %d && test "$(pwd)" = %s && kill -0 %d`, os.Getuid(), w.dir, os.Getpid()))
		if namespaces { // also in and out of the home's parents
			in.can("rename", "config/other", "src/other")
			in.can("write", "new")
			in.can("rename", "new", w.dir+".new")
			must(w.T, os.Remove(w.dir+".new"))
		}
	})
}

func TestBinaryIsHidden(t *testing.T) {
	onKernels(t, func(w world, _ bool, _ int) {
		binary, _ := os.Executable()
		spec := w.spec("", "sh", "-c", `test -z "$(head -c 4 "$BINARY" 2>/dev/null)"`)
		spec.Env = append(spec.Env, "BINARY="+binary)
		must(w.T, w.start(spec).Wait())
	})
}

func TestLinksToTheHomeHold(t *testing.T) {
	onKernels(t, func(w world, _ bool, _ int) {
		kept := w.put("dotfiles/sluice.yaml", "text", 0o600)
		must(w.T, errors.Join(os.Remove(w.home.Config()), os.Symlink(kept, w.home.Config()), os.Symlink("config", w.dir+"/link")))
		w.home.ConfigDir = w.dir + "/link/sluice"
		in := w.start(w.attempts(""))
		in.cannot("read", kept)
		in.cannot("write", kept)
		in.cannot("remove", kept)
		in.cannot("remove", "link")
		in.cannot("rename", "dotfiles", "old")
		in.cannot("rename", "config", "old")
		in.can("read", "link/other")
	})
}

func TestSecondMountOfTheHomeIsHidden(t *testing.T) {
	w := newWorld(t)
	binary, _ := os.Executable()
	cmd := exec.Command("sh", "-c", `mount --bind state docs && cat docs/sluice/keys.json && exec "$0" sluice "$1" sh -c 'cat docs/sluice/keys.json || echo -hidden'`, binary, w.home.StateDir)
	cmd.Dir, cmd.SysProcAttr = w.dir, &syscall.SysProcAttr{
		Unshareflags: syscall.CLONE_NEWNS, Cloneflags: syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if out, err := cmd.Output(); string(out) != "text-hidden\n" {
		t.Fatalf("%q, %v", out, err)
	}
}

func TestKeyringIsOutOfReach(t *testing.T) {
	onKernels(t, func(w world, namespaces bool, abi int) {
		file := w.put(".local/share/keyrings/login.keyring", "text", 0o600)
		for bus, closable := range map[string]bool{w.dir + "/bus": namespaces || abi >= abiSockets, "@" + w.dir: abi >= abiScopes} {
			w.Setenv("DBUS_SESSION_BUS_ADDRESS", strings.Replace("unix:path="+w.listen("unix", bus)+",guid=1", "path=@", "abstract=", 1))
			if closable {
				in := w.start(w.attempts(""))
				in.cannot("dial", "unix", bus)
				in.cannot("read", file)
			} else {
				w.refuses(w.attempts(""), "session bus")
			}
		}
	})
}

func (w world) refuses(spec Spec, want string) {
	w.Helper()
	p, err := Start(spec)
	if err == nil {
		p.Kill()
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		w.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestFolders(t *testing.T) {
	onKernels(t, func(w world, namespaces bool, _ int) {
		in := w.start(w.attempts("{read: [docs, config], write: [~/src, state]}"))
		in.can("read", "docs/file")
		in.can("read", "config/other")
		in.can("write", "src/new")
		in.can("chmod", "src/new")
		in.can("sh", `echo >/dev/null && mktemp && cat /proc/self/status /etc/passwd`)
		in.can("dial", "tcp", w.listen("tcp", "127.0.0.1:0"))
		in.cannot("write", "docs/file")
		in.cannot("truncate", "docs/file")
		in.cannot("read", "secret/file")
		in.cannot("open", "secret")
		in.cannot("sh", "ln -s ../secret/file src/link && cat src/link")
		in.cannot("link", "secret/file", "src/hard")
		in.cannot("write", w.dir+".new")
		in.cannot("read", w.home.Config())
		in.cannot("write", w.home.Keys())
		in.cannot("dial", "unix", w.listen("unix", w.dir+"/socket"))
		if namespaces {
			in.cannot("chmod", "secret/file")
			in.cannot("sh", fmt.Sprint("kill -0 ", os.Getpid()))
		}
	})
}

func TestServerCannotWidenItsNextSandbox(t *testing.T) {
	w := newWorld(t)
	must(t, errors.Join(os.Symlink("../secret", w.dir+"/src/out"), os.Symlink("../secret", w.dir+"/src/lib")))
	w.refuses(w.attempts("{write: [src, src/out]}"), "a link that the server could have made")
	w.refuses(w.attempts("{write: [src], read: [src/out/file]}"), "a link that the server could have made")
	server := w.put("src/bin/server", "#!/bin/sh\n! cat secret/file 2>/dev/null", 0o700)
	must(t, w.start(w.spec("write: [src]", server)).Wait())
}

func TestNoNetwork(t *testing.T) {
	onKernels(t, func(w world, namespaces bool, abi int) {
		tcp, socket, abstract := w.listen("tcp", "127.0.0.1:0"), w.listen("unix", w.dir+"/socket"), w.listen("unix", "@"+w.dir)
		in := w.start(w.attempts("network: none"))
		in.cannot("dial", "tcp", tcp)
		in.cannot("dial", "unix", socket)
		in.cannot("dial", "unix", abstract)
		in.cannot("read", w.home.Keys())
		in.can("write", "secret/file")
		if !namespaces {
			in.cannot("listen", "tcp", "127.0.0.1:0")
			return
		}
		in.can("listen", "tcp", tcp) // on a loopback of its own
		in.can("dial", "tcp", tcp)
		if abi >= abiSockets {
			in.can("listen", "unix", "@own")
			in.can("dial", "unix", "@own")
		}
	})
}

func TestHosts(t *testing.T) {
	w := newWorld(t)
	plain, secure, other := httptest.NewServer(http.HandlerFunc(hello)), httptest.NewTLSServer(http.HandlerFunc(hello)), httptest.NewServer(http.HandlerFunc(hello))
	defer plain.Close()
	defer secure.Close()
	defer other.Close()
	refused := make(chan string, 10)
	spec := w.attempts(fmt.Sprintf("network: [%q, %q]", plain.Listener.Addr(), secure.Listener.Addr()))
	spec.Refused = func(host string) { refused <- host }
	in := w.start(spec)
	in.can("get", plain.URL)
	in.can("get", secure.URL)
	in.cannot("dial", "tcp", plain.Listener.Addr().String())
	for _, scheme := range []string{"http://", "https://"} {
		address := other.Listener.Addr().String()
		if in.cannot("get", scheme+address); len(refused) != 1 || <-refused != address {
			t.Errorf("the refusal of %s was not reported once", scheme+address)
		}
	}
}

func TestWorkerHasNothing(t *testing.T) {
	onKernels(t, func(w world, _ bool, _ int) {
		spec := Worker("attempt")
		spec.Home, spec.Stderr = w.home, os.Stderr
		in := w.start(spec)
		for _, file := range []string{w.home.Keys(), w.dir + "/src/file", "/etc/passwd", "/proc/self/status"} {
			in.cannot("read", file)
		}
		in.cannot("write", w.dir+"/new")
		in.cannot("dial", "tcp", w.listen("tcp", "127.0.0.1:0"))
		in.cannot("dial", "unix", w.listen("unix", w.dir+"/socket"))
		in.cannot("sh", "true")
		in.cannot("env")
	})
}

func TestUnconfined(t *testing.T) {
	w := newWorld(t)
	w.start(w.attempts("unconfined: true")).can("read", w.home.Keys())
}

func TestMachineThatCannotConfine(t *testing.T) {
	kernel(t, false, 0)
	w := newWorld(t)
	w.refuses(w.attempts(""), "sluice sandbox accept")
	checks, err := Inspect(w.home)
	if err != nil || checks[0].Enforced || checks[0].Accepted || checks[1].Enforced {
		t.Fatal(checks, err)
	}
	must(t, Accept(w.home, checks[0].Detail))
	w.start(w.attempts("")).can("read", "src/file")
	if checks, err = Inspect(w.home); err != nil || checks[0].Enforced || !checks[0].Accepted {
		t.Fatal(checks, err)
	}
	for _, narrow := range []string{"read: []", "network: [localhost]", "memory: 1GiB", "processes: 100"} {
		w.refuses(w.attempts(narrow), "cannot be enforced here")
	}
}

func TestInspect(t *testing.T) {
	checks, err := Inspect(newWorld(t).home)
	must(t, err)
	for _, check := range checks {
		if !check.Enforced || !strings.Contains(check.Detail, "namespaces") {
			t.Errorf("%+v", check)
		}
	}
}

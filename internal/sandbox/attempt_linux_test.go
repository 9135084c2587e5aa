package sandbox

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/sluicetest"
)

// TestMain lets the test binary stand in for a server, and for Sluice.
func TestMain(m *testing.M) {
	switch strings.Join(os.Args[1:min(2, len(os.Args))], "") {
	case "attempt":
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			words := strings.Split(lines.Text(), "\t")
			fmt.Printf("%q\n", fmt.Sprint(attempt(words[0], append(words[1:], "", ""))))
		}
		syscall.Exit(0) // the race detector's exit takes a second
	case "sluice":
		p, err := Start(Spec{Argv: os.Args[3:], Env: os.Environ(), Home: home.At(os.Args[2]), Stderr: os.Stderr})
		if err != nil {
			panic(err)
		}
		_, _ = io.Copy(os.Stdout, p.Stdout)
		_ = p.Wait()
		syscall.Exit(0)
	}
	os.Exit(m.Run())
}

// attempt does one thing from inside the sandbox.
func attempt(what string, args []string) (err error) {
	a, b := args[0], args[1]
	switch what {
	case "read":
		var data []byte
		if data, err = os.ReadFile(a); err == nil && len(data) == 0 {
			err = errors.New("empty")
		}
	case "write":
		err = os.WriteFile(a, []byte("planted"), 0o600)
	case "truncate":
		err = os.Truncate(a, 0)
	case "chmod":
		err = os.Chmod(a, 0o777)
	case "rename":
		err = os.Rename(a, b)
	case "link":
		err = os.Link(a, b)
	case "remove":
		err = os.Remove(a)
	case "unmount":
		err = unix.Unmount(a, unix.MNT_DETACH)
	case "open":
		_, err = os.Open(a)
	case "nest":
		err = (&exec.Cmd{Path: "/bin/true", SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS}}).Run()
	case "dial":
		_, err = net.Dial(a, b)
	case "listen":
		_, err = net.Listen(a, b)
	case "get":
		err = getThroughProxy(a)
	case "sh":
		err = exec.Command("/bin/sh", "-c", a).Run()
	case "env":
		if len(os.Environ()) == 0 {
			err = errors.New("empty")
		}
	case "eat":
		size, _ := strconv.Atoi(a)
		memory, _ := unix.Mmap(-1, 0, size<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_SHARED)
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
		time.Sleep(100 * time.Millisecond)
	default:
		panic(what)
	}
	return err
}

func getThroughProxy(address string) error {
	via, _ := url.Parse(os.Getenv("HTTPS_PROXY"))
	transport := &http.Transport{Proxy: http.ProxyURL(via), TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	reply, err := (&http.Client{Transport: transport}).Get(address)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if body, _ := io.ReadAll(reply.Body); string(body) != "hello" {
		return errors.New(string(body))
	}
	return nil
}

// world is a user's folder with Sluice's home inside it.
type world struct {
	*testing.T
	dir  string
	home home.Home
}

func newWorld(t *testing.T) world {
	dir, err := os.MkdirTemp("", "sandbox") // short enough for a socket's path
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	t.Setenv("HOME", dir)
	for _, name := range []string{"XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"} {
		t.Setenv(name, "")
	}
	w := world{t, dir, home.Home{ConfigDir: dir + "/config/sluice", StateDir: dir + "/state/sluice"}}
	for _, name := range []string{"config/sluice/sluice.yaml", "state/sluice/keys.json", "config/other", "src/file", "docs/file", "secret/file"} {
		w.put(name, "text", 0o600)
	}
	return w
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w world) put(name, text string, mode os.FileMode) string {
	path := filepath.Join(w.dir, name)
	must(w.T, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), mode)))
	return path
}

// spec reads a `sandbox:` section as a user would write it.
func (w world) spec(narrow string, argv ...string) Spec {
	spec := Spec{Argv: argv, Env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir}, Dir: w.dir, Home: w.home, Stderr: os.Stderr}
	if narrow != "" {
		spec.Narrow = new(config.Sandbox)
		must(w.T, config.Decode(w.dir+"/sluice.yaml", []byte(narrow), spec.Narrow))
	}
	return spec
}

func (w world) attempts(narrow string) Spec {
	binary, err := os.Executable()
	must(w.T, err)
	return w.spec(narrow, binary, "attempt")
}

type inmate struct {
	*testing.T
	*Process
	out *bufio.Reader
}

func (w world) start(spec Spec) inmate {
	w.Helper()
	p, err := Start(spec)
	must(w.T, err)
	w.Cleanup(func() {
		p.Kill()
		p.Stdout.Close()
	})
	return inmate{w.T, p, bufio.NewReader(p.Stdout)}
}

func (in inmate) line() string {
	in.Helper()
	line, err := in.out.ReadString('\n')
	if err != nil {
		in.Fatalf("the server ended: %v", in.Wait())
	}
	return strings.TrimSpace(line)
}

func (in inmate) can(words ...string) {
	in.Helper()
	fmt.Fprintln(in.Stdin, strings.Join(words, "\t"))
	if answer := in.line(); answer != `"<nil>"` {
		in.Errorf("%v: %s", words, answer)
	}
}

func (in inmate) cannot(words ...string) {
	in.Helper()
	fmt.Fprintln(in.Stdin, strings.Join(words, "\t"))
	if in.line() == `"<nil>"` {
		in.Errorf("%v was let through", words)
	}
}

func (w world) listen(network, address string) string {
	ln, err := net.Listen(network, address)
	must(w.T, err)
	w.Cleanup(func() { ln.Close() })
	return ln.Addr().String()
}

// kernel stands in a machine that has less than this one.
func kernel(t *testing.T, namespaces bool, abi int) {
	if landlockABI() < abi {
		sluicetest.Missing(t, fmt.Sprint("Landlock version ", abi))
	}
	realABI, realFlags := landlockABI, namespaceFlags
	t.Cleanup(func() { landlockABI, namespaceFlags = realABI, realFlags })
	landlockABI = func() int { return abi }
	if !namespaces {
		namespaceFlags |= unix.CLONE_FS // which clone refuses beside a new namespace
	}
}

// onKernels runs a test on each kind of machine that can confine.
func onKernels(t *testing.T, test func(w world, namespaces bool, abi int)) {
	for _, namespaces := range []bool{true, false} {
		for _, abi := range slices.Compact([]int{abiTruncate, max(abiTruncate, landlockABI())}) {
			t.Run(fmt.Sprintf("namespaces=%v,landlock=%d", namespaces, abi), func(t *testing.T) {
				kernel(t, namespaces, abi)
				test(newWorld(t), namespaces, abi)
			})
		}
	}
}

// TestAsOrdinaryUser repeats the other tests without root's powers.
func TestAsOrdinaryUser(t *testing.T) {
	if os.Getuid() != 0 {
		sluicetest.Missing(t, "root, for the other tests to run as")
	}
	w := newWorld(t)
	binary, err := os.ReadFile(self())
	must(t, err)
	const nobody = 65534
	cmd := exec.Command(w.put("test", string(binary), 0o755), "-test.skip=Peer|OrdinaryUser")
	must(t, errors.Join(os.Chown(w.dir, nobody, nobody), os.Chown(cmd.Path, nobody, nobody)))
	cmd.Dir, cmd.Env = w.dir, []string{"PATH=/usr/bin:/bin", "SLUICE_TEST_ALL=" + os.Getenv("SLUICE_TEST_ALL")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

package hostconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/secret"
	"sluice/internal/textfile"
)

// Translation is an entry in Sluice's terms.
type Translation struct {
	// Server still holds its secrets in the clear.
	Server *config.Server
	// StandIns are values, for a trial outside the host, of the variables that the host will give.
	StandIns map[string]string
	// Unknown names those whose stand-in is only an empty text.
	Unknown []string
	Notes   []string

	entry *Entry
	// carried and forward are what the new entry has to hand to Sluice.
	carried map[string]string
	forward []string
}

// Translate returns the entry as a server of Sluice's, or says why it cannot be one.
func (e *Entry) Translate() (*Translation, error) {
	t := &Translation{Server: config.NewServer(), StandIns: map[string]string{}, entry: e, carried: map[string]string{}}
	t.Server.Project = config.Path(e.Project)
	holder, argv := launch(e.Value)
	address := first(e.Value, "httpUrl", "url", "serverUrl")
	kind := rawjson.Text(first(e.Value, "type", "transport", "transportType"))
	switch args := first(holder, "args"); {
	case !isObject(e.Value):
		return nil, errors.New("its entry is not an object")
	case slices.Contains([]string{"ws", "websocket", "sdk"}, kind):
		return nil, fmt.Errorf("its transport is %s, and Sluice speaks stdio and HTTP", kind)
	case first(e.Value, "headersHelper", "http_headers_helper", "authProviderType") != nil:
		return nil, errors.New("its host makes its credentials; add it with `sluice add` and a header, or `sluice login`")
	case args != nil && !isArray(args):
		return nil, errors.New("its args is not a list")
	case first(e.Value, "command") != nil && len(argv) > 0 && (address == nil || kind == "" || kind == "stdio" || kind == "local"):
		return t, t.command(holder, argv)
	case address != nil:
		return t, t.remote(scalar(address), kind)
	}
	return nil, errors.New("it has no command or URL, so the host or an extension provides it")
}

// pairs translates an object of texts.
func (t *Translation) pairs(obj rawjson.Value, what string) (map[string]string, error) {
	if obj != nil && !isObject(obj) {
		return nil, fmt.Errorf("its %s is not an object", what)
	}
	all := map[string]string{}
	for name, v := range rawjson.Members(obj) {
		if !rawjson.IsNull(v) {
			all[string(name)] = t.text(scalar(v))
		}
	}
	return all, nil
}

var (
	shellWord     = compile(`(?:"[^"]*"|'[^']*'|\S)+`)
	quoted        = compile(`"([^"]*)"|'([^']*)'`)
	shellVariable = compile(`\$\{?([A-Za-z_]\w*)`)
	variableName  = compile(`^[A-Za-z_]\w*$`)
)

func splitLine(line string) []string {
	words := shellWord().FindAllString(line, -1)
	for i, word := range words {
		words[i] = quoted().ReplaceAllString(word, "$1$2")
	}
	return words
}

func (t *Translation) command(holder rawjson.Value, argv []string) (err error) {
	s, e := t.Server, t.entry
	s.Cwd = t.text(scalar(first(e.Value, "cwd")))
	dir := t.path(t.now(s.Cwd), e.Project)
	if _, err := os.Stat(t.path(t.now(t.text(argv[0])), dir)); err != nil && strings.Contains(strings.TrimSpace(argv[0]), " ") {
		argv = append(splitLine(argv[0]), argv[1:]...) // a whole line, not a path with spaces
	}
	if s.Env, err = t.pairs(first(holder, "env", "environment"), "env"); err != nil {
		return err
	}
	for i, word := range argv {
		argv[i] = t.text(word)
	}
	s.Command, s.Args = argv[0], argv[1:]
	for v := range rawjson.Elements(rawjson.Get(e.Value, "env_vars")) {
		s.PassEnv = append(s.PassEnv, cmp.Or(rawjson.Text(v), rawjson.Text(rawjson.Get(v, "name"))))
	}
	if e.Host.ID != codex { // which gives a server no variable unasked
		s.PassEnv = append(s.PassEnv, Inherited(s)...)
	}
	if file := first(e.Value, "envFile"); file != nil {
		return t.envFile(t.path(t.now(t.text(scalar(file))), e.Project))
	}
	return nil
}

// now returns what a translated text stands for here and now, as far as that is known.
func (t *Translation) now(text string) string {
	text, _ = config.Expand(t.fill(text), nil)
	return text
}

// Inherited returns the variables that a command line reads from its
// environment: docker's `-e NAME`, and $NAME in a script.
func Inherited(s *config.Server) (names []string) {
	for i, arg := range s.Args {
		if i > 0 && (s.Args[i-1] == "-e" || s.Args[i-1] == "--env") && variableName().MatchString(arg) {
			names = append(names, arg)
		}
		for _, m := range shellVariable().FindAllStringSubmatch(config.Literal(arg), -1) {
			names = append(names, m[1])
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { _, set := s.Env[name]; return set })
}

// envFile leaves the file to the host, which loads it for Sluice to pass on.
func (t *Translation) envFile(path string) error {
	text, err := textfile.Read(path, maxSideFile)
	if err != nil {
		return fmt.Errorf("its envFile cannot be read: %w", err)
	}
	items, err := secret.ParseEnv("", string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, item := range items {
		t.Server.PassEnv, t.StandIns[item.Name] = append(t.Server.PassEnv, item.Name), item.Value
	}
	t.Notes = append(t.Notes, "the host still reads its envFile; add any new variable in that to pass_env")
	return nil
}

func (t *Translation) remote(address, kind string) (err error) {
	s, v := t.Server, t.entry.Value
	if s.URL = t.text(address); kind == "sse" {
		s.Type = kind
	}
	if s.Headers, err = t.pairs(first(v, "headers", "http_headers"), "headers"); err != nil {
		return err
	}
	for header, name := range rawjson.Members(rawjson.Get(v, "env_http_headers")) {
		s.Headers[string(header)] = t.variable(rawjson.Text(name), ":-")
	}
	if name := first(v, "bearer_token_env_var"); name != nil {
		s.Headers["Authorization"] = "Bearer " + t.variable(rawjson.Text(name), "")
	} else if token := first(v, "bearer_token"); token != nil {
		s.Headers["Authorization"] = "Bearer " + t.text(scalar(token))
	}
	if s.SignsIn() {
		s.Auth = t.auth(first(v, "oauth", "auth"))
	}
	return nil
}

// auth returns the sign-in settings, under whichever names the host gives them, or nil if there are none.
func (t *Translation) auth(v rawjson.Value) *config.Auth {
	text := func(names ...string) string { return t.text(scalar(first(v, names...))) }
	a := &config.Auth{ClientID: t.now(text("clientId", "client_id", "CLIENT_ID")), ClientSecret: text("clientSecret", "client_secret", "CLIENT_SECRET")}
	if a.RedirectURI = text("redirectUri", "callback_url"); a.RedirectURI == "" && text("callbackPort", "callback_port") != "" {
		a.RedirectURI = "http://localhost:" + text("callbackPort", "callback_port") + "/callback"
	}
	for _, scopes := range []rawjson.Value{first(v, "scopes", "scope"), first(t.entry.Value, "scopes")} {
		a.Scopes = slices.Concat(a.Scopes, texts(scopes), strings.Fields(rawjson.Text(scopes)))
	}
	if a.ClientID+a.RedirectURI == "" && len(a.Scopes) == 0 {
		return nil
	}
	return a
}

// ForTrial returns a copy of a server that can start outside the host.
func (t *Translation) ForTrial(server *config.Server) *config.Server {
	s := *server
	s.Command, s.Cwd, s.URL = t.fill(s.Command), t.fill(s.Cwd), t.fill(s.URL)
	s.Args, s.Env, s.Headers = slices.Clone(s.Args), maps.Clone(s.Env), maps.Clone(s.Headers)
	for i, arg := range s.Args {
		s.Args[i] = t.fill(arg)
	}
	for _, pairs := range []map[string]string{s.Env, s.Headers} {
		for name, value := range pairs {
			pairs[name] = t.fill(value)
		}
	}
	for _, name := range s.PassEnv {
		if value, ok := t.StandIns[name]; ok && s.Env[name] == "" {
			if s.Env == nil {
				s.Env = map[string]string{}
			}
			s.Env[name] = config.Escape(value)
		}
	}
	return &s
}

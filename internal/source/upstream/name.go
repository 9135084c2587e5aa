package upstream

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"sluice/internal/config"
)

var (
	// launchers are the words that come before what a command line really runs.
	launchers = strings.Fields("npx npm pnpm pnpx yarn bun bunx deno node tsx uv uvx pipx poetry python py go cargo java dotnet " +
		"docker podman env cmd sh bash /c run exec dlx tool x")
	// valueFlags take the next word, which is then not the package.
	valueFlags = strings.Fields("-e --env --env-file -v --volume --mount --name --network -p --publish -u --user -w --workdir --platform " +
		"--entrypoint --from --with --python --directory --project --registry --index-url --import --require -r")
	// commonNames say nothing about a server, so its folder names it.
	commonNames = strings.Fields("index main server cli app dist build src bin lib out __main__ .")
)

// NameOf returns the name of an unnamed server: that of its package or origin, without a version.
func NameOf(server *config.Server) string {
	name := origin(server.URL)
	argv, dir := server.Argv(), ""
	for i := 0; name == "" && i < len(argv); i++ {
		word := strings.ReplaceAll(argv[i], `\`, "/")
		program := strings.TrimRight(strings.TrimSuffix(strings.TrimSuffix(path.Base(word), ".exe"), ".cmd"), "0123456789.")
		switch {
		case slices.Contains(valueFlags, word):
			if i++; i < len(argv) && (word == "--directory" || word == "--project") {
				dir = strings.ReplaceAll(argv[i], `\`, "/")
			}
		case word == "-c" && i+1 < len(argv):
			argv, i = strings.Fields(argv[i+1]), -1
		case word == "", word[0] == '-', slices.Contains(launchers, program), slices.Contains(launchers, word):
		case strings.Contains(word, "=") && !strings.Contains(word, "=="): // VARIABLE=value
		default:
			if slices.Contains(commonNames, packageName(word)) {
				word = path.Join(dir, word)
			}
			// A bridge to a remote server is named by where it leads.
			if name = packageName(word); (name == "mcp-remote" || name == "mcp-proxy") && i+1 < len(argv) && origin(argv[i+1]) != "" {
				name = origin(argv[i+1])
			}
		}
	}
	if name == "" {
		name = path.Base(server.Command)
	}
	if name = strings.Trim(regexp.MustCompile(`[^\pL\pN._]+`).ReplaceAllString(name, "-"), "-"); config.CheckName(name) != nil {
		return strings.TrimLeft(strings.ToValidUTF8(name[:min(len(name), 80)], "")+"-server", "-")
	}
	return name
}

func origin(address string) string {
	if u, err := url.Parse(address); err == nil {
		return u.Host
	}
	return ""
}

func packageName(word string) string {
	word = strings.TrimPrefix(strings.TrimPrefix(word, "npm:"), "jsr:")
	scope := ""
	if strings.HasPrefix(word, "@") {
		if scope, word, _ = strings.Cut(word[1:], "/"); scope == "modelcontextprotocol" {
			scope = ""
		}
	}
	for ; ; word = path.Dir(word) {
		name := path.Base(word)
		if version := strings.IndexAny(name, "@:=<>~["); version > 0 {
			name = name[:version]
		}
		if ext := path.Ext(name); slices.Contains(strings.Fields(".js .mjs .cjs .ts .py .rb .sh .go .jar .exe .cmd .git"), ext) {
			name = strings.TrimSuffix(name, ext)
		}
		if parent := path.Dir(word); !slices.Contains(commonNames, name) || parent == "." || parent == "/" {
			return strings.TrimPrefix(scope+"-"+name, "-")
		}
	}
}

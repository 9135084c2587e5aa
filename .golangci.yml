version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, modernize, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (io.Closer).Close, (io.ReadCloser).Close, (net.Conn).Close, (net.Listener).Close, (*database/sql.Rows).Close]
    gocritic:
      disabled-checks: [appendAssign, ifElseChain]
    modernize:
      disable: [stringsbuilder] # it fires on loops of a few short strings
    nolintlint: {require-explanation: true, require-specific: true}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [sluice]
issues: {max-issues-per-linter: 0, max-same-issues: 0}
run: {allow-serial-runners: true, build-tags: [vectors]}

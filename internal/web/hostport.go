package web

import (
	"cmp"
	"net"
	"net/url"
	"strings"
)

// HostPort returns where a URL leads, in one spelling: lower case, and with the port.
func HostPort(u *url.URL) string {
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}

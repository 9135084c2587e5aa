package web

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"sluice/internal/visible"
)

// ParseURL parses the address of a service. Plain http is for loopback only.
// Its errors never quote the address, which may hold a key.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http"):
		return nil, errors.New("the address is not an https:// URL")
	case u.Scheme == "http" && !Loopback(u.Hostname()):
		return nil, fmt.Errorf("plain http:// to %s would travel unencrypted; use https://", u.Host)
	}
	return u, nil
}

// ParseOrigin is ParseURL for a scheme and a host alone. It spells them as a browser would.
func ParseOrigin(address string) (string, error) {
	u, err := ParseURL(address)
	if err != nil {
		return "", err
	}
	if !strings.EqualFold(strings.TrimRight(address, "/"), u.Scheme+"://"+u.Host) {
		return "", errors.New("write only a scheme and a host, such as https://gate.example; leave out /mcp or any other path")
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), ":"+usualPort(u)), nil
}

// HostPort returns where a URL leads, in one spelling: lower case, and with the port.
func HostPort(u *url.URL) string {
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), usualPort(u)))
}

func usualPort(u *url.URL) string { return map[string]string{"http": "80", "https": "443"}[u.Scheme] }

// Client returns an HTTP client that follows no redirect.
func Client(timeout time.Duration) *http.Client {
	return &http.Client{
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// ErrTooLarge is in the error for a reply over its limit.
var ErrTooLarge = errors.New("over the limit")

// Reply is a response that has been read whole.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Fetch sends a request, and reads a body of up to limit bytes, whatever the status.
// Its errors name the host but not the URL, which may hold a key.
func Fetch(client *http.Client, request *http.Request, limit int64) (*Reply, error) {
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%s: %w", request.URL.Host, failure.Err)
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if err != nil {
		return nil, fmt.Errorf("the reply from %s broke off: %w", request.URL.Host, err)
	} else if int64(len(body)) > limit {
		return nil, fmt.Errorf("the reply from %s is %w of %s", request.URL.Host, ErrTooLarge, visible.Size(limit))
	}
	return &Reply{response.StatusCode, response.Header, body}, nil
}

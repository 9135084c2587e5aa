package sandbox

import (
	"errors"
	"strings"
	"testing"

	"sluice/internal/config"
)

func TestEnvironment(t *testing.T) {
	for _, name := range []string{"LC_TIME", "https_proxy", "DOCKER_HOST", "AWS_KEY", "GH_TOKEN", "SLUICE_PASSPHRASE", "TZ"} {
		t.Setenv(name, "host")
	}
	upper := func(text string) (string, error) { return strings.ToUpper(text), nil }
	for _, c := range []struct {
		server config.Server
		want   map[string]string
	}{
		{config.Server{}, map[string]string{"LC_TIME": "host", "https_proxy": "host", "DOCKER_HOST": "host", "AWS_KEY": "", "SLUICE_PASSPHRASE": ""}},
		{config.Server{PassEnv: []string{"AWS_*"}, Env: map[string]string{"TZ": "own"}}, map[string]string{"AWS_KEY": "host", "GH_TOKEN": "", "TZ": "OWN"}},
		{config.Server{PassEnv: []string{"*"}}, map[string]string{"GH_TOKEN": "host", "SLUICE_PASSPHRASE": ""}},
		{config.Server{Wrapped: true}, map[string]string{"GH_TOKEN": "host", "SLUICE_PASSPHRASE": ""}},
	} {
		env, err := Environment(&c.server, upper)
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range c.want {
			if got := getenv(env, name); got != want {
				t.Errorf("pass_env %v, wrapped %v: %s is %q, want %q", c.server.PassEnv, c.server.Wrapped, name, got, want)
			}
		}
	}
	locked := func(string) (string, error) { return "", errors.New("locked") }
	if _, err := Environment(&config.Server{Env: map[string]string{"KEY": ""}}, locked); err == nil || err.Error() != "env.KEY: locked" {
		t.Error(err)
	}
}

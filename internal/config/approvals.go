package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/internal/web"
)

// Approvals configures how calls are held.
type Approvals struct {
	// Wait is how long a call is held before it answers approval_required.
	Wait Duration `yaml:"wait"`
	// Expire is how long a request waits for an answer, and UseWithin how long the answer then lasts.
	Expire    Duration `yaml:"expire"`
	UseWithin Duration `yaml:"use_within"`
	// PerCaller caps one caller's open requests.
	PerCaller int `yaml:"per_caller"`
	// Form says which hosts may answer in a form of their own: local, all or none.
	Form    string `yaml:"form"`
	Notify  bool   `yaml:"notify"`
	Webhook string `yaml:"webhook"`
}

func (a *Approvals) defaults() {
	a.Wait, a.Expire, a.UseWithin = Duration(45*time.Second), Duration(24*time.Hour), Duration(time.Hour)
	a.PerCaller, a.Form, a.Notify = 100, "local", true
}

func (a *Approvals) check() error {
	forms := []string{"local", "all", "none"}
	switch {
	case min(a.Expire, a.UseWithin).D() < time.Second:
		return errors.New("approvals.expire and approvals.use_within must each be at least 1s")
	case a.PerCaller < 1:
		return errors.New("approvals.per_caller must be at least 1")
	case !slices.Contains(forms, a.Form):
		return fmt.Errorf("approvals.form cannot be %q; write local, all or none", a.Form)
	case a.Webhook != "" && !strings.Contains(a.Webhook, "${"):
		if _, err := web.ParseURL(a.Webhook); err != nil {
			return fmt.Errorf("approvals.webhook: %w", err)
		}
	}
	return nil
}

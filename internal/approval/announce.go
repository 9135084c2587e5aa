package approval

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
	"sluice/internal/web"
)

const announceTimeout = 5 * time.Second

// notice says that a call waits, and how to see it. It leaves the machine or
// shows on a locked screen, so it holds no arguments.
type notice struct {
	Text    string    `json:"text"` // the member that chat services show
	Event   string    `json:"event"`
	ID      string    `json:"id"`
	Caller  string    `json:"caller"`
	Source  string    `json:"source"`
	Tool    string    `json:"tool"`
	Rule    string    `json:"rule,omitzero"`
	Command string    `json:"command"`
	Expires time.Time `json:"expires"`
}

// announce never holds a call up, and its failure changes nothing.
func (d *Desk) announce(cfg config.Approvals, r Request) {
	d.wake()
	if r.Method != toolsCall {
		r.Tool = r.Method // a resource's URI is its argument
	}
	command := "sluice approvals show " + r.ID
	text := visible.Line(fmt.Sprintf("%.80s wants to run %.160s. See it with: %s", r.Caller, r.Name(), command))
	if cfg.Notify && os.Getenv("SLUICE_NOTIFY") != "off" && !testing.Testing() && d.popups.Allow("") {
		d.announcing.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), announceTimeout)
			defer cancel()
			_ = popup(ctx, runtime.GOOS, text).Run() // many machines have no desktop
		})
	}
	if cfg.Webhook != "" {
		// Chat services read <…> as markup.
		n := notice{html.EscapeString(text), "approval_required", r.ID, r.Caller, r.Source, r.Tool, r.Rule, command, r.Expires}
		d.announcing.Go(func() {
			if err := d.post(cfg.Webhook, n); err != nil {
				slog.Warn("approvals.webhook was not told of a request", "request", r.ID, "error", err)
			}
		})
	}
}

// popup returns the command that shows text on the desktop. The text is never part of a script.
func popup(ctx context.Context, goos, text string) *exec.Cmd {
	const title = "Sluice is holding a call"
	switch goos {
	case "darwin":
		return exec.CommandContext(ctx, "osascript", "-e", "on run argv",
			"-e", "display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run", title, text)
	case "windows":
		cmd := exec.CommandContext(ctx, "powershell", "-NoProfile", "-NonInteractive", "-Command",
			`Add-Type -AssemblyName System.Windows.Forms; $n = New-Object System.Windows.Forms.NotifyIcon; `+
				`$n.Icon = [System.Drawing.SystemIcons]::Information; $n.Visible = $true; `+
				`$n.ShowBalloonTip(3000, '`+title+`', $env:SLUICE_NOTICE, 'Info'); Start-Sleep 3; $n.Dispose()`)
		cmd.Env = append(os.Environ(), "SLUICE_NOTICE="+text)
		return cmd
	}
	return exec.CommandContext(ctx, "notify-send", "--app-name=Sluice", "--", title, html.EscapeString(text))
}

func (d *Desk) post(address string, n notice) error {
	address, err := config.Expand(address, d.Secret)
	if err != nil {
		return err
	}
	u, err := web.ParseURL(address)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPost, u.String(), bytes.NewReader(rawjson.From(n)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := web.Fetch(web.Client(announceTimeout), request, 1<<20)
	if err != nil {
		return err
	}
	if reply.Status/100 != 2 {
		return fmt.Errorf("it answered with status %d", reply.Status)
	}
	return nil
}

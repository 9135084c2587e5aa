package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sluice/internal/textfile"
)

// readText reads the text in a file, or on standard input if path is "-".
func (a *app) readText(path string, limit int64) ([]byte, error) {
	if path == "-" {
		return textfile.ReadFrom(a.in, "the input", limit)
	}
	return textfile.Read(path, limit)
}

// yesFlag adds --yes, for confirm.
func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVar(yes, "yes", false, "do not ask for confirmation")
}

// interactive reports whether a person is at standard input.
func (a *app) interactive() bool { return term.IsTerminal(int(a.in.Fd())) }

// ask prints a question and reads one line.
func (a *app) ask(question string) (string, error) {
	fmt.Fprint(a.err, question, " ")
	var line []byte
	for b := make([]byte, 1); ; line = append(line, b[0]) { // unbuffered, to leave the next answer unread
		if _, err := a.in.Read(b); err != nil || b[0] == '\n' {
			return strings.TrimSpace(string(line)), err
		}
	}
}

// confirm returns nil if the person says yes, or already has with --yes.
func (a *app) confirm(yes bool, question string) error {
	if yes {
		return nil
	}
	if !a.interactive() {
		return errors.New("there is no terminal to confirm on; add --yes")
	}
	answer, err := a.ask(question + " [y/N]")
	if err != nil || !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
		return errors.New("nothing was changed")
	}
	return nil
}

package keys

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"

	"golang.org/x/term"
)

// ErrNoTerminal reports that there is nobody to prompt.
var ErrNoTerminal = errors.New("there is no terminal to ask on")

// Prompt reads a line from the terminal without showing it.
func Prompt(question string) (string, error) {
	// A host pipes both, and a terminal that it may have is not ours to read.
	if !term.IsTerminal(int(os.Stdin.Fd())) && !term.IsTerminal(int(os.Stdout.Fd())) {
		return "", ErrNoTerminal
	}
	device := "/dev/tty"
	if runtime.GOOS == "windows" {
		device = "CONIN$"
	}
	tty, err := os.OpenFile(device, os.O_RDWR, 0)
	if err != nil {
		return "", ErrNoTerminal
	}
	defer tty.Close() //nolint:errcheck // nothing was written
	state, err := term.MakeRaw(int(tty.Fd()))
	if err != nil {
		return "", err
	}
	defer term.Restore(int(tty.Fd()), state) //nolint:errcheck // there is nothing else to try
	return readHidden(tty, os.Stderr, question)
}

func readHidden(keyboard io.Reader, screen io.Writer, question string) (string, error) {
	typed := bufio.NewReaderSize(keyboard, 64<<10)
	line, err := term.NewTerminal(console{typed, screen}, "").ReadPassword(question + " ")
	if err != nil {
		return "", errors.New("nothing was entered")
	}
	if rest, _ := typed.Peek(typed.Buffered()); len(bytes.TrimSpace(rest)) > 0 || len(line) >= maxLine {
		return "", errors.New("that is more than the prompt's one line of 4,095 bytes; give it on stdin")
	}
	return line, nil
}

// maxLine is where term.Terminal stops taking characters, without a word.
const maxLine = 4096

// console hands over a byte at a time, so that the rest of a pasted text stays in the buffer to be seen.
type console struct {
	typed *bufio.Reader
	io.Writer
}

func (c console) Read(p []byte) (int, error) { return c.typed.Read(p[:1]) }

package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// listing holds the flags that every listing takes.
type listing struct {
	json  bool
	limit int
}

func (l *listing) flags(cmd *cobra.Command, limit int) {
	cmd.Flags().BoolVar(&l.json, "json", false, "print one JSON array")
	l.limit = limit
	cmd.Flags().Var((*rowLimit)(&l.limit), "limit", "the most rows to print; 0 for all")
}

// rowLimit is the value of --limit.
type rowLimit int

func (n *rowLimit) Set(text string) error {
	rows, err := strconv.Atoi(text)
	if err != nil || rows < 0 {
		return errors.New("write a number of rows, or 0 for all")
	}
	*n = rowLimit(rows)
	return nil
}

func (n *rowLimit) String() string { return strconv.Itoa(int(*n)) }
func (*rowLimit) Type() string     { return "int" }

// printJSON prints a value as indented JSON.
func printJSON[T any](a *app, v T) error {
	_, err := fmt.Fprintln(a.out, visible.JSON(rawjson.From(v)))
	return err
}

// list prints rows as one JSON array, or as a table in which cells stay text.
// On a terminal, the last column is cut to fit.
func list[T any](a *app, l listing, rows []T, header []string, cells func(T) []string) error {
	if l.limit > 0 && len(rows) > l.limit {
		rows = rows[:l.limit]
	}
	if l.json {
		return printJSON(a, rows)
	}
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(header, "\t"))
	for _, row := range rows {
		line := cells(row)
		for i, cell := range line {
			line[i] = visible.Line(cell)
		}
		fmt.Fprintln(w, strings.Join(line, "\t"))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	head, _, _ := strings.Cut(table.String(), "\n")
	width := a.width()
	if width > 0 {
		width = max(width, len(head)+20)
	}
	out := bufio.NewWriter(a.out)
	for line := range strings.Lines(table.String()) {
		line = strings.TrimRight(line, " \n")
		if runes := []rune(line); width > 0 && len(runes) > width {
			line = string(runes[:width-1]) + "…"
		}
		fmt.Fprintln(out, line)
	}
	return out.Flush()
}

// width is that of the terminal on standard output, or 0 if there is none.
func (a *app) width() int {
	f, ok := a.out.(*os.File)
	if !ok {
		return 0
	}
	width, _, _ := term.GetSize(int(f.Fd()))
	return max(width, 0)
}

// colour reports whether standard output should be coloured.
func (a *app) colour() bool { return a.width() > 0 && os.Getenv("NO_COLOR") == "" }

// person names whoever runs this command, for the ledger.
func person() string {
	if u, err := user.Current(); err == nil {
		return "user:" + u.Username
	}
	return fmt.Sprintf("uid:%d", os.Getuid())
}

package ledger

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/mod/sumdb/tlog"

	"sluice/internal/durable"
	"sluice/internal/visible"
)

// WriteLines writes rows as JSON Lines.
func WriteLines(w io.Writer, rows iter.Seq2[*Row, error]) error {
	out := bufio.NewWriter(w)
	for r, err := range rows {
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(out, visible.Line(string(r.JSON()))); err != nil {
			return err
		}
	}
	return out.Flush()
}

// WriteCSV writes rows as a table in which a spreadsheet finds no formula.
func WriteCSV(w io.Writer, rows iter.Seq2[*Row, error]) error {
	out := csv.NewWriter(w)
	err := out.Write(strings.Fields("seq time kind caller method source tool status outcome micros rule definition policy approval pass call digest provenance data arguments kept"))
	if err != nil {
		return err
	}
	for r, err := range rows {
		if err != nil {
			return err
		}
		var micros, call string
		if r.Outcome != nil {
			micros = strconv.FormatInt(r.Outcome.Micros, 10)
		}
		if r.Call != nil {
			call = strconv.FormatInt(*r.Call, 10)
		}
		cells := []string{
			strconv.FormatInt(r.Seq, 10), r.At().UTC().Format(TimeFormat), string(r.Kind), r.Caller, r.Method, r.Source, r.Tool, r.Status, r.Result(), micros,
			r.Rule, r.Definition, r.Policy, r.Approval, r.Pass, call, r.Digest, string(r.Provenance), string(r.Data), string(r.Args), string(r.Kept),
		}
		for i, cell := range cells {
			cells[i] = textCell(cell)
		}
		if err := out.Write(cells); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func textCell(cell string) string {
	cell = visible.Line(cell)
	if strings.IndexAny(strings.TrimLeftFunc(cell, unicode.IsSpace), "=+-@＝＋－＠") == 0 {
		return "'" + cell
	}
	return cell
}

// WriteTiles writes a log that has verified to a folder as C2SP tlog-tiles,
// which any web server can publish. An earlier export there is brought up to date.
func (l *Ledger) WriteTiles(ctx context.Context, dir string, report *Report) error {
	var had tlog.Tree
	name := filepath.Join(dir, "checkpoint")
	earlier, err := os.ReadFile(name)
	if err == nil {
		had, err = l.grewFrom(name, earlier, report.signed, report.keys)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	write := func(path string, data []byte) error {
		path = filepath.Join(dir, strings.Replace(strings.Replace(path, "tile/8/", "tile/", 1), "data/", "entries/", 1))
		if err := cmp.Or(ctx.Err(), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
			return err
		}
		return durable.WriteFile(path, data, 0o644)
	}
	for _, tile := range tlog.NewTiles(8, had.N, report.Entries) {
		data, err := tlog.ReadTileData(tile, storedHashes{l.store})
		if err == nil {
			err = write(tile.Path(), data)
		}
		if tile.L--; err == nil && tile.L == -1 { // the entries under a tile of leaves
			if data, err = l.bundle(tile.N<<tile.H, int64(tile.W)); err == nil {
				err = write(tile.Path(), data)
			}
		}
		if err != nil {
			return err
		}
	}
	return write("checkpoint", []byte(report.Checkpoint))
}

func (l *Ledger) bundle(first, count int64) (data []byte, err error) {
	err = eachLeaf(l.store, first, first+count, func(_ int64, leaf []byte) error {
		data = append(binary.BigEndian.AppendUint16(data, uint16(len(leaf))), leaf...)
		return nil
	})
	return data, err
}

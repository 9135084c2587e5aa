package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"sluice/internal/visible"
)

// plainLog writes each record as one line for a person: "sluice: what happened; key: value".
type plainLog struct {
	out   io.Writer
	attrs []slog.Attr
}

func (plainLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (l plainLog) Handle(_ context.Context, r slog.Record) error {
	line := "sluice: " + r.Message
	for _, attr := range slices.AppendSeq(slices.Clip(l.attrs), r.Attrs) {
		line += "; " + attr.Key + ": " + attr.Value.String()
	}
	_, err := fmt.Fprintln(l.out, visible.Line(line))
	return err
}

func (l plainLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return plainLog{l.out, slices.Concat(l.attrs, attrs)}
}

func (l plainLog) WithGroup(string) slog.Handler { return l }

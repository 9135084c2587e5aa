package actionpass

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// SpendIn returns a Verifier.Spend that keeps ids as files in a folder of
// their own, so that it holds across restarts and the processes of one machine.
func SpendIn(dir string) func(id string, until time.Time) error {
	// Passes that end in the same minute share a subfolder, which is removed whole.
	const minute = 60
	return func(id string, until time.Time) error {
		batches, _ := os.ReadDir(dir)
		for _, batch := range batches {
			end, ours := strings.CutPrefix(batch.Name(), "until-")
			if n, err := strconv.ParseInt(end, 10, 64); ours && err == nil && n+2 < time.Now().Unix()/minute {
				_ = os.RemoveAll(filepath.Join(dir, batch.Name())) // the next call tries again
			}
		}
		batch := filepath.Join(dir, "until-"+strconv.FormatInt(until.Unix()/minute, 10))
		if err := os.MkdirAll(batch, 0o700); err != nil {
			return err
		}
		name := sha256.Sum256([]byte(id))
		f, err := os.OpenFile(filepath.Join(batch, hex.EncodeToString(name[:])), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if errors.Is(err, fs.ErrExist) {
			return ErrReplayed
		} else if err != nil {
			return err
		}
		return f.Close()
	}
}

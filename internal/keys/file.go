package keys

import (
	"fmt"
	"os"

	"github.com/go-json-experiment/json"

	"sluice/internal/durable"
	"sluice/internal/rawjson"
)

type file struct {
	Version int    `json:"version"`
	Root    []byte `json:"root"`
}

// Save writes the ring to a file that only its owner can read.
func (r *Ring) Save(path string) error {
	return durable.WriteFile(path, rawjson.From(file{1, r.root}), 0o600)
}

// Load reads a ring that Save wrote.
func Load(path string) (*Ring, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var f file
	if json.Unmarshal(data, &f) != nil || f.Version != 1 || len(f.Root) != 32 {
		return nil, fmt.Errorf("the key file %s is damaged; restore it from a backup", path)
	}
	return &Ring{root: f.Root}, nil
}

package process

import "os"

// Pollable returns f, which Windows cannot poll.
func Pollable(f *os.File) (_ *os.File, restore func()) { return f, func() {} }

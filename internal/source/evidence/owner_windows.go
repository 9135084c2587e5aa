package evidence

import "io/fs"

// checkOwner has nothing to go by: Windows keeps access lists, and no mode bits.
func checkOwner(string, fs.FileInfo, fs.FileMode) error { return nil }

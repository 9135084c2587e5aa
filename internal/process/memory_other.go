//go:build !linux

package process

func shedStartup() {}

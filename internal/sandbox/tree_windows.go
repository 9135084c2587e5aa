package sandbox

import "os/exec"

func group(*exec.Cmd) {}

func signal(cmd *exec.Cmd, _ bool) { _ = cmd.Process.Kill() }

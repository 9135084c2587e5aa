package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/internal/mcp"
	"sluice/internal/sandbox"
)

var errExited = errors.New("its process ended")

// stdioLink talks to a child process, one message a line.
type stdioLink struct {
	process *sandbox.Process
	writer  *mcp.Writer
}

func startProcess(ctx context.Context, c *conn) (link, error) {
	s := c.source
	stderr := s.log.stream()
	process, err := sandbox.Start(sandbox.Spec{
		Name:    s.Name,
		Cancel:  ctx.Done(),
		Hide:    s.Hide,
		Argv:    c.launch.argv,
		Env:     c.launch.env,
		Dir:     c.launch.dir,
		Stderr:  stderr,
		Narrow:  s.Server.Sandbox,
		Home:    s.Home,
		Refused: s.Outlet.Blocked,
	})
	if err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() {
		err := process.Wait()
		stderr.flush()
		exited <- err
		// A grandchild may hold the pipe open.
		time.AfterFunc(time.Second, func() { _ = process.Stdout.Close() })
	}()
	go func() {
		lines := mcp.NewLineReader(process.Stdout, s.Limit)
		for {
			line, err := lines.Next()
			if large, ok := errors.AsType[*mcp.TooLarge](err); ok {
				c.reject(large.Message, nil, large)
			} else if err != nil {
				break
			} else {
				c.receive(line, nil)
			}
		}
		c.end(exitReason(exited))
	}()
	return &stdioLink{process, mcp.NewLineWriter(process.Stdin)}, nil
}

func exitReason(exited <-chan error) error {
	select {
	case err := <-exited:
		if err != nil {
			return fmt.Errorf("%w (%w)", errExited, err)
		}
		return errExited
	case <-time.After(200 * time.Millisecond):
		return fmt.Errorf("%w, or closed its output", errExited)
	}
}

func (l *stdioLink) send(ctx context.Context, m *mcp.Message, _ *exchange) error {
	err := l.writer.Send(ctx, m)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w, or closed its input", errExited)
	}
	return err
}

func (l *stdioLink) close() {
	l.writer.Close()
	select { // a last cancellation may be on its way out
	case <-l.writer.Done():
	case <-time.After(100 * time.Millisecond):
	}
	l.process.Stop()
}

package front

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
)

const (
	// maxStdioCalls is how many requests are served at once. Past it the host's pipe fills, which slows it down.
	maxStdioCalls  = 4096
	maxIdleWorkers = 64
	// stdioDrain is how long open requests may run on after the host has closed its end.
	stdioDrain = 30 * time.Second
)

// ServeStdio serves one host until it closes in or ctx ends. endpoint is a
// source's name, or "" for all of them merged.
func ServeStdio(ctx context.Context, g *gate.Gate, id *Identity, endpoint string, in io.Reader, out io.Writer) error {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	p := &pipe{
		session: newSession(newWatcher(serving, g), endpoint), identity: id, writer: mcp.NewLineWriter(out),
		jobs: make(chan func()), slots: make(chan struct{}, maxStdioCalls), idle: make(chan struct{}, maxIdleWorkers),
	}
	p.setOut(p.writer)
	read := make(chan error, 1)
	go func() { read <- p.read(serving, mcp.NewLineReader(in, g.Config().Limits.Message)) }()

	var err error
	select {
	case err = <-read:
		p.hangUp()
		p.await(ctx, stdioDrain)
	case <-p.writer.Done():
	case <-ctx.Done():
	}
	p.close()
	p.await(serving, time.Second)
	p.writer.Close()
	select {
	case <-p.writer.Done():
	case <-ctx.Done():
	case <-time.After(stdioDrain):
	}
	return err
}

// pipe is the session of a host on stdio.
type pipe struct {
	*session
	identity *Identity
	writer   *mcp.Writer

	// Workers are kept between requests, because a new goroutine would have to grow its stack again.
	jobs        chan func()
	slots, idle chan struct{}
	running     sync.RWMutex // held for reading by each job
}

func (p *pipe) read(ctx context.Context, lines *mcp.LineReader) error {
	greeted := make(chan struct{})
	close(greeted)
	for {
		line, err := lines.Next()
		if large, ok := errors.AsType[*mcp.TooLarge](err); ok {
			p.refuse(ctx, &large.Message, mcp.Errorf(mcp.OverLimit, "%v", err))
			continue
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if line[0] == '[' {
			p.run(ctx, func() {
				if reply := p.serveBatch(ctx, line, p.identity, p.writer); reply != nil {
					_ = p.writer.SendRaw(ctx, append(reply, '\n')) // a failed writer ends ServeStdio
				}
			})
			continue
		}
		r := &request{identity: p.identity, out: p.writer}
		if err := r.parse(line); err != nil {
			p.refuse(ctx, &r.Message, err)
			continue
		} else if !r.IsRequest() {
			p.take(&r.Message)
			continue
		}
		// A script may send its requests without waiting for the answer to initialize.
		after, opens := greeted, r.Method == "initialize"
		if opens {
			greeted = make(chan struct{})
		}
		own, requestCtx := greeted, p.begin(ctx, r)
		p.run(ctx, func() {
			if <-after; opens {
				defer close(own)
			}
			if response := p.serve(requestCtx, r); response != nil {
				_ = p.writer.Send(ctx, response) // a failed writer ends ServeStdio
			}
		})
	}
}

// refuse answers an unusable message, or fails the request of ours that it was meant to answer.
func (p *pipe) refuse(ctx context.Context, m *mcp.Message, err error) {
	response := mcp.Response(m.ID, nil, err)
	if p.mu.Lock(); m.IsResponse() && p.asked[string(m.ID)] != nil {
		p.mu.Unlock()
		p.take(response)
		return
	}
	p.mu.Unlock()
	_ = p.writer.Send(ctx, response) // a failed writer ends ServeStdio
}

func (p *pipe) run(ctx context.Context, job func()) {
	p.slots <- struct{}{}
	p.running.RLock()
	select {
	case p.jobs <- job:
	default:
		go p.work(ctx, job)
	}
}

func (p *pipe) work(ctx context.Context, job func()) {
	for {
		job()
		p.running.RUnlock()
		<-p.slots
		select {
		case p.idle <- struct{}{}:
		default:
			return
		}
		select {
		case job = <-p.jobs:
			<-p.idle
		case <-ctx.Done():
			return
		}
	}
}

// await waits for open requests, for a while.
func (p *pipe) await(ctx context.Context, patience time.Duration) {
	quiet := make(chan struct{})
	go func() {
		p.running.Lock()
		defer p.running.Unlock()
		close(quiet)
	}()
	select {
	case <-quiet:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}

package bridge

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/redact"
	"toolbind.dev/toolbind/internal/text"
)

const (
	maxLogLine = 8 << 10
	pipeBytes  = 64 << 10
)

// process is a running command and the bridge's ends of its pipes.
type process struct {
	command        *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr *os.File
	log            *slog.Logger
	secrets        *redact.Secrets
}

// stop asks the process to exit, and does not wait for that.
func (s *session) stop(reason string) { s.cancel(errors.New(reason)) }

// run is the life of the session's process.
func (s *session) run(command []string) {
	defer close(s.ended)
	p, err := start(command, s.log)
	if err != nil {
		s.exit = fmt.Errorf("the command cannot start: %w; check its name, and that the image has it", err)
		s.log.Error("the command cannot start", "error", err)
		s.cancel(err)
		return
	}
	p.secrets = s.secrets
	p.log.Info("started a process")

	var pumps sync.WaitGroup
	pumps.Go(func() { s.stop(p.feed(s.stopping, s.input)) })
	pumps.Go(func() { s.stop(p.read(s.receive)) })
	pumps.Go(p.logStderr)
	exited := make(chan struct{})
	go func() {
		_ = p.command.Wait() // ProcessState has the outcome
		s.stop("it exited")
		close(exited)
	}()

	<-s.stopping.Done()
	p.end(exited, s.timing.grace)
	pumps.Wait()
	_, _ = p.stdout.Close(), p.stderr.Close()
	p.log.Info("a process ended", "state", p.command.ProcessState.String(), "reason", context.Cause(s.stopping).Error())
	s.exit = fmt.Errorf("the command %q ended before it answered (%s); its stderr is in the log of the bridge",
		command[0], p.command.ProcessState)
}

// start runs the command in a process group of its own, since launchers such as npx and sh leave the work to a child.
func start(command []string, log *slog.Logger) (*process, error) {
	p := &process{command: exec.Command(command[0], command[1:]...)}
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The pipes of os/exec are closed by Wait, which would lose an answer written just before the exit.
	var stdout, stderr *os.File
	var err error
	defer func() { _, _ = stdout.Close(), stderr.Close() }()
	if p.stdout, stdout, err = os.Pipe(); err == nil {
		p.stderr, stderr, err = os.Pipe()
	}
	if err == nil {
		p.stdin, err = p.command.StdinPipe()
	}
	if err == nil {
		p.command.Stdout, p.command.Stderr = stdout, stderr
		err = p.command.Start()
	}
	if err != nil {
		_, _ = p.stdout.Close(), p.stderr.Close()
		return nil, err
	}
	p.log = log.With("pid", p.command.Process.Pid)
	return p, nil
}

// end closes the input, then asks, then insists. Whatever is left of the group goes with its leader.
func (p *process) end(exited <-chan struct{}, grace time.Duration) {
	_ = p.stdin.Close()
	group := -p.command.Process.Pid
	select {
	case <-exited:
	case <-time.After(grace):
		_ = syscall.Kill(group, syscall.SIGTERM)
		select {
		case <-exited:
		case <-time.After(grace):
			_ = p.command.Process.Kill() // it may have left its group
		}
	}
	_ = syscall.Kill(group, syscall.SIGKILL)
	<-exited
	// A descendant that left the group could hold the pipes open for ever.
	deadline := time.Now().Add(grace)
	_, _ = p.stdout.SetReadDeadline(deadline), p.stderr.SetReadDeadline(deadline)
}

// feed writes lines to stdin, and returns why it stopped.
func (p *process) feed(ctx context.Context, lines <-chan []byte) string {
	for {
		select {
		case line := <-lines:
			if _, err := p.stdin.Write(line); err != nil {
				return "it closed its input"
			}
		case <-ctx.Done():
			return "it was stopped"
		}
	}
}

// read hands over each line of stdout, and returns why it stopped.
func (p *process) read(receive func(line []byte) bool) string {
	lines := bufio.NewScanner(p.stdout)
	lines.Buffer(make([]byte, pipeBytes), mcp.MaxResultBytes)
	searched := 0 // bufio.ScanLines would search a long line from its start after every read
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 && !receive(line) {
			p.log.Warn("ignored output that is not MCP", "line", p.logLine(line))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Sprintf("it wrote a line of over %d MiB", mcp.MaxResultBytes>>20)
	}
	return "it closed its output"
}

func (p *process) logStderr() {
	for lines := bufio.NewReaderSize(p.stderr, maxLogLine/2); ; {
		line, _, err := lines.ReadLine() // a long line comes in parts
		if err != nil {
			return
		}
		if len(bytes.TrimSpace(line)) > 0 {
			p.log.Info("stderr", "line", p.logLine(line))
		}
	}
}

func (p *process) logLine(line []byte) string {
	return text.Line(p.secrets.Text(string(line[:min(len(line), 2*maxLogLine)])), maxLogLine)
}

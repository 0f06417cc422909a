package stack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"k8s.io/client-go/rest"

	"toolbind.dev/toolbind/internal/testenv"
)

// Loopback is the value of --allow-destinations that admits this machine.
const Loopback = "127.0.0.0/8,::1"

// Process is the operator or one gateway. It keeps its ports and appends to its logs across restarts.
type Process struct {
	Name string
	// URL is a gateway's base URL.
	URL string
	// MetricsURL serves Prometheus metrics, and ProbeURL /healthz and /readyz.
	MetricsURL, ProbeURL string
	// Binary, Args and Env, which adds to this process's own, take effect at the next Start.
	Binary    string
	Args, Env []string
	// LogPath takes standard error, and AuditPath standard output.
	LogPath, AuditPath string

	life atomic.Pointer[life]
}

// life is one run of a process. err is set before done is closed.
type life struct {
	process *os.Process
	done    chan struct{}
	err     error
}

func (s *Stack) newProcess(name, command string, config *rest.Config) (*Process, error) {
	config, err := s.intercepted(name, config)
	if err != nil {
		return nil, err
	}
	base := filepath.Join(s.Dir, name)
	metrics, metricsErr := testenv.FreeAddress()
	probe, probeErr := testenv.FreeAddress()
	return &Process{
		Name: name, Binary: s.Binary, LogPath: base + ".log", AuditPath: base + ".audit",
		MetricsURL: "http://" + metrics + "/metrics", ProbeURL: "http://" + probe,
		Args: []string{
			command, "--kubeconfig=" + base + ".kubeconfig", "--namespace=" + testenv.Namespace,
			"--allow-destinations=" + Loopback, "--metrics-address=" + metrics, "--probe-address=" + probe,
		},
	}, errors.Join(metricsErr, probeErr, testenv.WriteKubeconfig(config, base+".kubeconfig"))
}

// Start launches the process and waits until it is ready.
func (p *Process) Start(ctx context.Context) error {
	if err := p.Launch(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.Done():
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := AwaitReady(ctx, p.ProbeURL); err != nil {
		return fmt.Errorf("%s did not become ready: %w\n%s", p.Name, err, p.Log())
	}
	return nil
}

// Launch runs the process without waiting for it to be ready.
func (p *Process) Launch() error {
	const appending = os.O_CREATE | os.O_WRONLY | os.O_APPEND
	audit, auditErr := os.OpenFile(p.AuditPath, appending, 0o600)
	log, logErr := os.OpenFile(p.LogPath, appending, 0o600)
	defer func() { _, _ = audit.Close(), log.Close() }()
	if err := errors.Join(auditErr, logErr); err != nil {
		return err
	}
	command := exec.Command(p.Binary, p.Args...)
	command.Stdout, command.Stderr, command.Env = audit, log, append(os.Environ(), p.Env...)
	if err := command.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	current := &life{process: command.Process, done: make(chan struct{})}
	p.life.Store(current)
	go func() {
		current.err = command.Wait()
		close(current.done)
	}()
	return nil
}

// Ready asks the readiness probe once.
func (p *Process) Ready(ctx context.Context) error { return ready(ctx, p.ProbeURL) }

// AwaitReady waits for the readiness probe under a base URL to pass.
func AwaitReady(ctx context.Context, probeURL string) error {
	return testenv.Await(ctx, func() error { return ready(ctx, probeURL) })
}

func ready(ctx context.Context, probeURL string) error {
	_, err := get(ctx, probeURL+"/readyz")
	return err
}

// Metrics returns the process's metrics in Prometheus's text format.
func (p *Process) Metrics(ctx context.Context) (string, error) { return get(ctx, p.MetricsURL) }

// Metric sums the series of one metric that have all of some labels, each written as name="value". A metric that the
// process does not serve is an error.
func (p *Process) Metric(ctx context.Context, name string, labels ...string) (sum float64, err error) {
	metrics, err := p.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	if !strings.Contains(metrics, "\n# TYPE "+name+" ") {
		return 0, fmt.Errorf("%s has no metric %s", p.Name, name)
	}
	for line := range strings.Lines(metrics) {
		if !strings.HasPrefix(line, name+"{") && !strings.HasPrefix(line, name+" ") ||
			slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		if err != nil {
			return 0, fmt.Errorf("metric %s of %s: %w", name, p.Name, err)
		}
		sum += value
	}
	return sum, nil
}

// PID returns the id of the process that was last launched.
func (p *Process) PID() int { return p.life.Load().process.Pid }

// Done is closed when the process that was last launched has exited.
func (p *Process) Done() <-chan struct{} { return p.life.Load().done }

// Pause freezes the process until Resume.
func (p *Process) Pause() error { return p.life.Load().process.Signal(syscall.SIGSTOP) }

// Resume lets a paused process go on.
func (p *Process) Resume() error { return p.life.Load().process.Signal(syscall.SIGCONT) }

// Kill ends the process at once, as a crash would.
func (p *Process) Kill() { _ = p.end(syscall.SIGKILL) }

// Terminate asks the process to drain, waits until it exits, and returns an error unless its status was 0.
func (p *Process) Terminate() error { return p.end(syscall.SIGTERM) }

// Restart kills the process and starts it again.
func (p *Process) Restart(ctx context.Context) error {
	p.Kill()
	return p.Start(ctx)
}

func (p *Process) end(signal os.Signal) error {
	current := p.life.Load()
	if current == nil {
		return nil
	}
	_ = current.process.Signal(signal) // It may have exited already.
	<-current.done
	return current.err
}

// Log returns what the process has written to standard error.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.LogPath) // There is no file before the first launch.
	return string(log)
}

// Audit returns the complete audit lines that the process has written.
func (p *Process) Audit() ([]map[string]any, error) {
	log, err := os.ReadFile(p.AuditPath)
	if err != nil {
		return nil, err
	}
	var records []map[string]any
	for line := range strings.Lines(string(log)) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		var record map[string]any
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			return nil, fmt.Errorf("audit line %q of %s: %w", line, p.Name, err)
		}
		records = append(records, record)
	}
	return records, nil
}

func get(ctx context.Context, url string) (string, error) {
	body, err := Agent{URL: url}.Do(ctx, http.MethodGet, "", "")
	return string(body), err
}

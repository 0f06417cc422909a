// Package bridge serves a stdio MCP server over Streamable HTTP, with one process for each session.
//
// An initialize request starts a process and returns its Mcp-Session-Id. The 2026-07-28 revision has no sessions, so
// there the caller picks its process with the Toolbind-Session header. The caller keeps request ids unique within a
// session, so no id is ever rewritten.
//
// A session is owned if its initialize request has a Toolbind-Owner header, which says that it will hold the state of a
// conversation, and for which binding. Every other session is disposable.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"toolbind.dev/toolbind/internal/redact"
)

// DefaultMaxSessions is how many processes run at once unless the options say otherwise.
const DefaultMaxSessions = 16

// Options configure a bridge.
type Options struct {
	// Listen is the address to serve on. Without TokenSHA256 it must be a loopback one.
	Listen string
	// TokenSHA256 is the SHA-256, in hex, of the bearer token that callers must send. The processes can read all that
	// the bridge is given, so it never gets the token itself.
	TokenSHA256 string
	// MaxSessions bounds the number of processes, except that one disposable session may run while owned ones fill it.
	// Zero means DefaultMaxSessions.
	MaxSessions int
	// Command is the server's program and its arguments.
	Command []string
	// SecretEnv names the environment variables whose values are hidden in all that the processes write.
	SecretEnv []string
	// Log receives the bridge's events and the processes' stderr. Nil means slog.Default.
	Log *slog.Logger
}

// timing is how long the bridge waits for things.
type timing struct {
	idle      time.Duration // before an unused process is stopped
	rest      time.Duration // before an unused process may be evicted, so that a new one gets to its first call
	queue     time.Duration // for a process to fall idle when all are busy
	abandoned time.Duration // for the answer to a call whose caller left without cancelling it
	grace     time.Duration // for a process to exit, after closing its input and again after SIGTERM
	drain     time.Duration // for open calls at shutdown
}

func defaultTiming() timing {
	return timing{
		idle: 30 * time.Minute, rest: 500 * time.Millisecond, queue: 5 * time.Second,
		abandoned: 5 * time.Minute, grace: 2 * time.Second, drain: 25 * time.Second,
	}
}

// Run serves /mcp and /healthz until ctx ends. Then it lets open calls finish, and stops every process.
func Run(ctx context.Context, options Options) error {
	server, err := newServer(options, defaultTiming())
	if err != nil {
		return err
	}
	address, err := net.ResolveTCPAddr("tcp", options.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if server.access.open() && !address.IP.IsLoopback() {
		return fmt.Errorf("anyone who reaches %q could use the server; listen on 127.0.0.1:%d, or set --token-sha256",
			options.Listen, address.Port)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	// The bridge stays up, since its answer to discovery says more in an MCPServer's status than a restart count.
	if _, err := exec.LookPath(options.Command[0]); err != nil {
		server.log.Error("the command cannot start", "error", err)
	}
	return server.serve(ctx, listener)
}

type server struct {
	access   access
	sessions *sessions
	timing   timing
	log      *slog.Logger
	// draining is closed at shutdown, to end the streams that would never end by themselves.
	draining chan struct{}
}

func newServer(options Options, timing timing) (*server, error) {
	if len(options.Command) == 0 {
		return nil, errors.New("there is no command to run; give it after --, as in: toolbind bridge -- npx my-server")
	}
	if options.MaxSessions < 0 {
		return nil, fmt.Errorf("--max-sessions is %d; it must be at least 1", options.MaxSessions)
	}
	access, err := parseAccess(options.TokenSHA256)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(options.Log, slog.Default())
	var secrets []string
	for _, name := range options.SecretEnv {
		secrets = append(secrets, strings.TrimSpace(os.Getenv(name)))
	}
	all := &sessions{
		command: options.Command, secrets: redact.New(secrets...), limit: cmp.Or(options.MaxSessions, DefaultMaxSessions), timing: timing, log: log,
	}
	return &server{access: access, sessions: all, timing: timing, log: log, draining: make(chan struct{})}, nil
}

func (s *server) serve(ctx context.Context, listener net.Listener) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	routes.HandleFunc("POST /mcp", s.guarded(s.post))
	routes.HandleFunc("GET /mcp", s.guarded(s.get))
	routes.HandleFunc("DELETE /mcp", s.guarded(s.delete))
	web := &http.Server{
		Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	defer func() {
		_ = web.Close()
		s.sessions.close()
	}()

	s.log.Info("listening", "url", "http://"+listener.Addr().String()+"/mcp")
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	for sweep := time.Tick(s.timing.idle / 10); ctx.Err() == nil; {
		select {
		case err := <-failed:
			return fmt.Errorf("serving: %w", err)
		case <-sweep:
			s.sessions.stopIdle()
		case <-ctx.Done():
		}
	}

	close(s.draining)
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timing.drain)
	defer cancel()
	if err := web.Shutdown(drain); err != nil {
		s.log.Warn("cutting the calls that are still open", "after", s.timing.drain.String())
	}
	return nil
}

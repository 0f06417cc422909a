package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"toolbind.dev/toolbind/internal/mcp"
)

// fixture is a bridge on loopback, in front of the puppet unless it was given a command.
type fixture struct {
	*WithT
	t      *testing.T
	url    string
	log    *gbytes.Buffer
	lastID atomic.Int64
	// shutDown ends the bridge and waits for it.
	shutDown func()
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	b := &fixture{WithT: NewWithT(t), t: t, log: gbytes.NewBuffer()}
	b.SetDefaultEventuallyTimeout(30 * time.Second)
	return b
}

func startBridge(t *testing.T, options Options, adjust func(*timing)) *fixture {
	b := newFixture(t)
	if options.Command == nil {
		options.Command = []string{os.Args[0], "puppet"}
	}
	options.Log = slog.New(slog.NewJSONHandler(b.log, nil))
	timing := defaultTiming()
	timing.rest, timing.queue, timing.grace = 0, 100*time.Millisecond, 500*time.Millisecond
	if adjust != nil {
		adjust(&timing)
	}
	server, err := newServer(options, timing)
	b.Expect(err).NotTo(HaveOccurred())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	b.Expect(err).NotTo(HaveOccurred())
	b.url = "http://" + listener.Addr().String() + "/mcp"

	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- server.serve(ctx, listener) }()
	b.shutDown = sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(b.shutDown)
	return b
}

func (b *fixture) logged() string { return string(b.log.Contents()) }

func exists(pid int) bool { return syscall.Kill(pid, 0) == nil }

// caller sends requests with the same headers.
type caller struct {
	*fixture
	header http.Header
	ctx    context.Context
}

func (b *fixture) with(name, value string) caller {
	return caller{b, http.Header{name: {value}}, b.t.Context()}
}

func (b *fixture) stranger() caller { return b.with("User-Agent", "test") }

// initialize opens a disposable session.
func (b *fixture) initialize() caller {
	b.t.Helper()
	return b.stranger().openSession()
}

func (c caller) openSession() caller {
	c.t.Helper()
	answer := c.call("initialize", `{}`)
	c.Expect(answer.StatusCode).To(Equal(http.StatusOK))
	return c.with(mcp.HeaderSession, answer.Header.Get(mcp.HeaderSession))
}

// do returns a response with status 0 if the request failed.
func (c caller) do(method, body string) *response {
	request, _ := http.NewRequestWithContext(c.ctx, method, c.url, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	maps.Copy(request.Header, c.header)
	request.Host = c.header.Get("Host")
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		answer = &http.Response{Status: err.Error(), Body: http.NoBody}
	}
	return &response{answer, mcp.NewEventReader(answer.Body, mcp.MaxResultBytes)}
}

func (c caller) call(method, params string) *response {
	return c.callAs(strconv.FormatInt(c.lastID.Add(1), 10), method, params)
}

func (c caller) callAs(id, method, params string) *response {
	return c.do("POST", fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params))
}

// hold opens a call that stays open until "release", and returns once the process has it.
func (c caller) hold(id string) *response {
	progress := notification(mcp.MethodProgress, `{"progressToken":`+id+`}`)
	answer := c.callAs(id, "hold", `{"_meta":{"progressToken":`+id+`},"stdout":`+quote(progress+"\n")+`}`)
	c.Expect(answer.next()).To(Equal(progress))
	return answer
}

// print has the process write lines to stdout with no call of its own open.
func (c caller) print(lines ...string) {
	c.Expect(c.do("POST", notification("print", printing(lines...))).StatusCode).To(Equal(http.StatusAccepted))
}

func (c caller) pidFrom(method string) int {
	c.t.Helper()
	var answer struct{ Result struct{ PID int } }
	c.Expect(json.Unmarshal([]byte(c.call(method, `{}`).next()), &answer)).To(Succeed())
	c.Expect(answer.Result.PID).To(BeNumerically(">", 1))
	return answer.Result.PID
}

func notification(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
}

func printing(lines ...string) string {
	return `{"stdout":` + quote(strings.Join(lines, "\n")+"\n") + `}`
}

func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

type response struct {
	*http.Response
	events *mcp.EventReader
}

// next returns the next message, or "" if there are no more.
func (r *response) next() string {
	if mcp.HasType(r.Header, mcp.TypeEvents) {
		event, _ := r.events.Next()
		return string(event.Data)
	}
	body, _ := io.ReadAll(r.Body)
	return string(body)
}

func (r *response) rest() (messages []string) {
	for message := r.next(); message != ""; message = r.next() {
		messages = append(messages, message)
	}
	return messages
}

package agent

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

const (
	// writeTimeout is how long an agent may take to read one message.
	writeTimeout = time.Minute
	// heartbeat keeps proxies from closing a quiet stream.
	heartbeat = 25 * time.Second
	// measuredByServer is a size up to which net/http sets Content-Length itself, and more cheaply.
	measuredByServer = 1024
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// responder answers with plain JSON, and turns to an event stream only if something must go before the answer.
type responder struct {
	w         http.ResponseWriter
	canStream bool

	mu        sync.Mutex
	streaming bool
	closed    bool
}

func acceptsEvents(header http.Header) bool {
	for _, accept := range header["Accept"] {
		if accept = strings.ToLower(accept); strings.Contains(accept, mcp.TypeEvents) || strings.Contains(accept, "*/*") {
			return true
		}
	}
	return len(header["Accept"]) == 0
}

// Reject answers a request that does not get as far as MCP, in a form that MCP clients show.
func Reject(w http.ResponseWriter, status int, message string) {
	(&responder{w: w}).reject(status, rawjson.Node{}, &mcp.Error{Code: mcp.CodeInvalidRequest, Message: message})
}

func (r *responder) reject(status int, id rawjson.Node, err error) {
	r.finish(status, false, mcp.Reply(id, rawjson.Node{}, err))
}

// finish sends the replies.
func (r *responder) finish(status int, batch bool, replies ...mcp.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.limitWriteTime()
	if r.streaming {
		for i := range replies {
			replies[i].WriteEvent(r.w)
		}
		return
	}
	r.w.Header()["Content-Type"] = []string{mcp.TypeJSON}
	switch {
	case batch:
		nodes := make([]rawjson.Node, len(replies))
		for i := range replies {
			nodes[i] = replies[i].Node()
		}
		r.writeLarge(status, rawjson.Array(nodes...))
	case replies[0].Size() > mcp.MaxCopiedBytes:
		r.writeLarge(status, replies[0].Node())
	default:
		buffer := buffers.Get().(*[]byte)
		*buffer = replies[0].Append((*buffer)[:0])
		r.writeHeader(status, len(*buffer))
		_, _ = r.w.Write(*buffer)
		buffers.Put(buffer)
	}
}

// writeLarge makes no copy, since many agents may be reading one list or one result, slowly.
func (r *responder) writeLarge(status int, body rawjson.Node) {
	length := 0
	body.Pieces(func(piece []byte) { length += len(piece) })
	r.writeHeader(status, length)
	body.Pieces(func(piece []byte) { _, _ = r.w.Write(piece) })
}

func (r *responder) writeHeader(status, length int) {
	if length > measuredByServer {
		r.w.Header()["Content-Length"] = []string{strconv.Itoa(length)}
	}
	r.w.WriteHeader(status)
}

// limitWriteTime comes before each message. Errors of writing are ignored: an agent that has gone shows in the request's context.
func (r *responder) limitWriteTime() {
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(writeTimeout))
}

// send puts a notification or a question on the stream, unless the agent takes no streams or has had its answer.
func (r *responder) send(m *mcp.Message) { r.stream(m.WriteEvent) }

// beat opens the stream, or shows that it is still open.
func (r *responder) beat() { r.stream(func(w io.Writer) { _, _ = io.WriteString(w, ":\n\n") }) }

func (r *responder) stream(write func(io.Writer)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || !r.canStream {
		return
	}
	if !r.streaming {
		r.streaming = true
		header := r.w.Header()
		header.Set("Content-Type", mcp.TypeEvents)
		header.Set("Cache-Control", "no-cache")
		header.Set("X-Accel-Buffering", "no")
	}
	r.limitWriteTime()
	write(r.w)
	controller := http.NewResponseController(r.w)
	_ = controller.Flush()
	_ = controller.SetWriteDeadline(time.Time{})
}

// keepAlive beats until ctx ends.
func (r *responder) keepAlive(ctx context.Context) {
	for ticks := time.Tick(heartbeat); ; {
		select {
		case <-ticks:
			r.beat()
		case <-ctx.Done():
			return
		}
	}
}

// close keeps late notifications from a ResponseWriter whose handler has returned.
func (r *responder) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

// tooQuiet reports whether a notification is a log message below the level that the agent asked for.
func tooQuiet(method string, params rawjson.Node, level string) bool {
	return method == mcp.MethodLog && mcp.Severity(params.Get("level").Text()) < mcp.Severity(level)
}

package agent

import (
	"context"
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
	heartbeat       = 25 * time.Second
	maxPooledBuffer = 1 << 20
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
	if r.streaming {
		for i := range replies {
			r.write(replies[i].Size(), replies[i].AppendEvent)
		}
		return
	}
	r.write(replies[0].Size(), func(body []byte) []byte {
		if batch {
			body = appendBatch(body, replies)
		} else {
			body = replies[0].Append(body)
		}
		header := r.w.Header()
		header["Content-Type"] = []string{mcp.TypeJSON}
		if len(body) > measuredByServer {
			header["Content-Length"] = []string{strconv.Itoa(len(body))}
		}
		r.w.WriteHeader(status)
		return body
	})
}

func appendBatch(dst []byte, replies []mcp.Message) []byte {
	separator := byte('[')
	for i := range replies {
		dst, separator = replies[i].Append(append(dst, separator)), ','
	}
	return append(dst, ']')
}

// write ignores errors: an agent that has gone shows in the request's context.
func (r *responder) write(size int, render func([]byte) []byte) {
	buffer := buffers.Get().(*[]byte)
	if cap(*buffer) < size {
		*buffer = make([]byte, 0, size)
	}
	*buffer = render((*buffer)[:0])
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Now().Add(writeTimeout))
	_, _ = r.w.Write(*buffer)
	if cap(*buffer) <= maxPooledBuffer {
		buffers.Put(buffer)
	}
}

// send puts a notification or a question on the stream, unless the agent takes no streams or has had its answer.
func (r *responder) send(m *mcp.Message) { r.stream(m.Size(), m.AppendEvent) }

// beat opens the stream, or shows that it is still open.
func (r *responder) beat() {
	r.stream(0, func(dst []byte) []byte { return append(dst, ":\n\n"...) })
}

func (r *responder) stream(size int, render func([]byte) []byte) {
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
	r.write(size, render)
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

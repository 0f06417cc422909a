package conversation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/peer"
	"toolbind.dev/toolbind/internal/rawjson"
)

// PeerPath is where a replica takes jobs from the others, followed by a binding's namespace and name.
const PeerPath = "/conversations/v1/"

// headerHolder names the replica that a request is meant for. Any other answers 421.
const headerHolder = "Toolbind-Holder"

// runAt has the holder of a conversation do a job. The error is peer.ErrGone if it certainly has not.
func (m *Manager) runAt(ctx context.Context, holder peer.Name, j *job) (done outcome, err error) {
	response, err := m.post(ctx, holder, PeerPath+j.Place.Binding.String(), encodeJob(j))
	if errors.Is(err, peer.ErrGone) {
		return done, err
	} else if err != nil {
		return done, holderLost(j, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
	case http.StatusMisdirectedRequest:
		return done, peer.ErrGone
	default:
		return done, upstream.Unsent(fmt.Errorf("the replica that holds the conversation answered HTTP %d", response.StatusCode))
	}
	var meter mcp.Meter
	if j.call != nil {
		meter = j.call.Meter
	}
	for events := meter.Events(ctx, response.Body, mcp.MaxResultBytes+maxEnvelopeBytes); ; {
		event, err := events.Next()
		var message mcp.Message
		if err == nil {
			message, err = mcp.ParseMessage(event.Data)
		}
		switch {
		case err != nil:
			return done, holderLost(j, err)
		case message.IsResponse():
			_, _ = io.Copy(io.Discard, response.Body) // a stream that is closed before its end costs a reset
			return decodeOutcome(&message)
		case j.notify != nil:
			j.notify(message.Method, message.Params)
		}
	}
}

func holderLost(j *job, err error) error {
	return &upstream.Failure{Cause: upstream.Unreachable, Sent: j.Action == actExchange, Err: fmt.Errorf("%w: %w", errHolderLost, err)}
}

// hasGone is false for a replica that is merely slow, since an old SSE session does not survive a takeover.
func (m *Manager) hasGone(ctx context.Context, replica peer.Name) bool {
	response, err := m.post(ctx, replica, PeerPath+"-/-", nil)
	if err != nil {
		return errors.Is(err, peer.ErrGone)
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusMisdirectedRequest
}

func (m *Manager) post(ctx context.Context, replica peer.Name, path string, body []byte) (*http.Response, error) {
	request := &http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: path}, Header: http.Header{headerHolder: {string(replica)}}, ContentLength: int64(len(body)),
		// With GetBody, HTTP/2 sends again a request that a replica declined unread while shutting down.
		GetBody: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil },
	}
	if len(body) > 0 {
		request.Body, _ = request.GetBody()
	}
	return m.Peers.To(replica).RoundTrip(request.WithContext(ctx))
}

// ServePeer does a job for another replica, which has authenticated the agent and judged the call. An empty body only
// asks whether this replica is there.
func (m *Manager) ServePeer(w http.ResponseWriter, r *http.Request, body []byte, meter mcp.Meter) {
	if mcp.First(r.Header, headerHolder) != string(m.Peers.Self) || m.Draining.Err() != nil {
		w.WriteHeader(http.StatusMisdirectedRequest)
		return
	}
	j, err := decodeJob(body)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if held := m.records.get(j.ID); held.holder != m.Peers.Self {
		w.WriteHeader(http.StatusMisdirectedRequest)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	out := &eventWriter{w: w}
	if j.notify = out.notify; j.call != nil && j.call.Method == mcp.MethodListen {
		defer context.AfterFunc(m.Draining, cancel)()
	} else if j.call != nil {
		j.call.Meter = meter
	}
	if j.call != nil {
		ctx = mcp.TraceFrom(ctx, j.call.Meta)
	}
	done, err := m.runHere(ctx, j, "")
	if errors.Is(err, errOvertaken) && m.records.get(j.ID).holder == m.Peers.Self { // by this replica's own save
		done, err = m.runHere(ctx, j, "")
	}
	out.finish(done, err)
}

// eventWriter keeps late notifications from a ResponseWriter whose handler has returned.
type eventWriter struct {
	mu       sync.Mutex
	w        http.ResponseWriter
	finished bool
}

func (e *eventWriter) notify(method string, params rawjson.Node) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.finished {
		e.write(&mcp.Message{Method: method, Params: params})
		_ = http.NewResponseController(e.w).Flush()
	}
}

func (e *eventWriter) finish(done outcome, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.finished = true; errors.Is(err, errOvertaken) {
		e.w.WriteHeader(http.StatusMisdirectedRequest)
	} else {
		e.write(encodeOutcome(done, err))
	}
}

func (e *eventWriter) write(m *mcp.Message) {
	e.w.Header()["Content-Type"] = []string{mcp.TypeEvents}
	m.WriteEvent(e.w)
}

package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

// errAccepted means that the server took a request, and will answer it on another stream.
var errAccepted = errors.New("the server accepted the request but did not answer it")

// resumable is the error of an event stream that ended early, but can be taken up again.
type resumable struct {
	error
	lastID string
	retry  time.Duration
}

func (r *resumable) Unwrap() error { return r.error }

// readAnswer reads an HTTP response up to the answer to the request with the given id, and closes it. Messages
// before that go to other.
func readAnswer(ctx context.Context, response *http.Response, meter mcp.Meter, id rawjson.Node, other func(*mcp.Message)) (answer mcp.Message, err error) {
	if !succeeded(response) {
		return readRejection(response, readErrorBody(ctx, response, meter), id)
	}
	found := false
	take := func(m mcp.Message) bool {
		if found = answers(&m, id); found {
			answer = m
		} else {
			other(new(m))
		}
		return !found
	}
	if mcp.HasType(response.Header, mcp.TypeEvents) {
		defer discard(response)
		events := meter.Events(ctx, response.Body, mcp.MaxResultBytes)
		if err = readEvents(events, take); err == nil {
			return answer, nil
		}
		if events.LastID != "" && !errors.Is(err, mcp.ErrTooLarge) && !errors.Is(err, mcp.ErrNoRoom) {
			err = &resumable{error: err, lastID: events.LastID, retry: events.Retry}
		}
		return answer, broken(err)
	}
	body, err := meter.ReadBody(ctx, response.Body, response.ContentLength, mcp.MaxResultBytes)
	_ = response.Body.Close()
	switch {
	case err != nil:
		return answer, broken(err)
	case response.StatusCode == http.StatusAccepted && !bytes.HasPrefix(body, []byte("{")):
		return answer, &Failure{Cause: Protocol, Sent: true, Err: errAccepted}
	}
	if eachMessage(body, take); !found {
		return answer, protocolFailure("the server's answer (Content-Type %q) is not JSON-RPC; check that the URL is its MCP endpoint",
			response.Header.Get("Content-Type"))
	}
	return answer, nil
}

// readRejection returns the JSON-RPC error in a failed response, if it has the request's id.
func readRejection(response *http.Response, m mcp.Message, id rawjson.Node) (mcp.Message, error) {
	failure := statusFailure(statusError{code: response.StatusCode, message: m.Error.Get("message").Text()})
	if m.Err() == nil || mcp.IDKey(m.ID) != mcp.IDKey(id) {
		return mcp.Message{}, failure
	}
	if failure.Cause != Unauthorized {
		return m, nil
	}
	failure.Sent = true // whatever wrote the id has read the request
	return mcp.Message{}, failure
}

// bridgeFailure is the bridge's word that no process got the request. Without that word, the status is a proxy's.
func bridgeFailure(ctx context.Context, response *http.Response) *Failure {
	switch err := readErrorBody(ctx, response, nil).Error; {
	case !err.IsObject():
		return statusFailure(statusError{code: response.StatusCode})
	case response.StatusCode == http.StatusNotFound:
		return &Failure{Cause: Protocol, Err: statusError{code: response.StatusCode}}
	case response.StatusCode == http.StatusServiceUnavailable:
		return &Failure{Cause: Unreachable, Err: fmt.Errorf("%w: %s", ErrFull, err.Get("message").Text())}
	default:
		return &Failure{Cause: Unreachable, Err: errors.New(err.Get("message").Text())}
	}
}

func readErrorBody(ctx context.Context, response *http.Response, meter mcp.Meter) mcp.Message {
	const limit = 1 << 20
	body, _ := meter.ReadBody(ctx, response.Body, response.ContentLength, limit)
	_ = response.Body.Close()
	m, _ := mcp.ParseMessage(body)
	return m
}

// readEvents passes on each message of a stream until take returns false.
func readEvents(events *mcp.EventReader, take func(mcp.Message) bool) error {
	for {
		event, err := events.Next()
		if err != nil {
			return err
		}
		if (event.Type == "" || event.Type == "message") && !eachMessage(event.Data, take) {
			return nil
		}
	}
}

// eachMessage passes on the message, or the batch, in data until take returns false. Anything else is noise.
func eachMessage(data []byte, take func(mcp.Message) bool) bool {
	node, _ := rawjson.ParseTo(data, 2)
	batch := []rawjson.Node{node}
	if node.Kind == '[' {
		batch = node.Members()
	}
	for _, member := range batch {
		if m, err := mcp.MessageOf(member); err == nil && !take(m) {
			return false
		}
	}
	return true
}

// answers reports whether m is the response to the request with the given id, on that request's own stream. There,
// an error without an id can be about nothing else.
func answers(m *mcp.Message, id rawjson.Node) bool {
	return m.IsResponse() && (mcp.IDKey(m.ID) == mcp.IDKey(id) || (!m.ID.IsSet() && m.Err() != nil))
}

// discard reads a response to its end so that its connection can be used again, unless the server keeps it open.
func discard(response *http.Response) {
	const drainWithin = 20 * time.Millisecond
	giveUp := time.AfterFunc(drainWithin, func() { _ = response.Body.Close() })
	_, _ = io.Copy(io.Discard, response.Body)
	giveUp.Stop()
	_ = response.Body.Close()
}

package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/text"
)

// Cause is the kind of a failure.
type Cause int

// The causes.
const (
	Unreachable Cause = iota
	Unauthorized
	Protocol
)

// Failure is an exchange that ended without an answer from the server. Its text stays the same from one attempt to
// the next, so that a status that holds it can settle.
type Failure struct {
	Cause Cause
	// Sent is false only if the server certainly did not act on the call.
	Sent bool
	Err  error
}

func (f *Failure) Unwrap() error { return f.Err }

func (f *Failure) Error() string {
	message := f.Err.Error()
	if plain, cause := plainCause(f.Err); cause != nil {
		message = strings.Replace(message, cause.Error(), plain, 1)
	}
	return text.Line(message, 512)
}

// plainCause finds the part of err whose text is obscure or has a port that changes, and says it better.
func plainCause(err error) (plain string, cause error) {
	const closed = "the connection was closed before the answer came"
	op, isOp := errors.AsType[*net.OpError](err)
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	switch {
	case isOp && isLookup:
		return fmt.Sprintf("the host name %q could not be looked up", lookup.Name), op
	case isOp && (op.Op == "read" || op.Op == "write"):
		return closed, op
	case isOp:
		return op.Err.Error(), op
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer came in time", context.DeadlineExceeded
	case errors.Is(err, io.ErrUnexpectedEOF):
		return closed, io.ErrUnexpectedEOF
	case errors.Is(err, io.EOF):
		return closed, io.EOF
	case errors.Is(err, mcp.ErrTooLarge):
		return fmt.Sprintf("the answer is over the limit of %d MiB", mcp.MaxResultBytes>>20), mcp.ErrTooLarge
	}
	return "", nil
}

// ErrTurnedAway marks a call that did not run, because the server no longer knows the session or revision.
var ErrTurnedAway = errors.New("the server does not know the session or revision")

// ErrNeedsSession is the error of a Private call to a server that issues session ids. Nothing was sent.
var ErrNeedsSession = errors.New("the call needs a session of its own")

// ErrFull is the error of a stdio server that has no process to spare.
var ErrFull = errors.New("no process is free")

// ErrNoStream is the error of a subscription to a server that sends nothing unasked.
var ErrNoStream = errors.New("the server offers no stream of notifications")

func protocolFailure(format string, args ...any) *Failure {
	return &Failure{Cause: Protocol, Sent: true, Err: fmt.Errorf(format, args...)}
}

// broken is the failure of an answer that could not be read.
func broken(err error) *Failure {
	if errors.Is(err, mcp.ErrTooLarge) {
		return &Failure{Cause: Protocol, Sent: true, Err: err}
	}
	return &Failure{Cause: Unreachable, Sent: true, Err: err}
}

// Unsent turns the failure of a step before a call into that of the call.
func Unsent(err error) *Failure {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return &Failure{Cause: failure.Cause, Err: failure.Err}
	}
	return &Failure{Cause: Unreachable, Err: err}
}

// statusError is an HTTP status that came without an answer to the request.
type statusError struct {
	code int
	// message is that of a JSON-RPC error in the body. It is only compared, since it may quote a credential.
	message string
}

func (s statusError) Error() string {
	answer := fmt.Sprintf("the server answered HTTP %d %s", s.code, http.StatusText(s.code))
	if s.code == http.StatusNotFound || s.code == http.StatusMethodNotAllowed {
		return answer + "; check the URL's path, and whether the server needs transport: SSE"
	}
	return answer
}

// statusOf returns the HTTP status that an error stands for, or 0.
func statusOf(err error) int {
	status, _ := errors.AsType[statusError](err)
	return status.code
}

// statusFailure counts a call as not sent only for a status that HTTP stacks give before any handler has acted. A 400 or
// a 404 may come from the handler, and a 5xx from a proxy that gave up on a server at work.
func statusFailure(status statusError) *Failure {
	failure := &Failure{Cause: Protocol, Err: status}
	switch status.code {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		failure.Cause = Unauthorized
	case http.StatusTooManyRequests:
		failure.Cause = Unreachable
	case http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusRequestEntityTooLarge,
		http.StatusUnsupportedMediaType, http.StatusMisdirectedRequest, http.StatusRequestHeaderFieldsTooLarge:
	default:
		if failure.Sent = true; status.code >= http.StatusInternalServerError || status.code == http.StatusRequestTimeout {
			failure.Cause = Unreachable
		}
	}
	return failure
}

// mayHaveRun is for a gated call that got a status. A server that has acted can answer with any.
func mayHaveRun(err error) *Failure {
	failure := Unsent(err)
	failure.Sent = true
	return failure
}

// declined reports whether an HTTP/2 server has said that it did not process a request, as proxies do whenever they
// recycle a connection. net/http has no error value for this; if its words change, the outcome is merely unknown.
func declined(err error) bool {
	message := err.Error()
	return strings.Contains(message, "cannot retry err") &&
		(strings.Contains(message, "graceful shutdown GOAWAY") || strings.Contains(message, "REFUSED_STREAM"))
}

// refused turns a server's error into a failure. Its text may be shown in a status.
func refused(method string, err error) error {
	if rpcErr, ok := errors.AsType[*mcp.Error](err); ok {
		return protocolFailure("the server refused %s: %s", method, rpcErr.Message)
	}
	return err
}

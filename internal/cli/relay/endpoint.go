// Package relay carries a client's MCP messages to a binding's URL and back. Messages stay raw JSON, so that numbers
// and unknown fields arrive as they left.
package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

// Why an exchange failed.
var (
	ErrUnreachable = errors.New("cannot reach the gateway")
	ErrDenied      = errors.New("the gateway refused the token")
	ErrInterrupted = errors.New("the gateway's answer was cut off, so the request may have run")
	errNotFound    = errors.New("the gateway does not know the binding or the session")
)

const (
	maxErrorBytes = 1 << 10
	// The gateway adds its own envelope to a result of the greatest size.
	maxMessageBytes = mcp.MaxResultBytes + 1<<20
)

// Credential is where to call, and with what.
type Credential struct{ URL, Token string }

// Endpoint is a binding's URL.
type Endpoint struct {
	// Source reads the credential: at first, and again when the gateway refuses it.
	Source func(context.Context) (Credential, error)
	// Header goes with every request.
	Header http.Header

	credential atomic.Pointer[Credential]
	params     sync.Map // a tool's name to its []mcp.HeaderParam
}

// Load reads the credential.
func (e *Endpoint) Load(ctx context.Context) error {
	credential, err := e.Source(ctx)
	if err == nil {
		e.credential.Store(&credential)
	}
	return err
}

// send makes one HTTP request, and hands on each message of its response.
func (e *Endpoint) send(ctx context.Context, method string, header http.Header, body []byte, deliver func(rawjson.Node)) error {
	response, err := e.do(ctx, method, header, body)
	if err != nil {
		return err
	}
	return receive(response, deliver)
}

// do sends one HTTP request. A 401 means that nothing ran, so the request goes again if the token has been renewed.
func (e *Endpoint) do(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	used := *e.credential.Load()
	response, err := e.doWith(ctx, used, method, header, body)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	refusal := failure(response, readError(response))
	if err := e.Load(ctx); err != nil {
		return nil, fmt.Errorf("%w; reading it again: %w", refusal, err)
	}
	if renewed := *e.credential.Load(); renewed != used {
		return e.doWith(ctx, renewed, method, header, body)
	}
	return nil, refusal
}

func (e *Endpoint) doWith(ctx context.Context, credential Credential, method string, header http.Header, body []byte) (*http.Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, method, credential.URL, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	for _, source := range []http.Header{e.Header, header} {
		maps.Copy(request.Header, source)
	}
	request.Header.Set("Authorization", "Bearer "+credential.Token)
	request.Header.Set("Content-Type", mcp.TypeJSON)
	request.Header.Set("Accept", mcp.TypeJSON+", "+mcp.TypeEvents)
	// Not through an http.Client, which would follow a redirect with the token.
	response, err := http.DefaultTransport.RoundTrip(request)
	switch {
	case err == nil:
		return response, nil
	case connected.Load():
		return nil, fmt.Errorf("%w: %w", ErrInterrupted, err)
	default:
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, credential.URL, err)
	}
}

// receive hands on each message of a response, and closes it.
func receive(response *http.Response, deliver func(rawjson.Node)) error {
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		body := readError(response)
		if message, err := mcp.ParseMessage(body); err == nil && message.Err() != nil && answersInJSONRPC(response, message) {
			return message.Err()
		}
		return failure(response, body)
	}
	next := func() ([]byte, error) { return mcp.ReadBody(response.Body, response.ContentLength, maxMessageBytes) }
	streamed := mcp.HasType(response.Header, mcp.TypeEvents)
	if streamed {
		events := mcp.NewEventReader(response.Body, maxMessageBytes)
		next = func() ([]byte, error) {
			event, err := events.Next()
			return event.Data, err
		}
	}
	for more := true; more; more = streamed {
		data, err := next()
		if errors.Is(err, io.EOF) || (err == nil && len(data) == 0) {
			break
		}
		var message rawjson.Node
		if err == nil {
			message, err = rawjson.ParseTo(data, 2)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrInterrupted, err)
		}
		deliver(message)
	}
	return nil
}

// answersInJSONRPC tells an error about the request from one about the token, the session or the gateway.
func answersInJSONRPC(response *http.Response, message mcp.Message) bool {
	switch response.StatusCode {
	case http.StatusBadRequest:
		return true
	case http.StatusNotFound:
		return mcp.HasCode(message.Err(), mcp.CodeMethodNotFound)
	default:
		return false
	}
}

func readError(response *http.Response) []byte {
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, mcp.MaxRequestBytes))
	return body
}

func failure(response *http.Response, body []byte) error {
	detail := string(body)
	if message, err := mcp.ParseMessage(body); err == nil && message.Err() != nil {
		detail = message.Err().Error()
	}
	detail = strings.TrimSuffix(response.Status+": "+text.Line(strings.TrimSpace(detail), maxErrorBytes), ": ")
	switch response.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w (%s)", ErrDenied, detail)
	case http.StatusNotFound:
		return fmt.Errorf("%w (%s)", errNotFound, detail)
	case http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout:
		return fmt.Errorf("%w (%s)", ErrInterrupted, detail)
	default:
		return fmt.Errorf("the gateway answered %s", detail)
	}
}

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/test/stack"
)

// These are a little over the gateway's own patience.
const (
	headerPatience = 15 * time.Second
	bodyPatience   = 75 * time.Second
)

func stallInHeaders(ctx context.Context, agent stack.Agent, _ string) error {
	_, err := stall(ctx, agent, "", 0, headerPatience)
	return err
}

func stallInBody(ctx context.Context, agent stack.Agent, _ string) error {
	_, err := stall(ctx, agent, "Content-Length: 1000\r\n\r\n{", 0, bodyPatience)
	return err
}

// neverRead asks for more progress than the socket can buffer.
func neverRead(ctx context.Context, agent stack.Agent, _ string) error {
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"babble","_meta":{"progressToken":"p"},` +
		`"arguments":{"pad":"` + strings.Repeat("x", 512<<10) + `"}}}`
	answer, err := stall(ctx, agent, fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body), bodyPatience, 5*time.Second)
	if err == nil && (!bytes.Contains(answer, []byte("notifications/progress")) || bytes.Contains(answer, []byte(`"result"`))) {
		return fmt.Errorf("the stream was not cut; it ends with %q", answer[max(len(answer)-200, 0):])
	}
	return err
}

// stall sends a request's first headers and the rest given, ignores the connection for a while, and then reads until
// the gateway closes it.
func stall(ctx context.Context, agent stack.Agent, rest string, ignore, patience time.Duration) ([]byte, error) {
	endpoint, err := url.Parse(agent.URL)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", endpoint.Host)
	if err != nil {
		return nil, err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n"+
		"Accept: application/json, text/event-stream\r\n%s", endpoint.Path, endpoint.Host, agent.Token, rest)
	if err := errors.Join(err, pause.For(ctx, ignore), conn.SetReadDeadline(time.Now().Add(patience))); err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fmt.Errorf("the gateway kept the connection for %s", ignore+patience)
	}
	return answer, nil // a reset is a close too
}

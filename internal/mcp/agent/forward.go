package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/peer"
)

type forwardedKey struct{}

// Forwarded marks the context of a request that came from another replica, and so must be served here.
func Forwarded(ctx context.Context) context.Context {
	return context.WithValue(ctx, forwardedKey{}, true)
}

// servedElsewhere passes the request to the replica that holds its state, which authenticates the agent anew. It is
// false if that replica is this one, or is gone.
func (in *inbound) servedElsewhere(home string, m *mcp.Message) bool {
	if home == in.home || in.request.Context().Value(forwardedKey{}) != nil {
		return false
	}
	var failure error
	proxy := httputil.ReverseProxy{
		Transport: in.Peers.To(peer.Name(home)),
		Rewrite: func(hop *httputil.ProxyRequest) {
			// With GetBody, HTTP/2 sends again a request that a replica declined unread while shutting down.
			hop.Out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(in.body)), nil }
			hop.Out.Body, _ = hop.Out.GetBody()
			hop.Out.ContentLength, hop.Out.TransferEncoding = int64(len(in.body)), nil
			if len(in.body) == 0 {
				hop.Out.Body = nil
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if in.request.Method == http.MethodGet {
				body := response.Body
				response.Body = &forwardedStream{body, context.AfterFunc(in.Draining, func() { _ = body.Close() })}
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
		ErrorLog:     slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	if proxy.ServeHTTP(in.w, in.request); errors.Is(failure, peer.ErrGone) {
		return false
	}
	switch lost := mcp.Refuse(mcp.OutcomeUnknown, "The gateway replica that had this request was lost. It may have run: check its effect before you make it again."); {
	case failure == nil:
	case m.Method != mcp.MethodCallTool:
		in.reject(http.StatusBadGateway, m.ID, lost)
	case isStateless(in.request.Header, m):
		in.finish(http.StatusOK, false, mcp.Reply(m.ID, in.statelessResult(m, lost.Result()), nil))
	default:
		in.finish(http.StatusOK, false, mcp.Reply(m.ID, lost.Result(), nil))
	}
	return true
}

// forwardedStream has no end of its own. Whatever stops it, the agent sees it end cleanly, and opens another.
type forwardedStream struct {
	io.ReadCloser
	release func() bool
}

func (f *forwardedStream) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}

func (f *forwardedStream) Close() error {
	f.release()
	return f.ReadCloser.Close()
}

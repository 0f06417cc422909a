package call_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/mcp"
)

var errTimeout = apierrors.NewTimeoutError("injected", 0)

// around wraps a gateway's first write of a phase.
func around(phase v1alpha1.Phase, fault func(write func() error) error) interceptor.Funcs {
	var done atomic.Bool
	return interceptor.Funcs{SubResourcePatch: func(ctx context.Context, c client.Client, _ string, object client.Object,
		patch client.Patch, _ ...client.SubResourcePatchOption,
	) error {
		// A copy, so that nothing of a lost response reaches the broker.
		if r := object.(*v1alpha1.ApprovalRequest); r.Status.Phase == phase && !done.Swap(true) {
			written := r.DeepCopy()
			err := fault(func() error { return c.Status().Patch(ctx, written, patch) })
			if err == nil {
				written.DeepCopyInto(r)
			}
			return err
		}
		return c.Status().Patch(ctx, object, patch)
	}}
}

// serverFault stands in front of the server's tools. Calling serve lets the server take the call.
type serverFault func(w http.ResponseWriter, id string, serve func(http.ResponseWriter))

func (d *desk) atServer(fault serverFault) { d.onCall.Store(&fault) }

func (d *desk) withFaults(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// With no idle connection to send on, a call to a server that has stopped is certainly not sent.
		w.Header().Set("Connection", "close")
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		message, _ := mcp.ParseMessage(body)
		if fault := d.onCall.Load(); fault != nil && message.Method == mcp.MethodCallTool {
			(*fault)(w, message.ID.Source(), func(w http.ResponseWriter) { server.ServeHTTP(w, r) })
		} else {
			server.ServeHTTP(w, r)
		}
	})
}

// stallAnswers lets the server run calls, and holds their answers back until release is called.
func (d *desk) stallAnswers() (release func()) {
	released, release := context.WithCancel(d.ctx)
	d.atServer(func(w http.ResponseWriter, _ string, serve func(http.ResponseWriter)) {
		answer := httptest.NewRecorder()
		serve(answer)
		<-released.Done()
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		_, _ = answer.Body.WriteTo(w)
	})
	return release
}

// answering runs the call, and then answers with this status and this member of a JSON-RPC response, if there is one.
func answering(status int, member string) serverFault {
	return func(w http.ResponseWriter, id string, serve func(http.ResponseWriter)) {
		serve(httptest.NewRecorder())
		w.Header().Set("Content-Type", mcp.TypeJSON)
		if w.WriteHeader(status); member != "" {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, id, member)
		}
	}
}

func cutting(_ http.ResponseWriter, _ string, serve func(http.ResponseWriter)) {
	serve(httptest.NewRecorder())
	panic(http.ErrAbortHandler)
}

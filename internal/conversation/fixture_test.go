package conversation_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/dial"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/seal"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/replica"
)

var cluster *testenv.Cluster

func TestMain(m *testing.M) { replica.Main(m, &cluster) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is a real MCP server that issues session ids, and two replicas in front of it.
type site struct {
	*WithT
	t         *testing.T
	ctx       context.Context
	namespace string
	server    *v1alpha1.MCPServer
	crm       *crm.Server
	admin     leases.LeaseInterface
	keys      atomic.Pointer[seal.Keyring]
	idle      time.Duration
	requests  requests
	a, b      *replica.Replica

	// apiDown fails every request of the replicas to the API but a watch that is open, and apiRequests counts them.
	apiDown     atomic.Bool
	apiRequests atomic.Int32
	// intercept, if set, sees each message before the server does, and reports whether it has answered.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request, mcp.Message) bool]
}

func newSite(t *testing.T, edits ...func(*site)) *site {
	t.Parallel()
	s := &site{WithT: NewWithT(t), t: t, ctx: t.Context(), idle: time.Hour}
	s.keys.Store(seal.New(time.Now()))
	s.crm = must(crm.Start(crm.Options{Revision: mcp.Revision20251125, Wrap: s.wrap}))
	t.Cleanup(s.crm.Close)
	s.namespace = must(replica.NewNamespace(s.ctx, cluster))
	s.admin = must(leases.NewForConfig(cluster.Config)).Leases(s.namespace)
	s.Expect(cluster.Apply(s.ctx, s.namespace, s.crm.Manifest("crm"))).To(Succeed())
	s.server = &v1alpha1.MCPServer{}
	s.Expect(cluster.Client.Get(s.ctx, client.ObjectKey{Namespace: s.namespace, Name: "crm"}, s.server)).To(Succeed())
	for _, edit := range edits {
		edit(s)
	}
	s.a, s.b = s.newReplica(), s.newReplica()
	return s
}

func (s *site) newReplica() *replica.Replica {
	config := rest.CopyConfig(cluster.Gateway)
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return flakyAPI{s, next} })
	dialer := &connect.Dialer{Guard: must(dial.NewGuard([]string{"127.0.0.1"}, nil)), Keys: s.keys.Load}
	r := must(replica.Start(s.ctx, conversation.Options{
		Leases: must(leases.NewForConfig(config)).Leases(s.namespace), Links: &connect.Links{Dialer: dialer, Cache: cluster.Client},
		Keys: s.keys.Load, Requests: &s.requests, Idle: s.idle,
	}))
	s.t.Cleanup(r.Kill)
	s.Eventually(r.Informers.Watching).Should(BeTrue())
	return r
}

type flakyAPI struct {
	*site
	next http.RoundTripper
}

func (f flakyAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	if f.apiRequests.Add(1); f.apiDown.Load() {
		return nil, io.ErrClosedPipe
	}
	return f.next.RoundTrip(r)
}

func (s *site) wrap(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		message, _ := mcp.ParseMessage(body)
		if intercept := s.intercept.Load(); intercept == nil || !(*intercept)(w, r, message) {
			server.ServeHTTP(w, r)
		}
	})
}

// on intercepts the messages of one method.
func (s *site) on(method string, handle func(w http.ResponseWriter, r *http.Request, m mcp.Message) (answered bool)) {
	s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, m mcp.Message) bool {
		return m.Method == method && handle(w, r, m)
	}))
}

// requests stands for the approval broker, whose own part is tested in internal/call.
type requests struct{ waiting sync.Map }

func (r *requests) Waiting(id string) bool {
	_, waiting := r.waiting.Load(id)
	return waiting
}

func (r *requests) SessionLost(_ context.Context, lost v1alpha1.Conversation) {
	r.waiting.Delete(lost.ID)
}

package bridge

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/upstream"
	"toolbind.dev/toolbind/internal/rawjson"
)

// toolbind returns the client that the operator and the gateway use.
func (b *fixture) toolbind() *upstream.Client {
	target, err := url.Parse(b.url)
	b.Expect(err).NotTo(HaveOccurred())
	client := upstream.New(upstream.Config{URL: target, Transport: upstream.Bridge, HTTP: http.DefaultTransport, Name: "test"})
	b.t.Cleanup(client.Close)
	return client
}

func TestToolbindUsesAServerThatHasNoSessions(t *testing.T) {
	b := startBridge(t, Options{Command: []string{os.Args[0], "sessionless"}}, nil)
	client := b.toolbind()
	description, err := client.Describe(t.Context())
	b.Expect(err).NotTo(HaveOccurred())
	b.Expect(description.Revision).To(Equal(mcp.Revision20260728))
	b.Expect(description.Tools).To(HaveLen(1))

	pid := func(scope string) string {
		request := mcp.Request{Method: mcp.MethodCallTool, Params: rawjson.Raw([]byte(`{"name":"pid"}`))}
		result, err := client.Exchange(t.Context(), &upstream.Call{Request: request, Scope: scope}, nil)
		b.Expect(err).NotTo(HaveOccurred())
		return string(result.Get("structuredContent", "pid").Raw())
	}
	b.Expect(pid("one")).To(And(Equal(pid("one")), Not(Equal(pid("another")))))
}

func TestToolbindReportsWhyACommandFailed(t *testing.T) {
	b := startBridge(t, Options{Command: []string{"sh", "-c", "exit 7"}}, nil)
	_, err := b.toolbind().Describe(t.Context())
	b.Expect(err).To(MatchError(ContainSubstring(`"sh" ended before it answered (exit status 7)`)))
}

func TestToolbindKnowsThatACallMayHaveRunInAProcessThatDied(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	client := b.toolbind()
	_, err := client.Exchange(t.Context(), &upstream.Call{Method: "exit"}, nil)
	failure, ok := errors.AsType[*upstream.Failure](err)
	b.Expect(ok && failure.Sent).To(BeTrue(), "%v", err)

	_, err = client.Exchange(t.Context(), &upstream.Call{Method: "pid"}, nil)
	b.Expect(err).NotTo(HaveOccurred())
}

func TestToolbindServesMoreCallersThanThereAreProcesses(t *testing.T) {
	b := startBridge(t, Options{MaxSessions: 3}, func(t *timing) { t.rest, t.queue = defaultTiming().rest, time.Minute })
	client := b.toolbind()
	var callers sync.WaitGroup
	for i := range 9 {
		callers.Go(func() {
			call := &upstream.Call{Method: "pid", Scope: fmt.Sprint(i)}
			for range 20 {
				if _, err := client.Exchange(t.Context(), call, nil); err != nil {
					t.Errorf("caller %d: %v", i, err)
				}
			}
		})
	}
	callers.Wait()
}

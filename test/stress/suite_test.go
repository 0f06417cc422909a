//go:build stress

// Package stress_test floods gateways from one tenant. No process may pass 80% of its Pod's memory limit, and every call of
// a second tenant must succeed meanwhile.
package stress_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/procfs"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/run"
	"toolbind.dev/toolbind/test/crm"
	"toolbind.dev/toolbind/test/stack"
)

const (
	mebibyte = 1 << 20
	// podLimit is that of the manifests in config/manager.
	podLimit = 1024 * mebibyte
)

var (
	toolbind *stack.Stack
	// neighbour is the second tenant. Its results have 2 MiB.
	neighbour stack.Agent
)

func TestStress(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	RunSpecs(t, "Stress")
}

var _ = BeforeSuite(func(ctx context.Context) {
	// In a Pod each process finds this from its cgroup.
	GinkgoT().Setenv("GOMEMLIMIT", fmt.Sprint(podLimit*run.HeapPercent/100))
	toolbind = must(stack.Start(ctx, stack.Options{Gateways: 2, GatewayArgs: []string{"--drain-delay=0s"}}))
	DeferCleanup(toolbind.Stop)
	_, neighbour = tenant(ctx, serving(crm.Options{}, "tools/call", textOf(2*mebibyte, asJSON)), "")
})

var _ = JustBeforeEach(func(ctx context.Context) {
	for _, gateway := range toolbind.Gateways { // for a fresh peak
		Expect(gateway.Restart(ctx)).To(Succeed())
	}
	calling, stop := context.WithCancel(context.Background())
	var calls sync.WaitGroup
	var answers []stack.Result
	calls.Go(func() {
		defer GinkgoRecover()
		for ; calling.Err() == nil; time.Sleep(200 * time.Millisecond) {
			result := must(neighbour.Call(context.Background(), "echo", "{}"))
			answers = append(answers, brief(result))
		}
	})
	DeferCleanup(func() {
		stop()
		calls.Wait()
		Expect(answers).To(HaveEach(haveBytes(2 * mebibyte)))
		for _, process := range toolbind.Processes() {
			peak := must(must(procfs.NewProc(process.PID())).NewStatus()).VmHWM
			AddReportEntry(fmt.Sprintf("%s peaked at %d MiB", process.Name, peak/mebibyte))
			Expect(peak).To(BeNumerically("<=", podLimit*80/100), process.Name)
		}
	})
})

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// tenant returns a caller in a new namespace, whose binding has every tool of a server, and more rules for them.
func tenant(ctx context.Context, server *crm.Server, rules string) (namespace string, agent stack.Agent) {
	GinkgoHelper()
	namespace = must(toolbind.NewNamespace(ctx, "tenant"))
	Expect(toolbind.Apply(ctx, namespace, server.Manifest("crm"), `{apiVersion: toolbind.dev/v1alpha1, kind: ToolBinding, metadata: {name: agent},
  spec: {approvals: {hold: 2m}, servers: [{name: crm, tools: [{name: "*", `+rules+`}]}]}}`)).To(Succeed())
	return namespace, must(toolbind.Agent(ctx, namespace, "agent"))
}

// answer writes the response to the request with an id.
type answer func(w http.ResponseWriter, r *http.Request, id string)

// serving starts a CRM that gives its own answers for one method.
func serving(options crm.Options, method string, own answer) *crm.Server {
	options.Wrap = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if request, _ := rawjson.Parse(body); request.Get("method").Text() == method {
				own(w, r, request.Get("id").Source())
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		})
	}
	server := must(crm.Start(options))
	DeferCleanup(server.Close)
	return server
}

type framing int

const (
	asJSON framing = iota
	asChunks
	asEvent
)

func resultOf(result string, how framing) answer {
	return func(w http.ResponseWriter, _ *http.Request, id string) {
		start, end := `{"jsonrpc":"2.0","id":`+id+`,"result":`, "}"
		switch w.Header().Set("Content-Type", "application/json"); how {
		case asJSON:
			w.Header().Set("Content-Length", fmt.Sprint(len(start)+len(result)+len(end)))
		case asEvent:
			w.Header().Set("Content-Type", "text/event-stream")
			start, end = "data: "+start, end+"\n\n"
		}
		for _, part := range []string{start, result, end} {
			_, _ = io.WriteString(w, part)
		}
	}
}

func textOf(size int, how framing) answer {
	return resultOf(`{"content":[{"type":"text","text":"`+strings.Repeat("x", size)+`"}]}`, how)
}

// brief puts the length of a large text in its place.
func brief(result stack.Result) stack.Result {
	if result.Raw = ""; len(result.Text) > 1024 {
		result.Text = fmt.Sprint(len(result.Text), " bytes")
	}
	return result
}

func haveBytes(size int) OmegaMatcher { return HaveField("Text", fmt.Sprint(size, " bytes")) }

// together starts n calls. The function that it returns waits for what they give.
func together[T any](n int, call func(i int) T) func() []T {
	results := make([]T, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() {
			defer GinkgoRecover()
			results[i] = call(i)
		})
	}
	return func() []T { calls.Wait(); return results }
}

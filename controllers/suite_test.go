package controllers_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	"toolbind.dev/toolbind/internal/run"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/internal/text"
)

const gatewayURL = "https://toolbind.example.com"

// The specs share one API server and one operator, and each has a namespace of its own.
var (
	cluster  *testenv.Cluster
	operator *runningOperator
	logs     lines
)

func TestControllers(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(25 * time.Millisecond)
	SetDefaultConsistentlyDuration(time.Second)
	SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
	RunSpecs(t, "Controllers")
}

var _ = BeforeSuite(func(ctx SpecContext) {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(io.MultiWriter(GinkgoWriter, &logs), nil)))
	var err error
	cluster, err = testenv.Start(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(cluster.Stop)
	operator = startOperator(cluster.Operator)
	DeferCleanup(func() { operator.stop() })
})

// runningOperator is run.Operator with a record of what it asks of the API server.
type runningOperator struct {
	stop             func()
	metrics, probes  string
	audit            lines
	writes, refusals lines
}

func startOperator(identity *rest.Config, args ...string) *runningOperator {
	GinkgoHelper()
	o := &runningOperator{metrics: must(testenv.FreeAddress()), probes: must(testenv.FreeAddress())}
	options, flags := run.OperatorOptions{Audit: &o.audit}, pflag.NewFlagSet("operator", pflag.ContinueOnError)
	options.AddFlags(flags)
	Expect(flags.Parse(append([]string{
		"--namespace", testenv.Namespace, "--gateway-url", gatewayURL + "/",
		"--bridge-image", "toolbind:test", "--metrics-address", o.metrics, "--probe-address", o.probes,
		"--webhook-address", cluster.WebhookAddress, "--webhook-host", testenv.WebhookHost,
	}, args...))).To(Succeed())
	if !flags.Changed("allow-destinations") {
		options.AllowDestinations = []string{"127.0.0.1"}
	}

	config := rest.CopyConfig(identity)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{o, next} })
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer GinkgoRecover()
		Expect(run.Operator(ctx, config, options)).To(Succeed())
	})
	o.stop = func() {
		cancel()
		running.Wait()
	}
	Eventually(func() (string, error) { return fetch("http://" + o.probes + "/readyz") }).Should(Equal("ok"))
	return o
}

// withoutOperator stops the shared operator while act runs.
func withoutOperator(act func()) {
	operator.stop()
	defer func() { operator = startOperator(cluster.Operator) }()
	act()
}

var _ = AfterEach(func() {
	Expect(operator.refusals.with("")).To(BeEmpty(), "the shipped RBAC lacks a right")
})

type recorder struct {
	operator *runningOperator
	next     http.RoundTripper
}

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !strings.Contains(request.URL.Path, "/leases") {
		fmt.Fprintln(&r.operator.writes, request.Method, request.URL.Path)
	}
	response, err := r.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusForbidden {
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte("cannot")) {
			fmt.Fprintln(&r.operator.refusals, request.Method, request.URL.Path)
		}
	}
	return response, err
}

type lines struct{ text.Buffer }

// with returns the lines that hold every one of the parts.
func (l *lines) with(parts ...string) []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(l.String())), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func fetch(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

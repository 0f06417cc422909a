//go:build upgrade

package upgrade_test

import (
	"fmt"
	"io/fs"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/config"
	"toolbind.dev/toolbind/test/stack"
)

const approverName = "alice"

// installation is a stack that starts as the last release, with a stand-in for the gateways' Service.
type installation struct {
	*stack.Stack
	oldManifests fs.FS
	approver     client.Client
	// serviceURL passes each request to the next endpoint. It never retries, so an agent sees every failure.
	serviceURL string

	mu        sync.Mutex
	endpoints []*stack.Process
	requests  int
}

func installRelease(r release) *installation {
	i := &installation{oldManifests: os.DirFS(filepath.Join(r.dir, "config"))}
	i.Stack = must(stack.Start(ctx, stack.Options{
		Gateways: 2, GatewayArgs: []string{"--drain-delay=2s"},
		BeforeLaunch: func(s *stack.Stack) error {
			for _, process := range s.Processes() {
				process.Binary = r.binary
			}
			return s.ReplaceManifests(ctx, config.Manifests, i.oldManifests)
		},
	}))
	DeferCleanup(i.Stop)
	i.approver = must(i.ClientFor(i.User(approverName)))
	i.endpoints = slices.Clone(i.Gateways)
	service := httptest.NewServer(&httputil.ReverseProxy{Rewrite: i.route, FlushInterval: -1})
	DeferCleanup(service.Config.Close)
	i.serviceURL = service.URL
	return i
}

func (i *installation) route(r *httputil.ProxyRequest) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.requests++
	r.SetURL(&url.URL{Scheme: "http", Host: strings.TrimPrefix(i.endpoints[i.requests%len(i.endpoints)].URL, "http://")})
}

func (i *installation) setEndpoints(gateways ...*stack.Process) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.endpoints = slices.Clone(gateways)
}

// printWarnings shows the warnings and errors of every process, including those that were replaced.
func (i *installation) printWarnings() {
	for _, path := range must(filepath.Glob(filepath.Join(i.Dir, "*.log"))) {
		for line := range strings.Lines(string(must(os.ReadFile(path)))) {
			if !strings.Contains(line, `"level":"INFO"`) {
				GinkgoWriter.Print(filepath.Base(path), ": ", line)
			}
		}
	}
}

// step is one step of an upgrade.
type step struct {
	name string
	run  func(*installation)
}

var applyManifests = step{"applying the new manifests", func(i *installation) {
	Expect(i.ReplaceManifests(ctx, i.oldManifests, config.Manifests)).To(Succeed())
}}

// The operator is stopped first, because the API server knows only one address for its webhook.
var replaceOperator = step{"replacing the operator", func(i *installation) {
	Expect(i.Operator.Terminate()).To(Succeed())
	i.Operator.Binary = i.Binary
	Expect(i.Operator.Start(ctx)).To(Succeed())
}}

// replaceGateway does what the Deployment does: the new replica starts at a new address before the old one is told to
// stop, and the old one gets requests until its readiness probe fails.
func replaceGateway(n int) step {
	return step{fmt.Sprintf("replacing gateway %d", n), func(i *installation) {
		old, replacement := i.Gateways[n], must(i.NewGateway(fmt.Sprintf("new-gateway-%d", n)))
		DeferCleanup(old.Kill)
		i.Gateways[n] = replacement
		Expect(replacement.Start(ctx)).To(Succeed())
		i.setEndpoints(append([]*stack.Process{old}, i.Gateways...)...)

		exited := make(chan error, 1)
		go func() { exited <- old.Terminate() }()
		Eventually(old.Ready).WithArguments(ctx).ShouldNot(Succeed())
		i.setEndpoints(i.Gateways...)
		Eventually(exited).Should(Receive(Succeed()))
	}}
}

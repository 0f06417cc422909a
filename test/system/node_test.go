package system_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/pause"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/test/stack"
)

// stdioArgument makes this test binary a stdio MCP server with the tool list_files.
const stdioArgument = "serve-files-on-stdio"

func init() {
	if !slices.Contains(os.Args, stdioArgument) {
		return
	}
	files := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1"}, nil)
	mcp.AddTool(files, &mcp.Tool{Name: "list_files"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "report.txt"}}}, nil, nil
	})
	_ = files.Run(context.Background(), &mcp.StdioTransport{})
	os.Exit(0)
}

// node stands in for the kubelet and the Service of one stdio server. It runs the Deployment's own command on loopback.
type node struct {
	key     client.ObjectKey
	address string
	command []string
	bridge  *exec.Cmd
}

// startNode hosts a Deployment of the spec's namespace, and returns a gateway that can reach it. That gateway and the
// operator send requests for Services to a loopback proxy, which passes them all to the bridge.
func startNode(deployment string) *stack.Process {
	GinkgoHelper()
	n := &node{key: client.ObjectKey{Namespace: ns, Name: deployment}, address: must(testenv.FreeAddress())}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Host = n.address },
		Transport:     &http.Transport{DisableKeepAlives: true},
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		FlushInterval: -1,
	})
	DeferCleanup(proxy.Config.Close)
	running, stop := context.WithCancel(ctx)
	var loop sync.WaitGroup
	loop.Go(func() {
		for pause.For(running, 50*time.Millisecond) == nil {
			_ = n.sync(running) // The Deployment comes and goes.
		}
		n.stopBridge()
	})
	DeferCleanup(func() { stop(); loop.Wait() })

	env := []string{"HTTP_PROXY=" + proxy.URL, "NO_PROXY=localhost"}
	allow := "--allow-destinations=" + deployment + "." + ns + ".svc"
	operator, gateway := system.Operator, must(system.NewGateway("gateway-of-"+ns))
	args := operator.Args
	DeferCleanup(func() error { operator.Args, operator.Env = args, nil; return operator.Restart(ctx) })
	DeferCleanup(gateway.Kill)
	operator.Args, operator.Env = slices.Concat(args, []string{allow, "--bridge-image=toolbind:test"}), env
	gateway.Args, gateway.Env = append(gateway.Args, allow), env
	Expect(operator.Restart(ctx)).To(Succeed())
	Expect(gateway.Start(ctx)).To(Succeed())
	return gateway
}

// sync restarts the bridge if the Deployment's command has changed, and reports it rolled out.
func (n *node) sync(ctx context.Context) error {
	var deployment appsv1.Deployment
	if err := system.Client.Get(ctx, n.key, &deployment); err != nil || deployment.Status.ObservedGeneration == deployment.Generation {
		return err
	}
	container := deployment.Spec.Template.Spec.Containers[0]
	if command := slices.Concat(container.Command[1:], container.Args); !slices.Equal(command, n.command) {
		n.stopBridge()
		args := slices.Clone(command)
		args[slices.Index(args, "--listen")+1] = n.address
		bridge := exec.Command(system.Binary, args...)
		if err := bridge.Start(); err != nil {
			return err
		}
		n.command, n.bridge = command, bridge
	}
	deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration: deployment.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1,
	}
	return system.Client.Status().Update(ctx, &deployment)
}

func (n *node) stopBridge() {
	if n.bridge != nil {
		_ = n.bridge.Process.Signal(os.Interrupt)
		_ = n.bridge.Wait()
	}
}

// Package toolbindtest runs Toolbind on your own envtest control plane, so that you can test an agent, or your
// manifests, against the real operator and gateway. Both run in the test's process, under the shipped RBAC and
// admission, and may dial loopback.
package toolbindtest

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/run"
	"toolbind.dev/toolbind/internal/testenv"
	"toolbind.dev/toolbind/internal/text"
	"toolbind.dev/toolbind/test/stack"
)

// Toolbind is a running operator and gateway. Each method that waits gives up after a minute, and says why.
type Toolbind struct {
	// Client is an administrator's, and knows Toolbind's kinds.
	Client client.Client

	cluster *testenv.Cluster
	gateway string
	audit   text.Buffer
	cancel  context.CancelFunc
	running *errgroup.Group
}

// Start installs Toolbind on the API server of an envtest.Environment, and returns when it is ready. config must be
// an administrator's. ctx bounds only the start.
func Start(ctx context.Context, config *rest.Config) (*Toolbind, error) {
	cluster, err := testenv.Install(ctx, config)
	if err != nil {
		return nil, err
	}
	var listen, peer, operatorProbe, gatewayProbe string
	for _, address := range []*string{&listen, &peer, &operatorProbe, &gatewayProbe} {
		if *address, err = testenv.FreeAddress(); err != nil {
			return nil, err
		}
	}
	t := &Toolbind{Client: cluster.Client, cluster: cluster, gateway: "http://" + listen}
	operator, gateway := run.OperatorOptions{Audit: &t.audit}, run.GatewayOptions{Audit: &t.audit}
	err = errors.Join(
		configure(operator.AddFlags, "--probe-address="+operatorProbe, "--leader-elect=false", "--gateway-url="+t.gateway,
			"--webhook-address="+cluster.WebhookAddress, "--webhook-host="+testenv.WebhookHost),
		configure(gateway.AddFlags, "--probe-address="+gatewayProbe, "--listen="+listen, "--peer-listen="+peer,
			"--peer-host=127.0.0.1", "--drain-delay=0s", "--drain-timeout=5s"))
	if err != nil {
		return nil, err
	}

	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	t.cancel = cancel
	t.running, life = errgroup.WithContext(life)
	t.running.Go(func() error { return run.Operator(life, cluster.Operator, operator) })
	t.running.Go(func() error { return run.Gateway(life, cluster.Gateway, gateway) })

	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer context.AfterFunc(life, giveUp)()
	err = errors.Join(stack.AwaitReady(ctx, "http://"+operatorProbe), stack.AwaitReady(ctx, "http://"+gatewayProbe), cluster.AwaitAdmission(ctx))
	if err != nil {
		return nil, fmt.Errorf("start Toolbind: %w", errors.Join(t.Stop(), err))
	}
	return t, nil
}

// configure gives options their defaults, as the binary would, and then the flags for this machine.
func configure(addFlags func(*pflag.FlagSet), args ...string) error {
	flags := pflag.NewFlagSet("toolbind", pflag.ContinueOnError)
	addFlags(flags)
	return flags.Parse(append(args, "--namespace="+testenv.Namespace, "--allow-destinations="+stack.Loopback, "--metrics-address="+run.Off))
}

// Stop ends the operator and the gateway. Call it before stopping the control plane.
func (t *Toolbind) Stop() error {
	t.cancel()
	return t.running.Wait()
}

// Apply applies YAML, each string of one or more documents, as "kubectl apply --server-side -n namespace" would.
func (t *Toolbind) Apply(ctx context.Context, namespace string, manifests ...string) error {
	return t.cluster.Apply(ctx, namespace, manifests...)
}

// Credential waits until a binding is Ready and served, and returns its URL and issued token.
func (t *Toolbind) Credential(ctx context.Context, namespace, binding string) (url, token string, err error) {
	agent, err := stack.AgentAt(ctx, t.cluster, []string{t.gateway}, namespace, binding)
	return agent.URL, agent.Token, err
}

// Connect opens a go-sdk session with a binding's Credential.
func (t *Toolbind) Connect(ctx context.Context, namespace, binding string) (*mcp.ClientSession, error) {
	url, token, err := t.Credential(ctx, namespace, binding)
	if err != nil {
		return nil, err
	}
	return stack.Agent{URL: url, Token: token}.Connect(ctx, "", nil)
}

// PendingRequest waits for an undecided ApprovalRequest in a namespace.
func (t *Toolbind) PendingRequest(ctx context.Context, namespace string) (*v1alpha1.ApprovalRequest, error) {
	return t.cluster.PendingRequest(ctx, namespace)
}

// Decide approves or denies a request as the administrator. The agent is told the comment, which may be empty.
func (t *Toolbind) Decide(ctx context.Context, request *v1alpha1.ApprovalRequest, decision v1alpha1.Decision, comment string) error {
	return testenv.Decide(ctx, t.Client, request.Namespace, request.Name, decision, comment)
}

// Audit returns the audit log so far. A line may come a moment after its call has returned.
func (t *Toolbind) Audit() string { return t.audit.String() }

// Package stack runs all of Toolbind on this machine: a real API server, and the real binary as the operator and as
// each gateway, under the shipped RBAC and admission. The components may dial loopback.
package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"toolbind.dev/toolbind/internal/testenv"
)

// Options shape a stack. The zero value has one gateway with default settings.
type Options struct {
	// Gateways is the number of gateway processes.
	Gateways int
	// OperatorArgs and GatewayArgs follow the flags that the stack sets, and so override them.
	OperatorArgs, GatewayArgs []string
	// Dir takes the binaries, kubeconfigs and logs, and is kept. Empty, a temporary directory does until Stop.
	Dir string
	// Intercept, if set, puts a proxy between each process ("operator", "gateway-0", …) and the API server. It
	// returns that proxy's handler; api forwards a request.
	Intercept func(process string, api http.Handler) http.Handler
	// BeforeLaunch, if set, runs when the API server is up and no process has started yet.
	BeforeLaunch func(*Stack) error
}

// Stack is a running Toolbind.
type Stack struct {
	*testenv.Cluster
	// Operator and Gateways are the processes. Their configurations are Cluster.Operator and Cluster.Gateway.
	Operator *Process
	Gateways []*Process
	// Dir holds the binaries, kubeconfigs and logs.
	Dir string
	// Binary is the path of toolbind, and Kubeconfig that of an administrator's kubeconfig.
	Binary, Kubeconfig string

	options Options
	proxies []*httptest.Server
}

// Start builds toolbind, starts everything, and returns when every process is ready. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Stack, error) {
	s := &Stack{options: options, Dir: options.Dir}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *Stack) start(ctx context.Context) (err error) {
	if s.Dir == "" {
		if s.Dir, err = os.MkdirTemp("", "toolbind-"); err != nil {
			return err
		}
	}
	var setup errgroup.Group
	setup.Go(func() (err error) { s.Binary, err = s.Build(ctx, "toolbind"); return err })
	setup.Go(func() (err error) { s.Cluster, err = testenv.Start(ctx); return err })
	if err := setup.Wait(); err != nil {
		return err
	}
	s.Kubeconfig = filepath.Join(s.Dir, "admin.kubeconfig")
	if err := testenv.WriteKubeconfig(s.Config, s.Kubeconfig); err != nil {
		return err
	}
	for i := range cmp.Or(s.options.Gateways, 1) {
		gateway, err := s.NewGateway(fmt.Sprintf("gateway-%d", i))
		if err != nil {
			return err
		}
		s.Gateways = append(s.Gateways, gateway)
	}
	if s.Operator, err = s.newProcess("operator", "operator", s.Cluster.Operator); err != nil {
		return err
	}
	// With an election, an operator that was killed would be missed until its lease ran out.
	s.Operator.Args = append(s.Operator.Args, "--leader-elect=false", "--gateway-url="+s.Gateways[0].URL,
		"--webhook-address="+s.WebhookAddress, "--webhook-host="+testenv.WebhookHost)
	s.Operator.Args = append(s.Operator.Args, s.options.OperatorArgs...)
	if s.options.BeforeLaunch != nil {
		if err := s.options.BeforeLaunch(s); err != nil {
			return err
		}
	}

	processes, ctx := errgroup.WithContext(ctx)
	processes.Go(func() error { return s.AwaitAdmission(ctx) })
	for _, process := range s.Processes() {
		processes.Go(func() error { return process.Start(ctx) })
	}
	return processes.Wait()
}

// NewGateway returns a gateway that has not started. Stop ends it only if it is among s.Gateways.
func (s *Stack) NewGateway(name string) (*Process, error) {
	gateway, err := s.newProcess(name, "gateway", s.Gateway)
	if err != nil {
		return nil, err
	}
	listen, listenErr := testenv.FreeAddress()
	peer, peerErr := testenv.FreeAddress()
	gateway.URL = "http://" + listen
	gateway.Args = append(gateway.Args, "--listen="+listen, "--peer-listen="+peer, "--peer-host=127.0.0.1")
	gateway.Args = append(gateway.Args, s.options.GatewayArgs...)
	return gateway, errors.Join(listenErr, peerErr)
}

// Processes returns the operator and the gateways.
func (s *Stack) Processes() []*Process {
	if s.Operator == nil {
		return s.Gateways
	}
	return append([]*Process{s.Operator}, s.Gateways...)
}

// GatewayURLs returns the base URL of each gateway.
func (s *Stack) GatewayURLs() (urls []string) {
	for _, gateway := range s.Gateways {
		urls = append(urls, gateway.URL)
	}
	return urls
}

// Stop kills every process and ends the control plane.
func (s *Stack) Stop() (err error) {
	for _, process := range s.Processes() {
		process.Kill()
	}
	for _, proxy := range s.proxies {
		proxy.CloseClientConnections()
		proxy.Close()
	}
	if s.Cluster != nil {
		err = s.Cluster.Stop()
	}
	if s.options.Dir == "" {
		err = errors.Join(err, os.RemoveAll(s.Dir))
	}
	return err
}

// Build puts "toolbind" or "kubectl-toolbind" into s.Dir/bin and returns its path. GOFLAGS applies.
func (s *Stack) Build(ctx context.Context, command string) (string, error) {
	path := filepath.Join(s.Dir, "bin", command)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	// Unlike "go build", "go run" caches the linked program, so only the first stack pays for the link.
	build := exec.CommandContext(ctx, "go", "run", "-exec", "cp -f", "toolbind.dev/toolbind/cmd/"+command, path)
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", command, err, output)
	}
	return path, nil
}

// Kubectl returns a kubectl command of the administrator's. It finds the plugin once Build has made it.
func (s *Stack) Kubectl(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.KubectlPath(), args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "KUBECACHEDIR="+filepath.Join(s.Dir, "cache"),
		"PATH="+filepath.Join(s.Dir, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
	return command
}

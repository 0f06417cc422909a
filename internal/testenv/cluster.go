// Package testenv runs a real API server with Toolbind's shipped CRDs, RBAC and admission installed. It has no
// kubelet, garbage collector or namespace controller, and it starts neither the operator nor a gateway.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"toolbind.dev/toolbind/api/v1alpha1"
)

const (
	// Namespace is where Toolbind is installed.
	Namespace = "toolbind-system"
	// WebhookHost is the name by which the API server calls the admission webhook.
	WebhookHost = "localhost"
)

// Cluster is an API server with Toolbind's manifests installed.
type Cluster struct {
	// Config and Client are an administrator's. The client has no cache.
	Config *rest.Config
	Client client.WithWatch
	// Operator and Gateway authenticate as the shipped ServiceAccounts.
	Operator, Gateway *rest.Config
	// WebhookAddress is where the operator must listen for admission. Until it does, no request can be decided.
	WebhookAddress string

	environment *envtest.Environment
	// dir holds the API server's keys, and etcd's data after a restore.
	dir string
}

// Start runs the control plane in $KUBEBUILDER_ASSETS and installs Toolbind's manifests.
func Start(ctx context.Context) (*Cluster, error) {
	// Only the first logger counts, so this keeps a caller's own. With none, controller-runtime prints a stack trace.
	log.SetLogger(logr.Discard())
	environment := &envtest.Environment{
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	// Real clusters may enforce this, and it needs rights that are easy to forget.
	environment.ControlPlane.GetAPIServer().Configure().Append("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	dir, err := makeRestartable(&environment.ControlPlane)
	if err != nil {
		return nil, err
	}
	config, err := environment.Start()
	if err != nil {
		err = fmt.Errorf("start the control plane (the Makefile's targets set KUBEBUILDER_ASSETS): %w", err)
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	cluster, err := Install(ctx, config)
	if err != nil {
		return nil, errors.Join(err, environment.Stop(), os.RemoveAll(dir))
	}
	cluster.environment, cluster.dir = environment, dir
	return cluster, nil
}

// Install puts Toolbind's manifests on an API server that runs on this machine.
func Install(ctx context.Context, admin *rest.Config) (*Cluster, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, fmt.Errorf("build the scheme: %w", err)
	}
	c := &Cluster{Config: admin}
	var err error
	if c.Client, err = client.NewWithWatch(admin, client.Options{Scheme: scheme}); err != nil {
		return nil, fmt.Errorf("connect to the API server: %w", err)
	}
	if c.WebhookAddress, err = FreeAddress(); err != nil {
		return nil, err
	}
	if err := c.installManifests(ctx); err != nil {
		return nil, err
	}
	if c.Operator, err = c.component(ctx, "toolbind-operator"); err != nil {
		return nil, err
	}
	if c.Gateway, err = c.component(ctx, "toolbind-gateway"); err != nil {
		return nil, err
	}
	return c, nil
}

// Stop ends the control plane, if Start began it.
func (c *Cluster) Stop() error {
	if c.environment == nil {
		return nil
	}
	return errors.Join(c.environment.Stop(), os.RemoveAll(c.dir))
}

// KubectlPath returns the kubectl that came with the control plane of Start.
func (c *Cluster) KubectlPath() string { return c.environment.ControlPlane.KubectlPath }

package testenv

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// makeRestartable gives a control plane ports and keys that outlast a stop, and returns the directory of the keys.
func makeRestartable(plane *envtest.ControlPlane) (dir string, err error) {
	etcdAddress, etcdErr := FreeAddress()
	apiAddress, apiErr := FreeAddress()
	if err := errors.Join(etcdErr, apiErr); err != nil {
		return "", err
	}
	plane.Etcd = &envtest.Etcd{URL: &url.URL{Scheme: "http", Host: etcdAddress}}
	api := plane.GetAPIServer()
	if api.Address, api.Port, err = net.SplitHostPort(apiAddress); err != nil {
		return "", err
	}
	// Without this, the API server waits a minute for open watches before it stops.
	api.Configure().Set("shutdown-watch-termination-grace-period", "1s")
	api.CertDir, err = os.MkdirTemp("", "toolbind-control-plane-")
	return api.CertDir, err
}

// EtcdURL returns the client URL of the etcd that Start began.
func (c *Cluster) EtcdURL() string { return c.environment.ControlPlane.Etcd.URL.String() }

// ReplaceEtcdData stops the API server and etcd, calls restore to make a data directory at a path that does not exist,
// and starts both on that data. Addresses and credentials stay the same.
func (c *Cluster) ReplaceEtcdData(restore func(dataDir string) error) error {
	plane := &c.environment.ControlPlane
	if err := plane.Stop(); err != nil {
		return fmt.Errorf("stop the control plane: %w", err)
	}
	plane.Etcd.DataDir = filepath.Join(c.dir, "etcd")
	if err := os.RemoveAll(plane.Etcd.DataDir); err != nil {
		return err
	}
	if err := restore(plane.Etcd.DataDir); err != nil {
		return fmt.Errorf("restore etcd's data: %w", err)
	}
	if err := plane.Etcd.Start(); err != nil {
		return fmt.Errorf("start etcd again: %w", err)
	}
	if err := plane.APIServer.Start(); err != nil {
		return fmt.Errorf("start the API server again: %w", err)
	}
	return nil
}

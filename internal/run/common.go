// Package run assembles the operator and the gateway from their flags.
package run

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

// Off, as an address, turns a listener off.
const Off = "0"

// HeapPercent is the share of its container's memory limit that a process lets garbage fill. The rest is for what the
// collector does not count, and for its delay.
const HeapPercent = 70

// Common holds the options that the operator and the gateway share. AddFlags sets their defaults.
type Common struct {
	Kubeconfig        string
	Namespace         string
	WatchNamespaces   []string
	AllowDestinations []string
	MetricsAddress    string
	ProbeAddress      string
	PprofAddress      string
	LogLevel          string
}

// AddFlags binds the options to flags.
func (c *Common) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Kubeconfig, "kubeconfig", "",
		"kubeconfig file (default $KUBECONFIG, ~/.kube/config, or the Pod's ServiceAccount)")
	flags.StringVar(&c.Namespace, "namespace", cmp.Or(os.Getenv("POD_NAMESPACE"), "toolbind-system"),
		"namespace that Toolbind is installed in")
	flags.StringSliceVar(&c.WatchNamespaces, "watch-namespaces", nil, "namespaces to serve (default all)")
	flags.StringSliceVar(&c.AllowDestinations, "allow-destinations", nil,
		"private CIDRs, addresses and host names that a URL in a spec may reach")
	flags.StringVar(&c.MetricsAddress, "metrics-address", ":9090", "address of /metrics; 0 turns it off")
	flags.StringVar(&c.ProbeAddress, "probe-address", ":8081", "address of /healthz and /readyz; 0 turns it off")
	flags.StringVar(&c.PprofAddress, "pprof-address", Off, "address of /debug/pprof, such as localhost:6060; 0 turns it off")
	flags.StringVar(&c.LogLevel, "log-level", "info", "debug, info or error")
}

// RESTConfig finds the cluster as kubectl does, or else from inside a Pod.
func (c *Common) RESTConfig() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.Kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster (set --kubeconfig or KUBECONFIG): %w", err)
	}
	return config, nil
}

// SetUpLogging sends the whole process's logs to w as JSON lines. Call it once, from main.
func (c *Common) SetUpLogging(w io.Writer) error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.LogLevel)); err != nil {
		return fmt.Errorf("--log-level must be debug, info or error: %w", err)
	}
	// client-go prints request bodies, Secrets among them, at levels below debug.
	handler := slog.NewJSONHandler(w, &slog.HandlerOptions{Level: max(level, slog.LevelDebug)})
	slog.SetDefault(slog.New(handler))
	ctrl.SetLogger(logr.FromSlogHandler(handler))
	klog.SetLogger(logr.FromSlogHandler(handler))
	return nil
}

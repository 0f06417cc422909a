package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"toolbind.dev/toolbind/internal/dial"
	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/seal"
	"toolbind.dev/toolbind/internal/version"
)

// process is what the operator and the gateway are both built on.
type process struct {
	ctrl.Manager
	// live reads and writes past the cache.
	live client.Client
	// registry is served at /metrics. Each process has its own, so that several can share a test binary.
	registry *prometheus.Registry
	guard    *dial.Guard
	// leases are those of Toolbind's namespace. When mark shows a gap, informers list again.
	leases    leases.LeaseInterface
	mark      *history.Mark
	informers *history.Informers
	keyring   atomic.Pointer[seal.Keyring]
	// keyWatchers are told after keyring changes.
	keyWatchers []chan event.GenericEvent
}

// newProcess builds a manager with a small cache, metrics, probes, the destination guard and the keyring. It is not
// ready until it has the keyring. adjust has the last word on the manager's options.
func (c *Common) newProcess(ctx context.Context, config *rest.Config, adjust func(*ctrl.Options)) (*process, error) {
	options, err := c.managerOptions(ctx)
	if err != nil {
		return nil, err
	}
	informers := &history.Informers{}
	options.Cache.NewInformer = informers.New
	adjust(&options)

	config = rest.CopyConfig(config)
	// The API server's priority and fairness does the throttling.
	config.QPS, config.RateLimiter = -1, nil
	config.UserAgent = "toolbind/" + version.String()
	p := &process{registry: prometheus.NewRegistry(), informers: informers}
	if p.Manager, err = ctrl.NewManager(config, options); err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	p.live, err = client.New(config, client.Options{
		Scheme: p.GetScheme(), Mapper: p.GetRESTMapper(), HTTPClient: p.GetHTTPClient(),
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	coordination, err := leases.NewForConfigAndClient(config, p.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	p.leases = coordination.Leases(c.Namespace)
	p.mark = history.NewMark(p.leases, clock.RealClock{}, informers.Relist)
	p.live = c.confine(p.live, options.Cache)
	if p.guard, err = dial.NewGuard(c.AllowDestinations, p.GetCache()); err != nil {
		return nil, err
	}
	return p, errors.Join(
		dial.IndexServices(ctx, p.GetFieldIndexer()),
		p.followKeyring(ctx, c.Namespace),
		p.serveMetrics(cmp.Or(c.MetricsAddress, Off)),
		p.AddHealthzCheck("ping", healthz.Ping))
}

func (c *Common) managerOptions(ctx context.Context) (ctrl.Options, error) {
	scheme, err := Scheme()
	if err != nil {
		return ctrl.Options{}, fmt.Errorf("registering kinds: %w", err)
	}
	options := ctrl.Options{
		Scheme:                 scheme,
		Logger:                 ctrl.LoggerFrom(ctx),
		Metrics:                metricsserver.Options{BindAddress: Off},
		HealthProbeBindAddress: c.ProbeAddress,
		PprofBindAddress:       c.PprofAddress,
		// Catalogs, counters and results are large, and are read by name when needed.
		Client: client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.ConfigMap{}}}},
	}
	options.Controller.SkipNameValidation = new(true)
	if len(c.WatchNamespaces) > 0 {
		options.NewCache = newConfinedCache
	}
	options.Cache, err = c.cacheOptions()
	return options, err
}

// keys returns the newest keyring, or nil before the first is seen.
func (p *process) keys() *seal.Keyring { return p.keyring.Load() }

// keyChanges returns a channel that fires once keys has a new keyring. Call it before Start.
func (p *process) keyChanges() <-chan event.GenericEvent {
	watcher := make(chan event.GenericEvent, 1)
	p.keyWatchers = append(p.keyWatchers, watcher)
	return watcher
}

// followKeyring keeps the last keyring that could be read: a damaged or deleted Secret stops no calls.
func (p *process) followKeyring(ctx context.Context, namespace string) error {
	key := client.ObjectKey{Namespace: namespace, Name: seal.SecretName}
	load := func(object any) {
		secret, ok := object.(*corev1.Secret)
		if !ok || client.ObjectKeyFromObject(secret) != key {
			return
		}
		keyring, err := seal.Parse(secret.Data[seal.SecretKey])
		if err != nil {
			p.GetLogger().Error(err, "The keyring cannot be read; restore its Secret from a backup", "secret", key)
			return
		}
		p.keyring.Store(keyring)
		for _, watcher := range p.keyWatchers {
			select {
			case watcher <- event.GenericEvent{Object: secret}:
			default: // It has yet to act on the last one, and will see this keyring then.
			}
		}
	}
	secrets, err := p.GetCache().GetInformer(ctx, &corev1.Secret{})
	if err == nil {
		_, err = secrets.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    load,
			UpdateFunc: func(_, object any) { load(object) },
		})
	}
	if err != nil {
		return fmt.Errorf("watching the keyring: %w", err)
	}
	return p.AddReadyzCheck("keyring", func(*http.Request) error {
		if p.keys() == nil {
			return fmt.Errorf("waiting for Secret %s, which the operator creates", key)
		}
		return nil
	})
}

func (p *process) serveMetrics(address string) error {
	if address == Off {
		return nil
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics",
		promhttp.HandlerFor(prometheus.Gatherers{metrics.Registry, p.registry}, promhttp.HandlerOpts{}))
	return p.Add(&manager.Server{
		Name:   "metrics",
		Server: &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second},
	})
}

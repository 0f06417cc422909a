package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/controllers"
	"toolbind.dev/toolbind/internal/admission"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/budget"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/history"
	"toolbind.dev/toolbind/internal/inputs"
	"toolbind.dev/toolbind/internal/trust"
)

// workers is how many objects of one kind are reconciled at once. Each mostly waits for the API server.
const workers = 16

// OperatorOptions configure Operator. AddFlags sets their defaults.
type OperatorOptions struct {
	Common
	GatewayURL     string
	LeaderElect    bool
	WebhookAddress string
	WebhookHost    string
	BridgeImage    string
	// Audit takes the audit log. Nil means stdout.
	Audit io.Writer
}

// AddFlags binds the options to flags.
func (o *OperatorOptions) AddFlags(flags *pflag.FlagSet) {
	o.Common.AddFlags(flags)
	flags.StringVar(&o.GatewayURL, "gateway-url", "",
		"URL at which agents reach the gateway (default http://toolbind-gateway.<namespace>.svc)")
	flags.BoolVar(&o.LeaderElect, "leader-elect", true, "let only one replica reconcile at a time")
	flags.StringVar(&o.WebhookAddress, "webhook-address", ":9443", "address of the admission webhook; 0 turns it off")
	flags.StringVar(&o.WebhookHost, "webhook-host", "",
		"host name by which the API server calls the webhook (default toolbind-webhook.<namespace>.svc)")
	flags.StringVar(&o.BridgeImage, "bridge-image", "", "Toolbind's own image, from which stdio servers get their bridge")
}

// Operator runs the controllers and the admission webhook until ctx ends.
func Operator(ctx context.Context, config *rest.Config, options OperatorOptions) (err error) {
	gatewayURL, err := options.gatewayURL()
	if err != nil {
		return err
	}
	bridges, err := labels.Parse(controllers.BridgeLabel)
	catalogs, catalogsErr := labels.Parse(catalog.Label)
	if err := errors.Join(err, catalogsErr); err != nil {
		return fmt.Errorf("selecting what to cache: %w", err)
	}
	certificate := &webhookCertificate{key: client.ObjectKey{Namespace: options.Namespace, Name: webhookSecret}}
	webhooks, err := certificate.newServer(options.WebhookAddress)
	if err != nil {
		return err
	}
	p, err := options.newProcess(ctx, config, func(o *ctrl.Options) {
		o.WebhookServer = webhooks
		o.Controller.MaxConcurrentReconciles = workers
		o.LeaderElection, o.LeaderElectionReleaseOnCancel = options.LeaderElect, true
		o.LeaderElectionNamespace, o.LeaderElectionID = options.Namespace, "toolbind-operator"
		for _, kind := range []client.Object{&appsv1.Deployment{}, &corev1.Pod{}, &networkingv1.NetworkPolicy{}} {
			o.Cache.ByObject[kind] = cache.ByObject{Label: bridges}
		}
		// Only their metadata is watched, to notice a loss.
		o.Cache.ByObject[&corev1.ConfigMap{}] = cache.ByObject{Label: catalogs}
		o.Cache.ByObject[&v1alpha1.ApprovalRequest{}] = cache.ByObject{Transform: approval.Strip}
	})
	if err != nil {
		return err
	}

	log := audit.New(cmp.Or[io.Writer](options.Audit, os.Stdout))
	defer func() { err = errors.Join(err, log.Close()) }()
	if err := options.addControllers(ctx, p, log, gatewayURL); err != nil {
		return fmt.Errorf("setting up the controllers (are the CRDs installed?): %w", err)
	}
	if options.WebhookAddress != Off {
		scratch, err := os.MkdirTemp("", "webhook-cert-")
		if err != nil {
			return fmt.Errorf("setting up the webhook: %w", err)
		}
		defer os.RemoveAll(scratch)
		host := cmp.Or(options.WebhookHost, "toolbind-webhook."+options.Namespace+".svc")
		if err := certificate.maintain(p, host, scratch); err != nil {
			return fmt.Errorf("setting up the webhook: %w", err)
		}
		decider := &admission.Decider{Client: p.live, Clock: clock.RealClock{}}
		p.GetWebhookServer().Register(admission.Path, &webhook.Admission{Handler: decider})
	}
	return p.Start(ctx)
}

func (o *OperatorOptions) gatewayURL() (string, error) {
	base := cmp.Or(strings.TrimSpace(o.GatewayURL), "http://toolbind-gateway."+o.Namespace+".svc")
	parsed, err := url.Parse(base)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil ||
		strings.ContainsAny(base, "?#") {
		return "", errors.New("--gateway-url must look like https://toolbind.example.com, with no password, query or fragment")
	}
	return strings.TrimRight(base, "/"), nil
}

func (o *OperatorOptions) addControllers(ctx context.Context, p *process, log *audit.Log, gatewayURL string) error {
	recordCache, recordErr := o.addConfigMapCache(p, trust.Label, o.Namespace)
	counterCache, counterErr := o.addConfigMapCache(p, budget.Label)
	if err := errors.Join(recordErr, counterErr); err != nil {
		return err
	}
	records := &trust.Store{Live: p.live, Cache: recordCache, Home: o.Namespace}
	leftovers := &controllers.Leftovers{
		Client: p.GetClient(), Live: p.live, Records: recordCache, Counters: counterCache, Catalogs: p.GetCache(), Namespace: o.Namespace,
	}
	recorder := p.GetEventRecorder("toolbind")
	loader := inputs.NewLoader(p.live)
	keyring := &controllers.KeyringReconciler{Live: p.live, Events: recorder, Namespace: o.Namespace}
	servers := &controllers.ServerReconciler{
		Client: p.GetClient(), Live: p.live, Events: recorder, Audit: log, KeysChanged: p.keyChanges(),
		Dialer: &connect.Dialer{Guard: p.guard, Keys: p.keys}, Namespace: o.Namespace, BridgeImage: o.BridgeImage,
		Records: records, RecordCache: recordCache,
	}
	bindings := &controllers.BindingReconciler{
		Client: p.GetClient(), Live: p.live, Events: recorder, Loader: loader,
		Keys: p.keys, KeysChanged: p.keyChanges(), GatewayURL: gatewayURL, Records: records, RecordCache: recordCache,
	}
	approvals := &controllers.ApprovalReconciler{
		Client: p.GetClient(), Live: p.live, Events: recorder, Audit: log, Clock: clock.RealClock{},
		Keys: p.keys, KeysChanged: p.keyChanges(), Namespace: o.Namespace,
	}
	notices := &controllers.NotifyReconciler{
		Client: p.GetClient(), Live: p.live, Events: recorder, Guard: p.guard, Clock: clock.RealClock{},
	}
	return errors.Join(
		p.registry.Register(controllers.NewMetrics(p.GetCache())),
		p.Add(&markFollower{p.mark}),
		keyring.SetupWithManager(p),
		servers.SetupWithManager(ctx, p),
		bindings.SetupWithManager(ctx, p),
		leftovers.SetupWithManager(ctx, p),
		approvals.SetupWithManager(ctx, p),
		notices.SetupWithManager(ctx, p))
}

// markFollower runs on every replica, since a standby's caches go stale after a restore too.
type markFollower struct{ mark *history.Mark }

func (f *markFollower) Start(ctx context.Context) error { return f.mark.Follow(ctx) }

func (*markFollower) NeedLeaderElection() bool { return false }

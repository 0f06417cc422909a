package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/gateway"
)

// GatewayOptions configure Gateway. AddFlags sets their defaults.
type GatewayOptions struct {
	Common
	Listen, PeerListen, PeerHost string
	ExternalURL                  string
	MaxStaleness, SessionIdle    time.Duration
	OIDC                         credential.OIDCOptions
	TLSCertFile, TLSKeyFile      string
	DrainDelay, DrainTimeout     time.Duration
	// Audit takes the audit log. Nil means stdout.
	Audit io.Writer
}

// AddFlags binds the options to flags.
func (o *GatewayOptions) AddFlags(flags *pflag.FlagSet) {
	o.Common.AddFlags(flags)
	flags.StringVar(&o.Listen, "listen", ":8080", "address that agents call")
	flags.StringVar(&o.PeerListen, "peer-listen", ":8443", "address that other replicas call; 0 turns it off, for a lone replica")
	flags.StringVar(&o.PeerHost, "peer-host", cmp.Or(os.Getenv("POD_IP"), "127.0.0.1"), "host at which other replicas reach this one")
	flags.StringVar(&o.ExternalURL, "external-url", "", "URL at which clients outside the cluster reach the gateway")
	flags.DurationVar(&o.MaxStaleness, "max-staleness", 5*time.Minute, "how long plain calls go on while the Kubernetes API cannot be reached")
	flags.DurationVar(&o.SessionIdle, "session-idle", 30*time.Minute, "how long a conversation's session with a server lasts with no call and no open request")
	flags.StringVar(&o.OIDC.Issuer, "oidc-issuer", "", "URL of the issuer whose users and groups may be subjects")
	flags.StringVar(&o.OIDC.Audience, "oidc-audience", "", "audience accepted at every binding, besides the binding's own URL")
	flags.StringVar(&o.OIDC.UsernameClaim, "oidc-username-claim", "sub", "claim that names the user")
	flags.StringVar(&o.OIDC.GroupsClaim, "oidc-groups-claim", "groups", "claim that lists the user's groups")
	flags.StringVar(&o.OIDC.CAFile, "oidc-ca-file", "", "certificates to trust for the issuer (default the system's)")
	flags.StringVar(&o.TLSCertFile, "tls-cert-file", "", "certificate to serve, read again when it changes (default plain HTTP)")
	flags.StringVar(&o.TLSKeyFile, "tls-key-file", "", "key of that certificate")
	flags.DurationVar(&o.DrainDelay, "drain-delay", 5*time.Second, "how long to go on serving after SIGTERM, while load balancers catch up")
	flags.DurationVar(&o.DrainTimeout, "drain-timeout", 90*time.Second, "how long to wait for open calls after that; keep it above every callTimeout")
}

// Gateway serves agents until ctx ends, and then drains.
func Gateway(ctx context.Context, config *rest.Config, options GatewayOptions) (err error) {
	if options.SessionIdle <= 0 {
		return errors.New("--session-idle must be a duration above zero, such as 30m")
	}
	p, err := options.newProcess(ctx, config, func(o *ctrl.Options) {
		o.Cache.ByObject[&v1alpha1.ApprovalRequest{}] = cache.ByObject{Transform: approval.Strip}
	})
	if err != nil {
		return err
	}
	listeners, err := options.listen(p)
	if err != nil {
		return err
	}
	defer listeners.close()
	tracer, flushTraces, err := newTracer(ctx)
	if err != nil {
		return err
	}
	log := audit.New(cmp.Or[io.Writer](options.Audit, os.Stdout))
	defer func() { err = errors.Join(err, log.Close(), flushTraces()) }()

	parts, err := options.parts(p)
	if err != nil {
		return err
	}
	parts.Audit, parts.Tracer, parts.PeerAddress = log, tracer, listeners.peerAddress
	g := gateway.New(parts)
	if err := errors.Join(g.SetupWithManager(ctx, p, p.keyChanges()), p.Add(parts.Heartbeat), p.AddReadyzCheck("draining", listeners.notDraining)); err != nil {
		return fmt.Errorf("watching bindings (are the CRDs installed?): %w", err)
	}

	// The caches outlive ctx: calls that are draining still need them.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	serving, stopServing := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() {
		defer stopServing()
		stopped <- p.Start(watching)
	}()
	err = listeners.serve(serving, g, options.DrainDelay, options.DrainTimeout)
	stopWatching()
	return errors.Join(err, <-stopped)
}

func (o *GatewayOptions) parts(p *process) (gateway.Options, error) {
	parts := gateway.Options{
		Cache: p.GetCache(), Live: p.live, Metrics: p.registry, Dialer: &connect.Dialer{Guard: p.guard, Keys: p.keys},
		Mark: p.mark, Informers: p.informers, Leases: p.leases, SessionIdle: o.SessionIdle,
	}
	parts.Home = o.Namespace
	var err error
	parts.Authenticator, err = credential.NewAuthenticator(credential.Options{
		Cluster: p.GetConfig(), MaxStaleness: o.MaxStaleness, ExternalURL: o.ExternalURL, OIDC: o.OIDC,
	})
	if err != nil {
		return parts, err
	}
	if external, err := url.Parse(o.ExternalURL); err == nil && external.Host != "" {
		parts.Origin = external.Scheme + "://" + external.Host
	}
	parts.Heartbeat = gateway.NewHeartbeat(p.mark, p.informers, o.MaxStaleness)
	parts.Replica, err = os.Hostname()
	return parts, err
}

package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"toolbind.dev/toolbind/internal/testenv"
)

// Main runs a package's tests on an API server with no operator, since gateways must be right without one. Admission,
// which has its own tests, is taken out.
func Main(m *testing.M, cluster **testenv.Cluster) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	gomega.SetDefaultEventuallyTimeout(time.Minute)
	ctx, code := context.Background(), 1
	started, err := testenv.Start(ctx)
	if *cluster = started; err == nil {
		if err = started.Client.DeleteAllOf(ctx, &admissionregistrationv1.MutatingWebhookConfiguration{}); err == nil {
			code = m.Run()
		}
		err = errors.Join(err, started.Stop())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

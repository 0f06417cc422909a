package credential

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/seal"
)

const gatewayURL = "https://tools.test"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is one binding, its Secret and a gateway's authenticator, on a clock that the test moves.
type world struct {
	testing.TB
	auth    *Authenticator
	clock   *clocktesting.FakeClock
	keys    *seal.Keyring
	binding *v1alpha1.ToolBinding
	secret  *corev1.Secret
}

func newWorld(t testing.TB, options Options, subjects ...v1alpha1.Subject) *world {
	w := &world{TB: t, clock: clocktesting.NewFakeClock(time.Now().Truncate(time.Second)), keys: seal.New(time.Now())}
	if options.Cluster == nil {
		options.Cluster = noClusterConfig(t)
	}
	options.Clock, options.ExternalURL = w.clock, gatewayURL+"/"
	w.auth = must(NewAuthenticator(options))
	w.binding = &v1alpha1.ToolBinding{
		Namespace: "sales", Name: "desk", UID: "uid-desk",
		Spec: v1alpha1.ToolBindingSpec{
			Subjects: subjects, Credential: &v1alpha1.Credential{Lifetime: &metav1.Duration{Duration: 100 * time.Hour}},
			RunTokens: v1alpha1.RunTokens{Users: []v1alpha1.Pattern{"operator-*"}},
		},
	}
	return w
}

// noClusterConfig fails the test if it is used.
func noClusterConfig(t testing.TB) *rest.Config {
	return &rest.Config{Host: "http://127.0.0.1", Transport: noCluster{t}}
}

type noCluster struct{ testing.TB }

func (n noCluster) RoundTrip(r *http.Request) (*http.Response, error) {
	n.Errorf("the API server was asked for %s", r.URL.Path)
	return nil, errors.ErrUnsupported
}

// neighbour is another binding with the same spec, behind the same gateway.
func (w *world) neighbour(name string) *world {
	other := *w
	other.binding, other.secret = w.binding.DeepCopy(), nil
	other.binding.Name, other.binding.UID = name, types.UID("another-"+name)
	return &other
}

// issue does what the operator would, and returns the Secret's token.
func (w *world) issue() string {
	w.Helper()
	var err error
	if w.secret, _, err = Issue(w.binding, w.secret, gatewayURL+w.binding.Path(), w.keys, w.clock.Now()); err != nil {
		w.Fatal(err)
	}
	return string(w.secret.Data[TokenKey])
}

func (w *world) access() *Access { return NewAccess(w.binding, w.secret, w.keys) }

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	} else if err != nil {
		return http.StatusInternalServerError
	}
	return http.StatusOK
}

func (w *world) expect(status int, token string) Identity {
	w.Helper()
	identity, err := w.auth.Authenticate(w.Context(), w.access(), token)
	if statusOf(err) != status || err != nil && len(token) > 20 && strings.Contains(err.Error(), token) {
		w.Errorf("got %d (%v), want %d", statusOf(err), err, status)
	}
	return identity
}

func (w *world) tryMint(parent, body string) (string, time.Time, error) {
	w.Helper()
	return w.auth.Mint(w.access(), w.expect(200, parent), parent, []byte(body))
}

func (w *world) mint(parent, body string) string {
	w.Helper()
	token, _, err := w.tryMint(parent, body)
	if err != nil {
		w.Fatal(err)
	}
	return token
}

package credential

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/testenv"
)

// link counts the TokenReviews on their way to the API server, and can be cut.
type link struct {
	next    http.RoundTripper
	reviews atomic.Int64
	cut     atomic.Bool
}

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	if l.cut.Load() {
		return nil, errors.New("the link is cut")
	}
	if strings.HasSuffix(r.URL.Path, "/tokenreviews") {
		l.reviews.Add(1)
	}
	return l.next.RoundTrip(r)
}

func TestServiceAccounts(t *testing.T) {
	t.Parallel()
	cluster := must(testenv.Start(t.Context()))
	t.Cleanup(func() { _ = cluster.Stop() })
	// setUp returns a gateway with the shipped rights, and a token of the ServiceAccount that its binding lists.
	setUp := func(t *testing.T) (*world, *link, string) {
		l, config := &link{}, rest.CopyConfig(cluster.Gateway)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { l.next = next; return l })
		w := newWorld(t, Options{Cluster: config, MaxStaleness: time.Minute}, v1alpha1.Subject{Kind: v1alpha1.SubjectServiceAccount, Name: "agent"})
		w.binding.Namespace = must(cluster.NewNamespace(t.Context(), "sales"))
		return w, l, must(cluster.Token(t.Context(), w.binding.Namespace, "agent", Audience))
	}

	t.Run("only a listed account with the audience passes", func(t *testing.T) {
		w, _, token := setUp(t)
		namespace := w.binding.Namespace
		if id := w.expect(200, token); id.Subject != "system:serviceaccount:"+namespace+":agent" {
			t.Errorf("got %+v", id)
		}
		w.expect(401, must(cluster.Token(t.Context(), namespace, "agent")))
		w.expect(401, edited(must(cluster.Token(t.Context(), namespace, "agent", "vault")), 1, `"vault"`, `"toolbind"`))
		w.expect(403, must(cluster.Token(t.Context(), namespace, "stranger", Audience)))
		namesake := must(cluster.Token(t.Context(), "default", "agent", Audience))
		w.expect(403, namesake)

		w.binding.Spec.Subjects = []v1alpha1.Subject{
			{Kind: v1alpha1.SubjectServiceAccount, Name: "agent", Namespace: "default"},
			{Kind: v1alpha1.SubjectUser, Name: "system:serviceaccount:" + namespace + ":agent"},
			{Kind: v1alpha1.SubjectGroup, Name: "system:serviceaccounts"},
		}
		w.expect(200, namesake)
		w.expect(403, token)
	})

	t.Run("one review serves all callers for ten seconds", func(t *testing.T) {
		w, link, token := setUp(t)
		for round := range int64(2) {
			var group sync.WaitGroup
			for range 50 {
				group.Go(func() { w.expect(200, token) })
			}
			group.Wait()
			if reviews := link.reviews.Load(); reviews != round+1 {
				t.Errorf("%d reviews after round %d", reviews, round)
			}
			w.clock.Step(reviewFreshFor)
		}
	})

	t.Run("bad tokens neither flood the API server nor lock out good ones", func(t *testing.T) {
		w, link, known := setUp(t)
		w.expect(200, known)
		w.clock.Step(reviewFreshFor)
		for i := range 500 {
			w.expect(401, edited(known, 1, `"jti":"`, fmt.Sprintf(`"jti":"%d`, i)))
		}
		if reviews := link.reviews.Load(); reviews != 21 {
			t.Errorf("500 bad tokens made %d reviews", reviews-1)
		}
		w.expect(200, known)
		for range 30 {
			w.expect(200, must(cluster.Token(t.Context(), w.binding.Namespace, "agent", Audience)))
		}
	})

	t.Run("an outage is bridged for the allowed staleness only", func(t *testing.T) {
		w, link, token := setUp(t)
		w.expect(200, token)
		link.cut.Store(true)
		w.expect(503, must(cluster.Token(t.Context(), w.binding.Namespace, "agent", Audience)))
		for range 5 {
			w.clock.Step(reviewFreshFor)
			w.expect(200, token)
		}
		w.clock.Step(reviewFreshFor)
		w.expect(503, token)
		link.cut.Store(false)
		w.expect(200, token)
	})

	t.Run("deleting the account ends its token and its run tokens", func(t *testing.T) {
		w, link, token := setUp(t)
		run := w.mint(token, `{"ttl":"24h"}`)
		if err := cluster.Client.Delete(t.Context(), &corev1.ServiceAccount{Namespace: w.binding.Namespace, Name: "agent"}); err != nil {
			t.Fatal(err)
		}
		// The API server has a cache of its own.
		if err := testenv.Await(t.Context(), func() error {
			w.clock.Step(reviewFreshFor)
			if _, err := w.auth.Authenticate(t.Context(), w.access(), run); statusOf(err) != 401 {
				return fmt.Errorf("the run token got %d", statusOf(err))
			}
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		w.expect(401, token)
		link.cut.Store(true)
		w.clock.Step(reviewFreshFor)
		w.expect(503, token)
	})
}

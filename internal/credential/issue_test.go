package credential

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/seal"
)

func TestAnIssuedTokenOpensOnlyItsBinding(t *testing.T) {
	w := newWorld(t, Options{})
	token := w.issue()
	if id := w.expect(200, token+"\r\n"); id.Subject != "binding:sales/desk" || id.User != id.Subject || id.RunToken || !id.Allows("any") {
		t.Errorf("got %+v", id)
	}
	want := `{"mcpServers":{"desk":{"type":"http","url":"https://tools.test/mcp/sales/desk","headers":{"Authorization":"Bearer ` + token + "\"}}}}\n"
	if got := string(w.secret.Data[ConfigKey]); got != want {
		t.Errorf("mcp.json is %s", got)
	}
	for _, wrong := range []string{"", token[:len(token)-1], token + "a", issuedPrefix, runPrefix, newToken(), "a.b.c", strings.Repeat("a", maxToken+1)} {
		w.expect(401, wrong)
	}

	other := w.neighbour("other")
	other.issue()
	other.expect(401, token)
	_, wrongErr := w.auth.Authenticate(t.Context(), other.access(), token)
	if _, err := w.auth.Authenticate(t.Context(), nil, token); !reflect.DeepEqual(err, wrongErr) {
		t.Errorf("a missing binding can be told from a wrong token: %v", err)
	}
}

func TestRenewalOverlaps(t *testing.T) {
	w := newWorld(t, Options{})
	first := w.issue()
	halfLife := w.clock.Now().Add(50 * time.Hour)
	w.clock.Step(49 * time.Hour)
	if again, renewAt, _ := Issue(w.binding, w.secret, gatewayURL+w.binding.Path(), w.keys, w.clock.Now()); !reflect.DeepEqual(again, w.secret) || !renewAt.Equal(halfLife) {
		t.Errorf("a settled Secret changed, or renews at %s", renewAt)
	}

	w.clock.Step(time.Hour)
	second := w.issue()
	if second == first {
		t.Fatal("not renewed at half life")
	}
	w.clock.Step(50*time.Hour - time.Second)
	w.expect(200, first)
	// The operator is down: tokens end all the same.
	w.clock.Step(time.Second)
	w.expect(401, first)
	w.expect(200, second)

	for range 10 {
		w.clock.Step(50 * time.Hour)
		w.issue()
	}
	if kept := len(readGrants(w.binding, w.secret, w.keys)); kept != 2 {
		t.Errorf("%d tokens are listed", kept)
	}
}

func TestAShortenedLifetimeReachesTokensThatAreOut(t *testing.T) {
	w := newWorld(t, Options{})
	old := w.issue()
	w.clock.Step(10 * time.Hour)
	w.binding.Spec.Credential.Lifetime.Duration = time.Hour
	if w.issue() == old {
		t.Error("not renewed")
	}
	w.expect(200, old)
	w.clock.Step(time.Hour)
	w.expect(401, old)
}

func TestRevocationEndsATokenAndItsRunTokens(t *testing.T) {
	for name, revoke := range map[string]func(*world){
		"the Secret is deleted":        func(w *world) { w.secret = nil },
		"a new Secret follows":         func(w *world) { w.secret = nil; w.issue() },
		"a finalizer holds the Secret": func(w *world) { w.secret.DeletionTimestamp = new(metav1.Now()) },
		"the token is edited away":     func(w *world) { delete(w.secret.Data, TokenKey); w.issue() },
		"the credential is renamed":    func(w *world) { w.binding.Spec.Credential.SecretName = "other" },
		"the binding is made again":    func(w *world) { w.binding.UID = "new"; w.issue() },
		"a backup brings it back":      func(w *world) { w.secret.OwnerReferences = nil },
		"a restored Secret is renewed": func(w *world) { w.secret.OwnerReferences = nil; w.expect(200, w.issue()) },
		"the keyring is replaced":      func(w *world) { w.keys = seal.New(time.Now()); w.issue() },
		"subjects replace the credential": func(w *world) {
			w.binding.Spec.Credential, w.binding.Spec.Subjects = nil, []v1alpha1.Subject{{Kind: v1alpha1.SubjectUser, Name: "u"}}
		},
		"the list of tokens is edited": func(w *world) {
			w.secret.Annotations[grantsAnnotation] = strings.Replace(w.secret.Annotations[grantsAnnotation], `"expiresAt":"2`, `"expiresAt":"3`, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, Options{})
			token := w.issue()
			run := w.mint(token, "")
			w.expect(200, run)
			revoke(w)
			w.expect(401, token)
			w.expect(401, run)
		})
	}
}

func TestSomeoneElsesSecretIsNeverAdopted(t *testing.T) {
	w := newWorld(t, Options{})
	other := w.neighbour("other")
	other.issue()
	w.issue()
	w.secret.Type = corev1.SecretTypeOpaque
	restored := other.secret.DeepCopy()
	restored.OwnerReferences = nil
	for _, existing := range []*corev1.Secret{{}, {Type: SecretType}, other.secret, restored, w.secret} {
		if _, _, err := Issue(w.binding, existing, gatewayURL, w.keys, w.clock.Now()); !errors.Is(err, ErrNameTaken) {
			t.Errorf("got %v", err)
		}
	}
}

func TestStoredTokensStillOpen(t *testing.T) {
	var stored struct {
		At       time.Time
		Keyring  json.RawMessage
		Secret   *corev1.Secret
		RunToken string
	}
	if err := json.Unmarshal(must(os.ReadFile("testdata/tokens-v1.json")), &stored); err != nil {
		t.Fatal(err)
	}
	w := newWorld(t, Options{})
	w.clock.SetTime(stored.At)
	w.keys, w.secret = must(seal.Parse(stored.Keyring)), stored.Secret.DeepCopy()
	w.expect(200, w.issue())
	if !reflect.DeepEqual(w.secret, stored.Secret) {
		t.Error("the Secret would be rewritten")
	}
	id := w.expect(200, stored.RunToken)
	if id.Run != "r1" || id.User != "operator-a" || id.Values["crm"] != "sealed" || !id.Allows("crm_search") || id.Allows("delete") {
		t.Errorf("got %+v", id)
	}
}

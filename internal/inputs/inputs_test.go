package inputs

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/testenv"
)

// fixture is an owner's namespace with the server crm, a tenant's namespace, and a loader with the gateway's rights.
type fixture struct {
	*testing.T
	*testenv.Cluster
	owner, tenant string
	gateway       client.Client
	loader        *Loader
	catalogReads  atomic.Int32
}

func TestInputs(t *testing.T) {
	cluster, err := testenv.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cluster.Stop() })
	for name, test := range map[string]func(*fixture){
		"a Secret must consent":                         secretsMustConsent,
		"only a change of inputs gives a new table":     tablesAreKept,
		"a namespace's labels give and withdraw access": consentFollowsLabels,
		"bindings share one read of a catalog":          catalogsAreShared,
		"a lost catalog closes, and heals":              lostCatalogHeals,
		"a change maps to the bindings that it touches": changesMapToBindings,
	} {
		t.Run(name, func(t *testing.T) { test(newFixture(t, cluster)) })
	}
}

func newFixture(t *testing.T, cluster *testenv.Cluster) *fixture {
	f := &fixture{T: t, Cluster: cluster}
	gateway, err := cluster.ClientFor(cluster.Gateway)
	f.must(err)
	f.gateway = gateway
	f.loader = NewLoader(interceptor.NewClient(gateway, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			f.catalogReads.Add(1)
			return c.Get(ctx, key, object)
		},
	}))
	f.owner, err = cluster.NewNamespace(t.Context(), "owner")
	f.must(err)
	f.tenant, err = cluster.NewNamespace(t.Context(), "tenant")
	f.must(err)
	f.apply(f.owner, "MCPServer", "crm", `{http: {url: "https://crm.example.com"}, allowedNamespaces: {from: Selector, selector: {matchLabels: {crm: "yes"}}},
  tools: [{name: "*", inject: [{header: X-Key, secretKeyRef: {name: key, key: k}}]}]}`)
	f.secret(f.owner, "key", "true", "", "owner's")
	f.discover()
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) apply(namespace, kind, name, spec string) {
	f.Helper()
	f.must(f.Apply(f.Context(), namespace, fmt.Sprintf("apiVersion: toolbind.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: %s", kind, name, spec)))
}

func (f *fixture) secret(namespace, name, label string, kind corev1.SecretType, value string) {
	f.Helper()
	secret := &corev1.Secret{
		Namespace: namespace, Name: name, Labels: map[string]string{v1alpha1.CredentialLabel: label},
		Type: kind, Data: map[string][]byte{"k": []byte(value)},
	}
	f.must(client.IgnoreNotFound(f.Client.Delete(f.Context(), secret)))
	f.must(f.Client.Create(f.Context(), secret))
}

func (f *fixture) discover() {
	var server v1alpha1.MCPServer
	f.must(f.Client.Get(f.Context(), client.ObjectKey{Namespace: f.owner, Name: "crm"}, &server))
	listing := catalog.Observe("2025-11-25", "", rawjson.Object(), []rawjson.Node{rawjson.Raw([]byte(`{"name":"search"}`))})
	c, _ := catalog.Advance(nil, &server.Status, listing, server.Spec.Drift)
	ref, err := catalog.Save(f.Context(), f.Client, &server, c)
	f.must(err)
	server.Status.Catalog = ref
	c.Report(&server.Status)
	f.must(f.Client.Status().Update(f.Context(), &server))
}

func (f *fixture) bind(namespace, name, fields string) *v1alpha1.ToolBinding {
	f.apply(namespace, "ToolBinding", name, `{servers: [{name: crm, namespace: `+f.owner+`, tools: [{name: search}], `+fields+`}]}`)
	b := &v1alpha1.ToolBinding{}
	f.must(f.Client.Get(f.Context(), client.ObjectKey{Namespace: namespace, Name: name}, b))
	return b
}

func (f *fixture) table(b *v1alpha1.ToolBinding) *binding.Table {
	f.Helper()
	table, err := f.loader.Table(f.Context(), f.gateway, b)
	f.must(err)
	return table
}

func secretsMustConsent(f *fixture) {
	f.secret(f.owner, "saved", "true", "", "\ufeff two words\r\n")
	f.secret(f.owner, "blank", "true", "", "\n")
	f.secret(f.owner, "unlabelled", "false", "", "x")
	f.secret(f.owner, "issued", "true", "toolbind.dev/issued", "x")
	for ref, want := range map[v1alpha1.SecretKeyRef]string{
		{Name: "saved", Key: "k"}:      "<two words>",
		{Name: "saved", Key: "other"}:  `SecretKeyMissing: Secret "saved" has no key "other"`,
		{Name: "blank", Key: "k"}:      `SecretKeyMissing: key "k" of Secret "blank" is empty`,
		{Name: "unlabelled", Key: "k"}: `SecretNotLabelled: Secret "unlabelled" lacks the label`,
		{Name: "issued", Key: "k"}:     `SecretNotLabelled: Secret "issued" is one of Toolbind's own`,
		{Name: "absent", Key: "k"}:     `SecretNotFound: Secret "absent" does not exist, or lacks the label`,
	} {
		value, err := SecretValue(f.Context(), f.gateway, f.owner, ref)
		got := "<" + value + ">"
		if problem, ok := errors.AsType[*Problem](err); ok {
			got = problem.Reason + ": " + problem.Message
		}
		if !strings.HasPrefix(got, want) {
			f.Errorf("%v: %s, %v", ref, got, err)
		}
	}
}

func tablesAreKept(f *fixture) {
	b := f.bind(f.owner, "desk", "")
	first := f.table(b)
	first.Report(&b.Status)
	f.must(f.Client.Status().Update(f.Context(), b))
	if f.table(b) != first {
		f.Error("reporting a table made another")
	}
	f.secret(f.owner, "key", "true", "", "rotated")
	rotated := f.table(b)
	if verdict, err := rotated.Check("search", rawjson.Object(), binding.Caller{}); err != nil || verdict.Header.Get("X-Key") != "rotated" {
		f.Errorf("after a rotation: %v, %v", verdict.Header, err)
	}
	if f.loader.Forget(client.ObjectKeyFromObject(b)); f.table(b) == rotated {
		f.Error("the table was not forgotten")
	}
	if f.table(f.bind(f.owner, "desk", "prefix: p_")).Lookup("p_search") == nil {
		f.Error("an edit of the binding had no effect")
	}
	f.apply(f.owner, "MCPServer", "crm", `{http: {url: "https://crm.example.com"}, tools: [{name: "*", deny: true}]}`)
	if len(f.table(f.bind(f.owner, "desk", "prefix: p_")).Tools) != 0 {
		f.Error("an edit of the server had no effect")
	}
}

func consentFollowsLabels(f *fixture) {
	b := f.bind(f.tenant, "desk", "")
	f.secret(f.tenant, "key", "true", "", "tenant's")
	for _, label := range []string{"no", "yes", "withdrawn"} {
		patch := client.RawPatch("application/merge-patch+json", fmt.Appendf(nil, `{"metadata":{"labels":{"crm":%q}}}`, label))
		f.must(f.Client.Patch(f.Context(), &corev1.Namespace{Name: f.tenant}, patch))
		verdict, err := f.table(b).Check("search", rawjson.Object(), binding.Caller{})
		if (err == nil) != (label == "yes") || (err == nil && verdict.Header.Get("X-Key") != "owner's") {
			f.Errorf("with crm=%s: %v, %v", label, verdict.Header, err)
		}
	}
}

func catalogsAreShared(f *fixture) {
	first := f.table(f.bind(f.owner, "first", ""))
	b := f.bind(f.owner, "second", "")
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			runtime.GC()
			if table, err := f.loader.Table(f.Context(), f.gateway, b); err != nil || table.Servers[0].Catalog != first.Servers[0].Catalog {
				f.Errorf("another copy of the catalog, or %v", err)
			}
		})
	}
	if group.Wait(); f.catalogReads.Load() != 1 {
		f.Errorf("%d reads", f.catalogReads.Load())
	}
}

func lostCatalogHeals(f *fixture) {
	now := time.Now()
	f.loader.now = func() time.Time { return now }
	f.must(f.Client.DeleteAllOf(f.Context(), &corev1.ConfigMap{}, client.InNamespace(f.owner)))
	b := f.bind(f.owner, "desk", "")
	table := f.table(b)
	if len(table.Tools) != 0 || table.RecheckAt.IsZero() || f.table(b) != table || f.catalogReads.Load() != 1 {
		f.Fatalf("%d tools, recheck at %v, %d reads", len(table.Tools), table.RecheckAt, f.catalogReads.Load())
	}
	f.discover()
	now = table.RecheckAt
	if table = f.table(b); len(table.Tools) != 1 || !table.RecheckAt.IsZero() {
		f.Errorf("it did not heal: %v", table.Problems)
	}
}

func changesMapToBindings(f *fixture) {
	f.bind(f.owner, "own", "")
	f.bind(f.tenant, "guest", "inject: [{argument: token, secretKeyRef: {name: mine, key: k}}]")
	f.apply(f.tenant, "ToolBinding", "other", `{servers: [{name: crm}]}`)
	cached, err := cache.New(f.Gateway, cache.Options{Scheme: f.Client.Scheme()})
	f.must(err)
	f.must(Index(f.Context(), cached))
	go func() { _ = cached.Start(f.Context()) }()
	cached.WaitForCacheSync(f.Context())
	for _, tt := range []struct {
		mapper                handler.MapFunc
		namespace, name, want string
	}{
		{BindingsOfServer(cached), f.owner, "crm", "guest own"},
		{BindingsOfServer(cached), f.tenant, "crm", "other"},
		{BindingsOfSecret(cached), f.owner, "key", "guest own"},
		{BindingsOfSecret(cached), f.tenant, "mine", "guest"},
		{BindingsOfSecret(cached), f.owner, "mine", ""},
		{BindingsOfNamespace(cached), "", f.tenant, "guest other"},
	} {
		var got []string
		for _, request := range tt.mapper(f.Context(), &metav1.PartialObjectMetadata{Namespace: tt.namespace, Name: tt.name}) {
			got = append(got, request.Name)
		}
		if slices.Sort(got); strings.Join(got, " ") != tt.want {
			f.Errorf("%s/%s maps to %v, want %s", tt.namespace, tt.name, got, tt.want)
		}
	}
}

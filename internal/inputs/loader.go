package inputs

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/trust"
)

// Loader compiles tables, and keeps the latest of each binding. It is safe for concurrent use.
type Loader struct {
	// Home, if set, is Toolbind's own namespace. A binding that has no status yet is then resolved under the name
	// history that is recorded there, so that no name moves before the operator has seen it.
	Home string

	live  client.Reader
	cache *binding.Cache
	now   func() time.Time
	reads singleflight.Group

	mu       sync.Mutex
	tables   map[types.NamespacedName]memo
	catalogs map[string]loaded
}

type memo struct {
	inputs [sha256.Size]byte
	table  *binding.Table
}

// NewLoader returns a loader that reads catalogs through live.
func NewLoader(live client.Reader) *Loader {
	return &Loader{
		live: live, cache: binding.NewCache(), now: time.Now,
		tables: map[types.NamespacedName]memo{}, catalogs: map[string]loaded{},
	}
}

// Table resolves a binding against the servers, namespaces and Secrets in from, which may be a cache and need only a Get
// that is safe for concurrent use. The same inputs give the same pointer. Ask again at the table's RecheckAt, if any.
func (l *Loader) Table(ctx context.Context, from client.Reader, b *v1alpha1.ToolBinding) (*binding.Table, error) {
	b, err := l.withRecordedNames(ctx, b)
	if err != nil {
		return nil, err
	}
	in := binding.Inputs{Binding: b, Now: l.now(), Cache: l.cache, Secrets: map[binding.SecretKey]binding.Secret{}}
	var lost bool
	if in.Servers, lost, err = l.sources(ctx, from, b); err != nil {
		return nil, err
	}
	var recheckAt time.Time
	if lost {
		recheckAt = in.Now.Add(retryLost)
	}
	for _, key := range binding.Secrets(b, in.Servers) {
		value, err := SecretValue(ctx, from, key.Namespace, key.SecretKeyRef)
		problem, ok := errors.AsType[*Problem](err)
		if err != nil && !ok {
			return nil, err
		}
		in.Secrets[key] = binding.Secret{Value: value, Problem: problem}
	}
	return l.compile(in, recheckAt)
}

func (l *Loader) withRecordedNames(ctx context.Context, b *v1alpha1.ToolBinding) (*v1alpha1.ToolBinding, error) {
	if l.Home == "" || !b.IsNew() {
		return b, nil
	}
	record, err := trust.Central(ctx, l.live, l.Home, trust.OfBinding(b))
	if record == nil {
		return b, err
	}
	recalled := *b
	recalled.Status.Names = record.Names
	return &recalled, nil
}

// Forget drops what is kept for a binding that is gone.
func (l *Loader) Forget(key types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.tables, key)
}

// sources reads a binding's servers side by side, since an approved call waits for them all. Lost is true if the
// catalog of any is.
func (l *Loader) sources(ctx context.Context, from client.Reader, b *v1alpha1.ToolBinding) (_ []binding.Source, lost bool, _ error) {
	sources, errs := make([]binding.Source, len(b.Spec.Servers)), make([]error, len(b.Spec.Servers))
	var reads sync.WaitGroup
	for i := range sources {
		reads.Go(func() { sources[i], errs[i] = l.source(ctx, from, b.Spec.Servers[i].Key(b.Namespace), b.Namespace) })
	}
	reads.Wait()
	for _, err := range errs {
		if errors.Is(err, catalog.ErrLost) {
			lost = true
		} else if err != nil {
			return nil, false, err
		}
	}
	return sources, lost, nil
}

func (l *Loader) source(ctx context.Context, from client.Reader, key types.NamespacedName, namespace string) (binding.Source, error) {
	server := &v1alpha1.MCPServer{}
	if err := from.Get(ctx, key, server); err != nil {
		if apierrors.IsNotFound(err) {
			return binding.Source{}, nil
		}
		return binding.Source{}, fmt.Errorf("read MCPServer %s: %w", key, err)
	}
	var tenant corev1.Namespace
	if server.Namespace != namespace && server.Spec.AllowedNamespaces.From == v1alpha1.NamespacesSelector {
		if err := from.Get(ctx, client.ObjectKey{Name: namespace}, &tenant); apierrors.IsNotFound(err) {
			return binding.Source{}, nil // no labels at all would satisfy a selector that only excludes
		} else if err != nil {
			return binding.Source{}, fmt.Errorf("read Namespace %s: %w", namespace, err)
		}
	}
	if !binding.Consents(server, namespace, tenant.Labels) {
		return binding.Source{}, nil
	}
	// Each table keeps its own copy.
	server.ManagedFields, server.Status.Tools, server.Status.Drift, server.Status.Superseded = nil, nil, nil, nil
	c, err := l.Catalog(ctx, server)
	return binding.Source{Object: server, Catalog: c}, err
}

func (l *Loader) compile(in binding.Inputs, recheckAt time.Time) (*binding.Table, error) {
	inputs, err := fingerprint(in)
	if err != nil {
		return nil, err
	}
	key := client.ObjectKeyFromObject(in.Binding)
	l.mu.Lock()
	last := l.tables[key]
	l.mu.Unlock()
	if last.inputs == inputs && (last.table.RecheckAt.IsZero() || in.Now.Before(last.table.RecheckAt)) {
		return last.table, nil
	}
	slim := *in.Binding
	slim.ManagedFields, slim.Status.Tools, slim.Status.Withheld = nil, nil, nil
	in.Binding = slim.DeepCopy()
	table := binding.Compile(in)
	if table.RecheckAt.IsZero() || (!recheckAt.IsZero() && recheckAt.Before(table.RecheckAt)) {
		table.RecheckAt = recheckAt
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tables[key] = memo{inputs, table}
	return table, nil
}

// fingerprint covers what a table depends on, and not the parts of a status that follow from the table.
func fingerprint(in binding.Inputs) ([sha256.Size]byte, error) {
	b := in.Binding
	parts := []any{b.UID, b.Generation, b.Spec, b.Status.Names}
	for _, source := range in.Servers {
		if parts = append(parts, source.Catalog != nil); source.Object != nil {
			server := source.Object
			ready := meta.FindStatusCondition(server.Status.Conditions, v1alpha1.ConditionReady)
			parts = append(parts, server.UID, server.Spec, server.Status.Catalog, server.Status.ProtocolVersion, server.Status.Sessions, ready)
		}
	}
	for _, key := range binding.Secrets(b, in.Servers) {
		parts = append(parts, []byte(in.Secrets[key].Value), in.Secrets[key].Problem)
	}
	data, err := json.Marshal(parts)
	if err != nil {
		return [sha256.Size]byte{}, fmt.Errorf("encode the inputs of ToolBinding %s/%s: %w", b.Namespace, b.Name, err)
	}
	return sha256.Sum256(data), nil
}

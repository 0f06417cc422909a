package run

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// confinedReader shows a hidden namespace as empty. The reader that it wraps would fail instead, so a binding that
// named a server there would never get a status, and none of its approved calls could be checked.
type confinedReader struct {
	inner client.Reader
	// hides is given the object or the list that is being read.
	hides func(namespace string, target any) bool
}

func (r confinedReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if r.hides(key.Namespace, object) {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return r.inner.Get(ctx, key, object, options...)
}

func (r confinedReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if r.hides((&client.ListOptions{}).ApplyOptions(options).Namespace, list) {
		return nil
	}
	return r.inner.List(ctx, list, options...)
}

func isUnwatched(options cache.Options, namespace string) bool {
	_, watched := options.DefaultNamespaces[namespace]
	return !watched && namespace != corev1.NamespaceAll
}

// confinedCache and confinedClient take Get and List from the confinedReader, which is embedded less deeply.
type (
	confinedCache struct {
		confinedReader
		wholeCache
	}
	confinedClient struct {
		confinedReader
		wholeClient
	}
	wholeCache  struct{ cache.Cache }
	wholeClient struct{ client.Client }
)

func newConfinedCache(config *rest.Config, options cache.Options) (cache.Cache, error) {
	inner, err := cache.New(config, options)
	if err != nil {
		return nil, fmt.Errorf("building the cache: %w", err)
	}
	hides := func(namespace string, _ any) bool { return isUnwatched(options, namespace) }
	return confinedCache{confinedReader{inner, hides}, wholeCache{inner}}, nil
}

// confine makes live reads agree with a cache that has these options. Toolbind still reads its own state in its own
// namespace, but a server or a binding there counts only if that namespace is watched.
func (c *Common) confine(live client.Client, options cache.Options) client.Client {
	if len(c.WatchNamespaces) == 0 {
		return live
	}
	hides := func(namespace string, target any) bool {
		switch target.(type) {
		case *v1alpha1.MCPServer, *v1alpha1.MCPServerList, *v1alpha1.ToolBinding, *v1alpha1.ToolBindingList:
			return isUnwatched(options, namespace)
		}
		return namespace != c.Namespace && isUnwatched(options, namespace)
	}
	return confinedClient{confinedReader{live, hides}, wholeClient{live}}
}

package run

import (
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// Scheme knows every kind that the operator and the gateway use.
func Scheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(
		v1alpha1.AddToScheme(scheme), corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme),
		networkingv1.AddToScheme(scheme), authenticationv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme))
}

// cacheOptions keeps in memory only what Toolbind reads. When confined, it lists nothing outside the watched
// namespaces but the Secrets of its own, which hold the keyring.
func (c *Common) cacheOptions() (cache.Options, error) {
	credentials, err := labels.Parse(v1alpha1.CredentialLabel)
	if err != nil {
		return cache.Options{}, fmt.Errorf("selecting Secrets: %w", err)
	}
	options := cache.Options{DefaultTransform: trim}
	secrets := cache.ByObject{Label: credentials}
	if len(c.WatchNamespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
		secrets.Namespaces = map[string]cache.Config{c.Namespace: {}}
	}
	for _, namespace := range c.WatchNamespaces {
		namespace = strings.TrimSpace(namespace)
		// The cache would take an empty name for every namespace.
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return cache.Options{}, fmt.Errorf("--watch-namespaces: %q is not the name of a namespace", namespace)
		}
		options.DefaultNamespaces[namespace] = cache.Config{}
		secrets.Namespaces[namespace] = cache.Config{}
	}
	options.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: secrets}
	return options, nil
}

// addConfigMapCache starts a cache for the metadata of ConfigMaps with one label, in the watched namespaces and any
// others that are given. The manager's cache can select ConfigMaps by only one label.
func (c *Common) addConfigMapCache(p *process, label string, others ...string) (cache.Cache, error) {
	options, err := c.cacheOptions()
	if err != nil {
		return nil, err
	}
	options.Scheme, options.Mapper, options.HTTPClient, options.ByObject = p.GetScheme(), p.GetRESTMapper(), p.GetHTTPClient(), nil
	options.NewInformer = p.informers.New
	if options.DefaultLabelSelector, err = labels.Parse(label); err != nil {
		return nil, fmt.Errorf("selecting ConfigMaps: %w", err)
	}
	if len(c.WatchNamespaces) > 0 {
		for _, namespace := range others {
			options.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	configMaps, err := cache.New(p.GetConfig(), options)
	if err != nil {
		return nil, fmt.Errorf("building the cache: %w", err)
	}
	return configMaps, p.Add(earlyCache{configMaps})
}

// earlyCache makes the manager start a cache with its own, before any controller.
type earlyCache struct{ cache.Cache }

func (c earlyCache) GetCache() cache.Cache { return c.Cache }

// trim drops the bulky parts of an object that no reader of the cache looks at.
func trim(cached any) (any, error) {
	object, ok := cached.(metav1.Object)
	if !ok {
		return cached, nil
	}
	object.SetManagedFields(nil)
	switch object := object.(type) {
	case *corev1.Service, *corev1.Namespace:
		object.SetAnnotations(nil)
	case *corev1.Pod:
		object.Spec = corev1.PodSpec{}
	case *v1alpha1.MCPServer, *v1alpha1.ToolBinding:
		// Only their status is ever written, which leaves annotations alone.
		delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	return object, nil
}

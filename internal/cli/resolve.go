package cli

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
)

// standIn takes the place of a Secret's value. It passes for a string, a number and a header.
const standIn = "1"

// compileOffline resolves a binding without reading any Secret.
func compileOffline(toolBinding *v1alpha1.ToolBinding, servers []binding.Source) *binding.Table {
	secrets := map[binding.SecretKey]binding.Secret{}
	for _, key := range binding.Secrets(toolBinding, servers) {
		secrets[key] = binding.Secret{Value: standIn}
	}
	return binding.Compile(binding.Inputs{Binding: toolBinding, Servers: servers, Secrets: secrets, Now: time.Now()})
}

// lenientReader stands in for the Secrets that its user may not read.
type lenientReader struct {
	client.Reader
	// mu guards keys, which are those that the binding, and the servers read so far, refer to.
	mu      sync.Mutex
	keys    []binding.SecretKey
	stoodIn bool
}

func (r *lenientReader) Get(ctx context.Context, name client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := r.Reader.Get(ctx, name, object, options...)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch object := object.(type) {
	case *v1alpha1.MCPServer:
		r.keys = append(r.keys, binding.OwnerSecrets(object)...)
	case *corev1.Secret:
		if apierrors.IsForbidden(err) {
			r.stoodIn = true
			object.Labels, object.Data = map[string]string{v1alpha1.CredentialLabel: "true"}, map[string][]byte{}
			for _, key := range r.keys {
				object.Data[key.Key] = []byte(standIn)
			}
			return nil
		}
	}
	return err
}

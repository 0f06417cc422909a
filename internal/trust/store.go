package trust

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const dataKey = "trust.json.gz"

// Store keeps each record in two ConfigMaps that have no owner, so that the garbage collector leaves them. The central
// copy, in Toolbind's own namespace, outlives the subject's namespace. The local copy goes into that namespace's backups.
type Store struct {
	Live client.Client
	// Cache has the metadata of ConfigMaps with Label.
	Cache client.Reader
	// Home is Toolbind's own namespace.
	Home string

	// saved maps a name to what Save last left in its copies, so that a settled object costs no request.
	saved sync.Map
}

type name struct {
	kind string
	key  types.NamespacedName
}

type saved struct {
	subject Subject
	digest  string
	// central and local are resource versions.
	central, local string
}

// Save makes both copies say what the record does. It writes only one that is missing or says something else.
func (s *Store) Save(ctx context.Context, subject Subject, record Record) error {
	central, local := subject.central(s.Home), subject.local()
	next := saved{subject, record.digest(), s.cachedVersion(ctx, central), s.cachedVersion(ctx, local)}
	last, known := s.saved.Load(name{subject.Kind, subject.Key})
	if last == next {
		return nil
	}
	var centralErr, localErr error
	next.central, centralErr = s.put(ctx, central, centralLabel, subject, record)
	next.local, localErr = s.put(ctx, local, subject.localLabel(), subject, record)
	if err := errors.Join(centralErr, localErr); err != nil {
		return err
	}
	s.saved.Store(name{subject.Kind, subject.Key}, next)
	// A server that is edited takes its trust to its new destination. Otherwise each new image would leave a record.
	if before, _ := last.(saved); known && before.subject.UID == subject.UID && before.subject != subject {
		key := before.subject.central(s.Home)
		return s.delete(ctx, &corev1.ConfigMap{Namespace: key.Namespace, Name: key.Name})
	}
	return nil
}

// Forget drops what is kept in memory for an object that is gone. Its record stays.
func (s *Store) Forget(kind string, key types.NamespacedName) { s.saved.Delete(name{kind, key}) }

// cachedVersion returns "" if the cache cannot tell, and Save then asks the API server.
func (s *Store) cachedVersion(ctx context.Context, key client.ObjectKey) string {
	cached := NewMetadata()
	_ = s.Cache.Get(ctx, key, cached)
	return cached.ResourceVersion
}

// put returns the copy's resource version.
func (s *Store) put(ctx context.Context, key client.ObjectKey, label string, subject Subject, record Record) (string, error) {
	found, err := read(ctx, s.Live, key)
	if err != nil {
		return "", err
	}
	object := &corev1.ConfigMap{Namespace: key.Namespace, Name: key.Name}
	if found != nil {
		object = found.object
		if found.digest() == record.digest() && object.Labels[Label] == label && object.Annotations[subjectAnnotation] == subject.annotation() {
			return object.ResourceVersion, nil
		}
	}
	packed, err := record.pack()
	if err != nil {
		return "", err
	}
	metav1.SetMetaDataLabel(&object.ObjectMeta, Label, label)
	object.Annotations = map[string]string{subjectAnnotation: subject.annotation()}
	object.Data, object.BinaryData = nil, map[string][]byte{dataKey: packed}
	if found == nil {
		err = s.Live.Create(ctx, object)
	} else {
		err = s.Live.Update(ctx, object)
	}
	if err != nil {
		return "", fmt.Errorf("writing trust record %s: %w", key, err)
	}
	return object.ResourceVersion, nil
}

func (s *Store) delete(ctx context.Context, object *corev1.ConfigMap) error {
	if err := s.Live.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting trust record %s: %w", client.ObjectKeyFromObject(object), err)
	}
	return nil
}

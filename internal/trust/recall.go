package trust

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/catalog"
)

// maxLocal bounds the local copies that are read at once. Discarding those brings the next.
const maxLocal = 8

// Copy is one stored record.
type Copy struct {
	Record
	object *corev1.ConfigMap
}

// Past is what earlier objects of a subject's name and destination have left.
type Past struct {
	// Central is read only for a new object. Nobody but Toolbind writes it.
	Central *Copy
	// Local are in the subject's namespace, newest first. Whoever can write ConfigMaps there may have written them.
	Local []*Copy
}

// All returns the copies, the most reliable first.
func (p Past) All() []*Copy {
	if p.Central == nil {
		return p.Local
	}
	return append([]*Copy{p.Central}, p.Local...)
}

// Recall reads a subject's past. For an object that has its own state already, it finds only local copies that have
// arrived since, and makes no request unless the cache shows one.
func (s *Store) Recall(ctx context.Context, subject Subject, isNew bool) (past Past, err error) {
	from := s.Cache
	if isNew {
		from = s.Live
		if past.Central, err = Central(ctx, s.Live, s.Home, subject); err != nil {
			return Past{}, err
		}
	}
	list := NewMetadataList()
	if err := from.List(ctx, list, client.InNamespace(subject.Key.Namespace), client.MatchingLabels{Label: subject.localLabel()}); err != nil {
		return Past{}, fmt.Errorf("listing trust records: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b metav1.PartialObjectMetadata) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	for _, item := range list.Items {
		of, ok := SubjectOf(&item, s.Home)
		if !ok || of.UID == subject.UID || of.Destination != subject.Destination || item.DeletionTimestamp != nil || len(past.Local) == maxLocal {
			continue
		}
		found, err := read(ctx, s.Live, client.ObjectKeyFromObject(&item))
		if err != nil {
			return Past{}, err
		} else if found != nil {
			past.Local = append(past.Local, found)
		}
	}
	return past, nil
}

// Central reads the copy in Toolbind's own namespace. It returns nil if there is none.
func Central(ctx context.Context, live client.Reader, home string, subject Subject) (*Copy, error) {
	return read(ctx, live, subject.central(home))
}

// read takes a record that it cannot open for one that trusts nothing. To skip it would trust everything.
func read(ctx context.Context, live client.Reader, key client.ObjectKey) (*Copy, error) {
	found := &Copy{object: &corev1.ConfigMap{}}
	err := live.Get(ctx, key, found.object)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading trust record %s: %w", key, err)
	}
	if found.Record, err = unpack(found.object.BinaryData[dataKey]); err != nil {
		slog.WarnContext(ctx, "A trust record cannot be read, so it trusts nothing", "configMap", key.String(), "error", err)
		found.Record = Record{Tools: &catalog.Trust{}}
	}
	return found, nil
}

// Discard deletes local copies, once the subject's status and its own record have what they said.
func (s *Store) Discard(ctx context.Context, past Past) error {
	for _, old := range past.Local {
		if err := s.delete(ctx, old.object); err != nil {
			return err
		}
	}
	return nil
}

// NewMetadataList returns an empty list for the metadata of ConfigMaps.
func NewMetadataList() *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{APIVersion: "v1", Kind: "ConfigMapList"}
}

// NewMetadata returns an empty object for the metadata of a ConfigMap.
func NewMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{APIVersion: "v1", Kind: "ConfigMap"}
}

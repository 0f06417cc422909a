package catalog

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"encoding/json/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// Label is on each ConfigMap of a catalog. Its value is the UID of the MCPServer.
const Label = "toolbind.dev/catalog"

const (
	dataKey  = "catalog.json.gz"
	maxBytes = 64 << 20
	maxChunk = 768 << 10
)

var (
	// ErrLost means that the ConfigMaps that a status names are gone, or do not match its digest.
	ErrLost = errors.New("the stored catalog is lost")
	// ErrTooLarge means that a catalog cannot be stored.
	ErrTooLarge = fmt.Errorf("the server's tool definitions come to more than %d MiB; make it offer fewer", maxBytes>>20)
)

// Stored returns the digest that Save would give the catalog. If it is the one in a status, there is nothing to write.
func (c *Catalog) Stored() (string, error) {
	data, err := c.encode(types.NamespacedName{})
	return Sum(data), err
}

// Save makes sure that the catalog is in ConfigMaps that the server owns, and returns the reference for its status.
// Their names follow from their content, so it writes only what is missing or damaged, and readers of the previous
// catalog are not disturbed. The client must read ConfigMaps live.
func Save(ctx context.Context, live client.Client, server *v1alpha1.MCPServer, c *Catalog) (*v1alpha1.CatalogRef, error) {
	data, err := c.encode(types.NamespacedName{})
	if err != nil {
		return nil, fmt.Errorf("encode the catalog: %w", err)
	}
	if len(data) > maxBytes {
		return nil, ErrTooLarge
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(data)
	if err := errors.Join(err, writer.Close()); err != nil {
		return nil, fmt.Errorf("compress the catalog: %w", err)
	}
	ref := &v1alpha1.CatalogRef{Digest: Sum(data)}
	for chunk := range slices.Chunk(packed.Bytes(), maxChunk) {
		configMap := newConfigMap(server, chunk)
		if err := put(ctx, live, server, configMap); err != nil {
			return nil, fmt.Errorf("store the catalog in ConfigMap %q: %w", configMap.Name, err)
		}
		ref.ConfigMaps = append(ref.ConfigMaps, configMap.Name)
	}
	return ref, nil
}

func newConfigMap(server *v1alpha1.MCPServer, chunk []byte) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		Namespace: server.Namespace, Name: configMapName(server.Name, string(server.UID), chunk),
		Labels:          map[string]string{Label: string(server.UID)},
		OwnerReferences: v1alpha1.OwnedBy("MCPServer", server),
		BinaryData:      map[string][]byte{dataKey: chunk},
	}
}

// configMapName includes the UID to keep a server that is made again clear of the ConfigMaps of the one before it,
// which may be awaiting collection.
func configMapName(server, uid string, chunk []byte) string {
	return NameStem(server) + "-catalog-" + strings.TrimPrefix(Sum(append([]byte(uid), chunk...)), "sha256:")[:16]
}

// NameStem shortens an object's name so that a ConfigMap's can start with it.
func NameStem(name string) string { return strings.TrimRight(name[:min(len(name), 200)], ".-") }

func put(ctx context.Context, live client.Client, server *v1alpha1.MCPServer, want *corev1.ConfigMap) error {
	var got corev1.ConfigMap
	switch err := live.Get(ctx, client.ObjectKeyFromObject(want), &got); {
	case apierrors.IsNotFound(err):
		return live.Create(ctx, want)
	case err != nil:
		return err
	case bytes.Equal(got.BinaryData[dataKey], want.BinaryData[dataKey]):
		return nil
	case !metav1.IsControlledBy(&got, server):
		return errors.New("it exists and belongs to something else; delete it")
	}
	got.Data, got.BinaryData = nil, want.BinaryData
	return live.Update(ctx, &got)
}

// Prune deletes the server's ConfigMaps that none of the references names. Call it once the status is written, and
// keep the previous reference too, for readers that have yet to see the new one.
func Prune(ctx context.Context, live client.Client, server *v1alpha1.MCPServer, keep ...*v1alpha1.CatalogRef) error {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
	if err := live.List(ctx, &list, client.InNamespace(server.Namespace), client.MatchingLabels{Label: string(server.UID)}); err != nil {
		return fmt.Errorf("list the stored catalogs: %w", err)
	}
	for _, item := range list.Items {
		kept := slices.ContainsFunc(keep, func(ref *v1alpha1.CatalogRef) bool { return ref != nil && slices.Contains(ref.ConfigMaps, item.Name) })
		if kept || !metav1.IsControlledBy(&item, server) {
			continue
		}
		if err := live.Delete(ctx, &corev1.ConfigMap{ObjectMeta: item.ObjectMeta}); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("delete ConfigMap %q: %w", item.Name, err)
		}
	}
	return nil
}

// Load reads the catalog that the server's status names. It returns nil if there is none yet.
func Load(ctx context.Context, live client.Reader, server *v1alpha1.MCPServer) (*Catalog, error) {
	ref := server.Status.Catalog
	if ref == nil {
		return nil, nil
	}
	var packed bytes.Buffer
	for _, name := range ref.ConfigMaps {
		var configMap corev1.ConfigMap
		switch err := live.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: name}, &configMap); {
		case apierrors.IsNotFound(err):
			return nil, fmt.Errorf("%w: ConfigMap %q is gone", ErrLost, name)
		case err != nil:
			return nil, fmt.Errorf("read ConfigMap %q: %w", name, err)
		}
		packed.Write(configMap.BinaryData[dataKey])
	}
	data, err := inflate(&packed)
	if err != nil || Sum(data) != ref.Digest {
		return nil, fmt.Errorf("%w: its ConfigMaps do not match status.catalog.digest", ErrLost)
	}
	var d document
	if err := json.Unmarshal(data, &d, sloppy()); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	c, err := d.catalog()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	return c, nil
}

func inflate(packed io.Reader) ([]byte, error) {
	reader, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, maxBytes))
}

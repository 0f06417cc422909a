package catalog

import (
	"context"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

var chunkName = regexp.MustCompile(`^(.+)-catalog-[0-9a-f]{16}$`)

// RestoredFor returns the name of the server whose catalog a ConfigMap with no owner held, or "".
func RestoredFor(configMap metav1.Object) string {
	match := chunkName.FindStringSubmatch(configMap.GetName())
	if match == nil || configMap.GetLabels()[Label] == "" || len(configMap.GetOwnerReferences()) > 0 {
		return ""
	}
	return match[1]
}

// Adopt gives a restored ConfigMap to the server if its status names it, and otherwise deletes it. It does neither
// unless the name follows from the label and the content, as Save makes it. The server must have been read live.
func Adopt(ctx context.Context, live client.Client, server *v1alpha1.MCPServer, name string) error {
	var configMap corev1.ConfigMap
	if err := live.Get(ctx, client.ObjectKey{Namespace: server.Namespace, Name: name}, &configMap); err != nil {
		return client.IgnoreNotFound(err)
	}
	if RestoredFor(&configMap) == "" || name != configMapName(server.Name, configMap.Labels[Label], configMap.BinaryData[dataKey]) {
		return nil
	}
	if ref := server.Status.Catalog; ref == nil || !slices.Contains(ref.ConfigMaps, name) {
		return client.IgnoreNotFound(live.Delete(ctx, &configMap, client.Preconditions{ResourceVersion: &configMap.ResourceVersion}))
	}
	configMap.Labels[Label], configMap.OwnerReferences = string(server.UID), v1alpha1.OwnedBy("MCPServer", server)
	return live.Update(ctx, &configMap)
}

package testenv

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// contents lists what Toolbind reads or makes in a namespace, apart from requests, in the order that Velero restores.
func (c *Cluster) contents(ctx context.Context, namespace string) (objects []*unstructured.Unstructured, _ error) {
	toolbind := v1alpha1.GroupVersion.String()
	for _, kind := range [][2]string{
		{"v1", "Secret"}, {"v1", "ConfigMap"}, {"v1", "Service"}, {"apps/v1", "Deployment"},
		{toolbind, "MCPServer"}, {"networking.k8s.io/v1", "NetworkPolicy"}, {toolbind, "ToolBinding"},
	} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind[0], "kind": kind[1] + "List"}}
		if err := c.Client.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, fmt.Errorf("list each %s: %w", kind[1], err)
		}
		for i := range list.Items {
			objects = append(objects, &list.Items[i])
		}
	}
	return objects, nil
}

// Backup returns a namespace's objects without their UIDs, owners, statuses or cluster addresses.
func (c *Cluster) Backup(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	objects, err := c.contents(ctx, namespace)
	for _, object := range objects {
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences", "managedFields"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		unstructured.RemoveNestedField(object.Object, "status")
		unstructured.RemoveNestedField(object.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(object.Object, "spec", "clusterIPs")
	}
	return objects, err
}

// Restore creates the objects of a backup that are of the given kinds, or all if none is given. It skips those that
// exist, as Velero does.
func (c *Cluster) Restore(ctx context.Context, backup []*unstructured.Unstructured, kinds ...string) error {
	for _, object := range backup {
		if len(kinds) > 0 && !slices.Contains(kinds, object.GetKind()) {
			continue
		}
		if err := c.Client.Create(ctx, object.DeepCopy(), client.FieldOwner("restore")); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("restore %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return nil
}

// RecreateNamespace deletes a namespace as the namespace controller would, and creates an empty one of that name.
func (c *Cluster) RecreateNamespace(ctx context.Context, name string) error {
	namespace := &corev1.Namespace{Name: name}
	if err := c.Client.Delete(ctx, namespace); err != nil {
		return err
	}
	err := Await(ctx, func() error {
		objects, err := c.contents(ctx, name)
		for _, object := range objects {
			err = errors.Join(fmt.Errorf("namespace %s is not empty", name), c.Client.Delete(ctx, object))
		}
		return err
	})
	if err := errors.Join(err, c.Client.Get(ctx, client.ObjectKey{Name: name}, namespace)); err != nil {
		return err
	}
	namespace.Spec.Finalizers = nil
	if err := c.Client.SubResource("finalize").Update(ctx, namespace); err != nil {
		return err
	}
	if err := c.Client.Create(ctx, &corev1.Namespace{Name: name}); err != nil {
		return err
	}
	// Admission goes by a cache of namespaces.
	return Await(ctx, func() error {
		return c.Client.Create(ctx, &corev1.ConfigMap{Namespace: name, Name: "trial"}, client.DryRunAll)
	})
}

// CollectGarbage does the garbage collector's job in a namespace: it deletes each object whose owners are all gone, and
// takes the owners that are gone out of the others.
func (c *Cluster) CollectGarbage(ctx context.Context, namespace string) error {
	return Await(ctx, func() error {
		objects, err := c.contents(ctx, namespace)
		for _, object := range objects {
			err = errors.Join(err, c.collect(ctx, object))
		}
		return err
	})
}

func (c *Cluster) collect(ctx context.Context, object *unstructured.Unstructured) error {
	var left []metav1.OwnerReference
	for _, ref := range object.GetOwnerReferences() {
		owner := &metav1.PartialObjectMetadata{APIVersion: ref.APIVersion, Kind: ref.Kind}
		err := c.Client.Get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: ref.Name}, owner)
		if err == nil && owner.UID == ref.UID {
			left = append(left, ref)
		} else if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	switch len(left) {
	case len(object.GetOwnerReferences()):
		return nil
	case 0:
		return c.Client.Delete(ctx, object, client.Preconditions{ResourceVersion: new(object.GetResourceVersion())})
	}
	object.SetOwnerReferences(left)
	return c.Client.Update(ctx, object)
}

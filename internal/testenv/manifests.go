package testenv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/config"
)

// ReplaceManifests goes from one version's manifests to another's as "helm upgrade" does: it applies the second set, and
// deletes the objects that only the first has. Each set is laid out like config.Manifests, which Start installs.
func (c *Cluster) ReplaceManifests(ctx context.Context, from, to fs.FS) error {
	installed, fromErr := readManifests(from)
	wanted, toErr := readManifests(to)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	for _, object := range installed {
		if slices.ContainsFunc(wanted, func(other *unstructured.Unstructured) bool {
			return other.GetKind() == object.GetKind() && client.ObjectKeyFromObject(other) == client.ObjectKeyFromObject(object)
		}) {
			continue
		}
		if err := c.Client.Delete(ctx, object); err != nil {
			return fmt.Errorf("delete %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return c.applyManifests(ctx, wanted)
}

func (c *Cluster) installManifests(ctx context.Context) error {
	objects, err := readManifests(config.Manifests)
	if err != nil {
		return err
	}
	return c.applyManifests(ctx, objects)
}

func readManifests(tree fs.FS) ([]*unstructured.Unstructured, error) {
	var manifests strings.Builder
	manifests.WriteString("{apiVersion: v1, kind: Namespace, metadata: {name: " + Namespace + "}}")
	for _, dir := range []string{"crd", "rbac", "webhook"} {
		err := fs.WalkDir(tree, dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || path.Base(name) == "kustomization.yaml" {
				return err
			}
			content, err := fs.ReadFile(tree, name)
			manifests.WriteString("\n---\n" + string(content))
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("read the shipped manifests: %w", err)
		}
	}
	return decode(manifests.String())
}

func (c *Cluster) applyManifests(ctx context.Context, objects []*unstructured.Unstructured) error {
	for _, object := range objects {
		if object.GetKind() == "MutatingWebhookConfiguration" {
			if err := c.redirectWebhooks(object); err != nil {
				return fmt.Errorf("point the webhook at this machine: %w", err)
			}
		}
		if err := c.apply(ctx, object); err != nil {
			return err
		}
	}
	for _, list := range []client.ObjectList{&v1alpha1.MCPServerList{}, &v1alpha1.ToolBindingList{}, &v1alpha1.ApprovalRequestList{}} {
		if err := Await(ctx, func() error { return c.Client.List(ctx, list) }); err != nil {
			return fmt.Errorf("install the CRDs: %w", err)
		}
	}
	return nil
}

// redirectWebhooks replaces each webhook's Service with a URL, since nothing routes to a Service here.
func (c *Cluster) redirectWebhooks(object *unstructured.Unstructured) error {
	_, port, err := net.SplitHostPort(c.WebhookAddress)
	if err != nil {
		return err
	}
	var configuration admissionregistrationv1.MutatingWebhookConfiguration
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &configuration); err != nil {
		return err
	}
	for i := range configuration.Webhooks {
		target := &configuration.Webhooks[i].ClientConfig
		*target = admissionregistrationv1.WebhookClientConfig{URL: new("https://" + net.JoinHostPort(WebhookHost, port) + *target.Service.Path)}
	}
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&configuration)
	return err
}

// AwaitAdmission waits until the API server has been told to trust the operator's webhook.
func (c *Cluster) AwaitAdmission(ctx context.Context) error {
	return Await(ctx, func() error {
		var configuration admissionregistrationv1.MutatingWebhookConfiguration
		if err := c.Client.Get(ctx, client.ObjectKey{Name: "toolbind"}, &configuration); err != nil {
			return err
		}
		for _, webhook := range configuration.Webhooks {
			if len(webhook.ClientConfig.CABundle) == 0 {
				return fmt.Errorf("the operator has not given webhook %s its CA", webhook.Name)
			}
		}
		return nil
	})
}

package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/pause"
)

// Await calls check until it returns nil. After a minute, or when ctx ends, it returns check's last error.
func Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		if pause.For(ctx, 25*time.Millisecond) != nil {
			return fmt.Errorf("gave up waiting: %w", err)
		}
	}
}

// NewNamespace creates a namespace whose name starts with prefix.
func (c *Cluster) NewNamespace(ctx context.Context, prefix string) (string, error) {
	namespace := &corev1.Namespace{GenerateName: prefix + "-"}
	err := c.Client.Create(ctx, namespace)
	return namespace.Name, err
}

// Apply applies YAML, each string of one or more documents, as "kubectl apply --server-side -n namespace" would.
func (c *Cluster) Apply(ctx context.Context, namespace string, manifests ...string) error {
	objects, err := decode(strings.Join(manifests, "\n---\n"))
	if err != nil {
		return err
	}
	for _, object := range objects {
		if object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		if err := c.apply(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) apply(ctx context.Context, object *unstructured.Unstructured) error {
	err := c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("testenv"), client.ForceOwnership)
	if err != nil {
		return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return nil
}

func decode(manifests string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("read YAML: %w", err)
		}
		if len(document.Raw) == 0 {
			continue
		}
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(document.Raw); err != nil {
			return nil, fmt.Errorf("read a manifest: %w", err)
		}
		objects = append(objects, object)
	}
}

// ReadyServer waits until an MCPServer's current spec is Ready.
func (c *Cluster) ReadyServer(ctx context.Context, namespace, name string) (*v1alpha1.MCPServer, error) {
	server := &v1alpha1.MCPServer{}
	return server, c.awaitReady(ctx, client.ObjectKey{Namespace: namespace, Name: name}, server, &server.Status.Observed)
}

// ReadyBinding waits until a ToolBinding's current spec is Ready.
func (c *Cluster) ReadyBinding(ctx context.Context, namespace, name string) (*v1alpha1.ToolBinding, error) {
	binding := &v1alpha1.ToolBinding{}
	return binding, c.awaitReady(ctx, client.ObjectKey{Namespace: namespace, Name: name}, binding, &binding.Status.Observed)
}

func (c *Cluster) awaitReady(ctx context.Context, key client.ObjectKey, object client.Object, status *v1alpha1.Observed) error {
	return Await(ctx, func() error {
		if err := c.Client.Get(ctx, key, object); err != nil {
			return err
		}
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		switch {
		case ready == nil || status.ObservedGeneration != object.GetGeneration():
			return fmt.Errorf("the operator has not seen %s", key)
		case ready.Status != metav1.ConditionTrue:
			return fmt.Errorf("%s is not Ready: %s: %s", key, ready.Reason, ready.Message)
		}
		return nil
	})
}

// Requests lists a namespace's ApprovalRequests.
func (c *Cluster) Requests(ctx context.Context, namespace string) ([]v1alpha1.ApprovalRequest, error) {
	var list v1alpha1.ApprovalRequestList
	err := c.Client.List(ctx, &list, client.InNamespace(namespace))
	return list.Items, err
}

// PendingRequest waits for an undecided ApprovalRequest in a namespace.
func (c *Cluster) PendingRequest(ctx context.Context, namespace string) (*v1alpha1.ApprovalRequest, error) {
	var pending *v1alpha1.ApprovalRequest
	err := Await(ctx, func() error {
		requests, err := c.Requests(ctx, namespace)
		for _, request := range requests {
			if request.Spec.Decision == "" && request.Status.Phase == v1alpha1.PhasePending {
				pending = &request
				return nil
			}
		}
		return errors.Join(fmt.Errorf("no request is pending in %s", namespace), err)
	})
	return pending, err
}

// Decide patches a decision into an ApprovalRequest, as whoever the client is.
func Decide(ctx context.Context, as client.Client, namespace, name string, decision v1alpha1.Decision, comment string) error {
	request := &v1alpha1.ApprovalRequest{Namespace: namespace, Name: name}
	patch := client.MergeFrom(request.DeepCopy())
	request.Spec.Decision, request.Spec.Comment = decision, comment
	return as.Patch(ctx, request, patch)
}

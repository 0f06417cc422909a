package controllers

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/trust"
)

// watchRecords queues the object of one kind whose record changes, or arrives from a backup. It skips the creation of
// an object's own record, for the reason that exceptCreation gives.
func watchRecords(records cache.Cache, home string, objects client.Reader, kind string) source.Source {
	isOwn := func(configMap client.Object) bool {
		subject, _ := trust.SubjectOf(configMap, home)
		current, err := subjectNow(context.Background(), objects, subject)
		return err == nil && current.UID == subject.UID
	}
	return source.Kind[client.Object](records, trust.NewMetadata(),
		handler.EnqueueRequestsFromMapFunc(func(_ context.Context, configMap client.Object) []ctrl.Request {
			if subject, ok := trust.SubjectOf(configMap, home); ok && subject.Kind == kind {
				return []ctrl.Request{{NamespacedName: subject.Key}}
			}
			return nil
		}),
		predicate.Or(exceptCreation(), predicate.Not(predicate.NewPredicateFuncs(isOwn))))
}

// subjectNow reads the object that has a subject's kind and name now.
func subjectNow(ctx context.Context, from client.Reader, subject trust.Subject) (trust.Subject, error) {
	if subject.Kind == trust.BindingKind {
		var b v1alpha1.ToolBinding
		err := from.Get(ctx, subject.Key, &b)
		return trust.OfBinding(&b), err
	}
	var server v1alpha1.MCPServer
	err := from.Get(ctx, subject.Key, &server)
	return trust.OfServer(&server), err
}

// warnUnrecorded tells of a record that was refused, and returns the error if a retry may help. The object works
// without its record, so this is no condition.
func warnUnrecorded(recorder events.EventRecorder, object client.Object, err error) error {
	tooLarge := errors.Is(err, trust.ErrTooLarge)
	if tooLarge || refusedByAPI(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		warn(recorder, object, "TrustNotRecorded", "what this object trusts may not outlive it; check the quotas and policies for ConfigMaps: "+err.Error())
	}
	if tooLarge {
		return nil
	}
	return err
}

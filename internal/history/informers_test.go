package history

import (
	"context"
	"net/url"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

func TestInformersWatchAgainSoonAfterALongOutage(t *testing.T) {
	for name, failure := range map[string]error{
		"refused":     &url.Error{Op: "Get", Err: syscall.ECONNREFUSED},
		"unavailable": apierrors.NewServiceUnavailable("starting"),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const outage = 4 * time.Minute
				back := time.Now().Add(outage)
				answer := func() error {
					if time.Now().Before(back) {
						return failure
					}
					return nil
				}
				var informers Informers
				go informers.New(&toolscache.ListWatch{
					ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
						return &corev1.SecretList{}, answer()
					},
					WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
						return watch.NewFake(), answer()
					},
				}, &corev1.Secret{}, 0, nil).RunWithContext(t.Context())

				if time.Sleep(outage - time.Millisecond); informers.Watching() {
					t.Error("watching during the outage")
				}
				if time.Sleep(2*reconnectEvery + time.Millisecond); !informers.Watching() {
					t.Error("not watching after the outage")
				}
			})
		})
	}
}

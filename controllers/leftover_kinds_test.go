package controllers

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/trust"
)

func TestTheNamespaceWithMostUnusedRecordsLosesItsOldest(t *testing.T) {
	record := func(namespace, name, unused string) metav1.PartialObjectMetadata {
		hash := sha256.Sum256([]byte("ToolBinding " + namespace + "/" + name + " "))
		return metav1.PartialObjectMetadata{
			Namespace: "home", Name: fmt.Sprintf("%s-trust-%x", name, hash[:16]), Labels: map[string]string{trust.Label: "central"},
			Annotations: map[string]string{"toolbind.dev/subject": "ToolBinding " + namespace + " " + name + " uid", unusedAnnotation: unused}}
	}
	records := []metav1.PartialObjectMetadata{
		record("quiet", "a", "2027-01-01T00:00:00Z"), record("busy", "used", ""),
		record("busy", "d", "2027-01-04T00:00:00Z"), record("busy", "b", "2027-01-02T00:00:00Z"), record("busy", "c", "2027-01-03T00:00:00Z"),
	}
	for limit, want := range map[int][]metav1.Object{4: nil, 2: {&records[3], &records[4]}} {
		if got := excessRecords(records, "home", limit); !slices.Equal(got, want) {
			t.Errorf("with room for %d, got %v", limit, got)
		}
	}
}

func TestALateRecordMovesNoNameOfAnEstablishedBinding(t *testing.T) {
	b := &v1alpha1.ToolBinding{CreationTimestamp: metav1.Now()}
	history := func(owner string) *v1alpha1.NameHistory {
		return &v1alpha1.NameHistory{Spec: binding.NamingDigest(b), Owners: map[string]string{"pay": owner}}
	}
	b.Status.ObservedGeneration, b.Status.Names = 1, history("0")
	past := trust.Past{Local: []*trust.Copy{{Names: history("1")}}}
	for age, want := range map[time.Duration]string{59 * time.Minute: "1", 61 * time.Minute: "0"} {
		if got := recallNames(b, past, b.CreationTimestamp.Add(age)).Owners["pay"]; got != want {
			t.Errorf("after %s the name is server %s's", age, got)
		}
	}
}

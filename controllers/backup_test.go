package controllers_test

import (
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/internal/trust"
)

func (t *tenant) configMaps(label string) []corev1.ConfigMap {
	GinkgoHelper()
	var list corev1.ConfigMapList
	Expect(cluster.Client.List(t.ctx, &list, client.InNamespace(t.namespace), client.HasLabels{label})).To(Succeed())
	return list.Items
}

func (t *tenant) localRecords() []corev1.ConfigMap { return t.configMaps(trust.Label) }

// centralRecords returns the records in Toolbind's own namespace that are about the tenant's objects.
func (t *tenant) centralRecords() []corev1.ConfigMap {
	return slices.DeleteFunc(home().localRecords(), func(record corev1.ConfigMap) bool {
		return !strings.Contains(record.Annotations["toolbind.dev/subject"], " "+t.namespace+" ")
	})
}

// prune deletes an object, and then what the garbage collector would.
func (t *tenant) prune(object client.Object) {
	GinkgoHelper()
	t.delete(object)
	Expect(cluster.CollectGarbage(t.ctx, t.namespace)).To(Succeed())
}

func (t *tenant) backup() []*unstructured.Unstructured {
	GinkgoHelper()
	return must(cluster.Backup(t.ctx, t.namespace))
}

func (t *tenant) restore(backup []*unstructured.Unstructured, kinds ...string) {
	GinkgoHelper()
	Expect(cluster.Restore(t.ctx, backup, kinds...)).To(Succeed())
}

// wipe deletes the namespace and creates it again, empty.
func (t *tenant) wipe() {
	GinkgoHelper()
	Expect(cluster.RecreateNamespace(t.ctx, t.namespace)).To(Succeed())
}

// moveToNewCluster returns a backup of the namespace, and leaves nothing of it, in Toolbind's own namespace either.
func (t *tenant) moveToNewCluster() []*unstructured.Unstructured {
	GinkgoHelper()
	backup := t.backup()
	t.wipe()
	Eventually(t.centralRecords).Should(Or(BeEmpty(), HaveEach(beUnused())))
	for _, record := range t.centralRecords() {
		t.delete(&record)
	}
	return backup
}

const unusedSince = "toolbind.dev/unused-since"

func beUnused() OmegaMatcher { return HaveField("Annotations", HaveKey(unusedSince)) }

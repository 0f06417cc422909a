package controllers_test

import (
	"crypto/sha256"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/connect"
	"toolbind.dev/toolbind/test/crm"
)

const (
	plainStdio = `stdio: {image: "files:1", command: [node, index.js]}`
	fullStdio  = `stdio: {image: "files:1", command: [node, index.js], args: [/data], resources: {limits: {cpu: "0.5", memory: 256Mi}},
    env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: KEY, valueFrom: {secretKeyRef: {name: s, key: k}}}],
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: s, secret: {secretName: s}},
      {name: c, configMap: {name: c}}, {name: tmp, emptyDir: {}}],
    volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]}`
)

// There is no kubelet here, so these specs write what one would report. The end-to-end tests run the Pod.
var _ = Describe("A stdio server", func() {
	var t *tenant
	BeforeEach(func() {
		t = newTenant()
		t.patch(&corev1.Namespace{Name: t.namespace},
			`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	})
	deployment := func() *appsv1.Deployment {
		GinkgoHelper()
		d := &appsv1.Deployment{}
		Eventually(func() error { return t.get("files-stdio", d) }).Should(Succeed())
		return d
	}
	podOf := func(d *appsv1.Deployment) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
		pod.Namespace, pod.Name = t.namespace, "files-stdio-0"
		return pod
	}

	It("runs in a Pod that restricted Pod Security admits, and that holds only its token's digest", func() {
		t.apply(serverManifest("files", fullStdio))
		server := t.server("files", inProgress, v1alpha1.ReasonPodNotReady, "files-stdio")
		pod := podOf(deployment())
		Expect(cluster.Client.Create(t.ctx, pod.DeepCopy(), client.DryRunAll)).To(Succeed())
		lax := pod.DeepCopy()
		lax.Spec.InitContainers[0].SecurityContext = nil
		Expect(cluster.Client.Create(t.ctx, lax, client.DryRunAll)).To(MatchError(ContainSubstring("violates PodSecurity")))

		token := connect.BridgeToken(storedKeyring(), server.UID)
		Expect(pod.Spec.Containers[0].Command).To(ContainElement(fmt.Sprintf("%x", sha256.Sum256([]byte(token)))))
		Expect(pod.String()).NotTo(ContainSubstring(token))
		Expect(pod.Spec.Containers[0].Args).To(Equal([]string{"node", "index.js", "/data"}))
		Expect(pod.Spec.AutomountServiceAccountToken).To(HaveValue(BeFalse()))

		service, policy := &corev1.Service{}, &networkingv1.NetworkPolicy{}
		Expect(t.get("files-stdio", service)).To(Succeed())
		Expect(t.get("files-stdio", policy)).To(Succeed())
		Expect(service.Spec.Selector).To(Equal(pod.Labels))
		Expect(policy.Spec.PodSelector.MatchLabels).To(Equal(pod.Labels))
	})

	It("restores an edited workload, drops what the spec drops, and goes when the spec has a URL", func() {
		t.apply(serverManifest("files", fullStdio))
		t.patch(deployment(), `{"spec":{"replicas":3}}`)
		Eventually(deployment).Should(HaveField("Spec.Replicas", HaveValue(BeEquivalentTo(1))))
		policy := &networkingv1.NetworkPolicy{ObjectMeta: t.meta("files-stdio")}
		t.patch(policy, `{"spec":{"ingress":[{}]}}`)
		Eventually(func() any { _ = t.get(policy.Name, policy); return policy.Spec.Ingress[0].From }).Should(HaveLen(1))

		t.apply(serverManifest("files", plainStdio))
		Eventually(deployment).Should(HaveField("Spec.Template.Spec.Volumes", HaveLen(2)))

		t.apply(startCRM(crm.Options{}).Manifest("files"))
		t.readyServer("files")
		for _, object := range []client.Object{&appsv1.Deployment{}, &corev1.Service{}, policy} {
			Eventually(t.get).WithArguments("files-stdio", object).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
		}
	})

	DescribeTable("shows its Pod's trouble", func(status string, parts ...string) {
		t.apply(serverManifest("files", plainStdio))
		pod := podOf(deployment())
		Expect(cluster.Client.Create(t.ctx, pod)).To(Succeed())
		Expect(cluster.Client.Status().Patch(t.ctx, pod, mergePatch(`{"status":`+status+`}`))).To(Succeed())
		server := t.server("files", inProgress, v1alpha1.ReasonPodNotReady, parts...)
		Expect(fmt.Sprint(server.Status)).NotTo(ContainSubstring("last words"))
	},
		Entry("a failed pull", `{"containerStatuses":[{"name":"server","image":"files:1","state":{"waiting":{"reason":"ImagePullBackOff"}}}]}`,
			`cannot pull image "files:1"`, "spec.stdio.image"),
		Entry("a failed pull of the bridge", `{"initContainerStatuses":[{"name":"copy-bridge","image":"toolbind:test","state":{"waiting":{"reason":"ErrImagePull"}}}]}`,
			"--bridge-image"),
		Entry("a crash", `{"containerStatuses":[{"name":"server","state":{"waiting":{"reason":"CrashLoopBackOff"}},
			"lastState":{"terminated":{"exitCode":137,"reason":"OOMKilled","message":"last words"}}}]}`, "exit code 137 (OOMKilled)", "kubectl logs"),
		Entry("a missing Secret", `{"containerStatuses":[{"name":"server","state":{"waiting":{"reason":"CreateContainerConfigError","message":"secret s not found"}}}]}`,
			"secret s not found"),
		Entry("no room", `{"conditions":[{"type":"PodScheduled","status":"False","message":"Insufficient memory"}]}`, "Insufficient memory"),
	)

	It("stalls on a spec that makes no valid Pod", func() {
		t.apply(serverManifest("files", `stdio: {image: "files:1", command: [node], volumeMounts: [{name: absent, mountPath: /data}]}`))
		t.server("files", failed, v1alpha1.ReasonPodNotReady, "absent", "spec.stdio")
	})

	It("never adopts a Service, but replaces its own forerunner's", func() {
		t.apply(`{apiVersion: v1, kind: Service, metadata: {name: files-stdio}, spec: {ports: [{port: 80}]}}`, serverManifest("files", plainStdio))
		server := t.server("files", failed, v1alpha1.ReasonNameTaken, `Service "files-stdio"`)
		theirs := &corev1.Service{}
		Expect(t.get("files-stdio", theirs)).To(Succeed())
		Expect(theirs.OwnerReferences).To(BeEmpty())

		t.delete(theirs)
		t.delete(server)
		t.apply(serverManifest("files", plainStdio))
		server = t.server("files", inProgress, v1alpha1.ReasonPodNotReady)
		policy := &networkingv1.NetworkPolicy{}
		Expect(t.get("files-stdio", policy)).To(Succeed())
		Expect(metav1.IsControlledBy(policy, server)).To(BeTrue())
	})
})

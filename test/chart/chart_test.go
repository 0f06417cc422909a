//go:build chart

// Package chart tests what helm and kubectl render, against each other and against a real API server.
package chart

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

func TestHelmAndKustomizeInstallTheSameObjects(t *testing.T) {
	g := NewWithT(t)
	fromKustomize := kustomize(g, "config/default")
	delete(fromKustomize, "Namespace//toolbind-system")
	fromHelm := helm(g, "toolbind-system")

	// The chart spells out these defaults.
	for _, component := range []string{"operator", "gateway"} {
		c := container(fromHelm["Deployment/toolbind-system/toolbind-"+component])
		g.Expect(c).To(HaveKeyWithValue("imagePullPolicy", "IfNotPresent"))
		delete(c, "imagePullPolicy")
	}
	gateway := container(fromHelm["Deployment/toolbind-system/toolbind-gateway"])
	g.Expect(gateway["args"]).To(ConsistOf("gateway", "--drain-timeout=90s"))
	gateway["args"] = []any{"gateway"}
	unstructured.RemoveNestedField(fromHelm["Service/toolbind-system/toolbind-gateway"].Object, "spec", "type")

	g.Expect(fromHelm).To(BeComparableTo(fromKustomize))
}

func TestAnOverlayAlsoSetsTheBridgeImage(t *testing.T) {
	g := NewWithT(t)
	operator := kustomize(g, "test/e2e/testdata/upgrade")["Deployment/toolbind-system/toolbind-operator"]
	g.Expect(nested(operator, "spec", "template", "metadata", "annotations", "toolbind.dev/bridge-image")).To(Equal("toolbind:e2e-next"))
}

func TestValuesReachTheObjects(t *testing.T) {
	g := NewWithT(t)
	objects := helm(g, "tools", "--values", "testdata/values.yaml")
	operator, gateway := objects["Deployment/tools/toolbind-operator"], objects["Deployment/tools/toolbind-gateway"]
	common := []any{"--log-level=debug", "--watch-namespaces=sales,support", "--allow-destinations=10.0.0.0/8,crm.internal"}

	g.Expect(container(operator)["args"]).To(ContainElements(append(common, "--gateway-url=https://tools.example.com")...))
	g.Expect(container(gateway)["args"]).To(ConsistOf(append(common, "gateway", "--drain-timeout=300s",
		"--external-url=https://tools.example.com", "--oidc-issuer=https://id.example.com", "--oidc-audience=agents",
		"--oidc-username-claim=email", "--oidc-groups-claim=teams", "--tls-cert-file=/tls/tls.crt", "--tls-key-file=/tls/tls.key",
		"--max-staleness=1m")...))
	g.Expect(container(gateway)).To(And(
		HaveKeyWithValue("image", "registry.example.com/toolbind:v1.2.3"),
		HaveKeyWithValue("env", ContainElements(HaveKeyWithValue("name", "POD_IP"), HaveKeyWithValue("name", "OTEL_EXPORTER_OTLP_ENDPOINT"))),
		HaveKeyWithValue("resources", And(HaveKey("requests"), HaveKeyWithValue("limits", HaveKeyWithValue("memory", "2Gi"))))))
	g.Expect(nested(gateway, "spec", "replicas")).To(BeEquivalentTo(3))
	g.Expect(nested(gateway, "spec", "template", "spec")).To(And(
		HaveKeyWithValue("terminationGracePeriodSeconds", BeEquivalentTo(310)), HaveKey("nodeSelector"), HaveKey("imagePullSecrets")))
	g.Expect(nested(operator, "spec", "template", "metadata")).To(And(
		HaveKeyWithValue("labels", HaveKeyWithValue("team", "platform")),
		HaveKeyWithValue("annotations", And(HaveKey("note"), HaveKeyWithValue("toolbind.dev/bridge-image", "registry.example.com/toolbind:v1.2.3")))))
	g.Expect(nested(objects["Service/tools/toolbind-gateway"], "spec")).To(And(
		HaveKeyWithValue("type", "LoadBalancer"), HaveKeyWithValue("ports", ConsistOf(HaveKeyWithValue("name", "https")))))
	for _, name := range []string{"ServiceMonitor/tools/toolbind", "PrometheusRule/tools/toolbind", "ConfigMap/tools/toolbind-dashboard"} {
		g.Expect(objects[name].GetLabels()).To(HaveKeyWithValue("release", "prometheus"), name)
	}
	g.Expect(fmt.Sprint(objects)).NotTo(ContainSubstring("toolbind-system"))
}

func TestAMisspeltValueIsRefused(t *testing.T) {
	_, err := output("helm", "template", "../../charts/toolbind", "--set", "watchNamespace={sales}")
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("'watchNamespace' not allowed")))
}

func TestAConfinedInstallHasRightsOnlyWhereItServes(t *testing.T) {
	g := NewWithT(t)
	server := &envtest.Environment{}
	config, err := server.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(server.Stop()).To(Succeed()) })
	c, err := client.New(config, client.Options{FieldValidation: "Strict"})
	g.Expect(err).NotTo(HaveOccurred())

	for _, name := range []string{"tools", "sales", "support"} {
		g.Expect(c.Create(t.Context(), &corev1.Namespace{Name: name})).To(Succeed())
	}
	for name, o := range helm(g, "tools", "--values", "testdata/values.yaml", "--set", "monitoring.serviceMonitor=false,monitoring.alerts=false") {
		g.Expect(c.Create(t.Context(), o)).To(Succeed(), name)
	}

	may := func(component, resource, namespace string) bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:tools:toolbind-" + component,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Resource: resource, Namespace: namespace},
		}}
		g.Expect(c.Create(t.Context(), review)).To(Succeed())
		return review.Status.Allowed
	}
	for _, component := range []string{"operator", "gateway"} {
		for _, namespace := range []string{"tools", "sales", "support"} {
			g.Eventually(may, "10s").WithArguments(component, "secrets", namespace).Should(BeTrue(), "%s in %s", component, namespace)
		}
		g.Eventually(may, "10s").WithArguments(component, "namespaces", "").Should(BeTrue(), component)
		g.Expect(may(component, "secrets", "default")).To(BeFalse(), component)
		g.Expect(may(component, "secrets", "")).To(BeFalse(), component)
	}
}

func helm(g *WithT, namespace string, args ...string) map[string]*unstructured.Unstructured {
	return render(g, "helm", append([]string{"template", "toolbind", "../../charts/toolbind", "--namespace", namespace}, args...)...)
}

func kustomize(g *WithT, directory string) map[string]*unstructured.Unstructured {
	return render(g, filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"), "kustomize", "../../"+directory)
}

// render returns the objects that a command prints, by kind/namespace/name.
func render(g *WithT, program string, args ...string) map[string]*unstructured.Unstructured {
	stream, err := output(program, args...)
	g.Expect(err).NotTo(HaveOccurred())
	objects := map[string]*unstructured.Unstructured{}
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(stream)); ; {
		o := &unstructured.Unstructured{}
		err := decoder.Decode(&o.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		g.Expect(err).NotTo(HaveOccurred())
		if o.Object != nil {
			objects[strings.Join([]string{o.GetKind(), o.GetNamespace(), o.GetName()}, "/")] = o
		}
	}
}

func output(program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s%s", cmd, err, stdout, &stderr)
	}
	return stdout, nil
}

func nested(o *unstructured.Unstructured, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	return value
}

func container(deployment *unstructured.Unstructured) map[string]any {
	return nested(deployment, "spec", "template", "spec", "containers").([]any)[0].(map[string]any)
}

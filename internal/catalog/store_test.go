package catalog_test

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// store saves a server's catalogs with the operator's shipped rights.
type store struct {
	*testing.T
	admin, operator client.Client
	server          *v1alpha1.MCPServer
}

func (s store) save(c *catalog.Catalog) *v1alpha1.CatalogRef {
	s.Helper()
	ref, err := catalog.Save(s.Context(), s.operator, s.server, c)
	must(s.T, err)
	s.server.Status.Catalog = ref
	return ref
}

func (s store) load() (*catalog.Catalog, error) {
	return catalog.Load(s.Context(), s.operator, s.server)
}

func (s store) configMaps() []corev1.ConfigMap {
	var list corev1.ConfigMapList
	must(s.T, s.admin.List(s.Context(), &list, client.InNamespace(s.server.Namespace)))
	return list.Items
}

func TestStore(t *testing.T) {
	cluster, err := testenv.Start(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	operator, err := cluster.ClientFor(cluster.Operator)
	must(t, err)
	for name, test := range map[string]func(store){
		"the stored fixture opens":         storedFixtureOpens,
		"saving again writes nothing":      savingAgainWritesNothing,
		"damage is noticed and repaired":   damageIsRepaired,
		"a large catalog spans ConfigMaps": largeCatalogIsSplitAndPruned,
	} {
		t.Run(name, func(t *testing.T) {
			namespace, err := cluster.NewNamespace(t.Context(), "catalog")
			must(t, err)
			server := &v1alpha1.MCPServer{
				Namespace: namespace, Name: strings.Repeat("n", 199) + ".long",
				Spec: v1alpha1.MCPServerSpec{HTTP: &v1alpha1.HTTPServer{URL: "https://crm.example.com/mcp"}},
			}
			must(t, cluster.Client.Create(t.Context(), server))
			test(store{T: t, admin: cluster.Client, operator: operator, server: server})
		})
	}
}

func storedFixtureOpens(s store) {
	var configMap corev1.ConfigMap
	must(s.T, yaml.Unmarshal(fixture(s, "configmap-v1.yaml"), &configMap))
	configMap.Namespace = s.server.Namespace
	must(s.T, s.admin.Create(s.Context(), &configMap))
	s.server.Status.Catalog = &v1alpha1.CatalogRef{Digest: "sha256:a44370a1e35eb6c0093717c6176c998ea1ff0e009bcb8b8e887b9e3ffee779ba", ConfigMaps: []string{configMap.Name}}
	c, err := s.load()
	must(s.T, err)
	expectSample(s.T, c)
}

func savingAgainWritesNothing(s store) {
	ref, before := s.save(sample()), s.configMaps()
	loaded, err := s.load()
	must(s.T, err)
	if !reflect.DeepEqual(s.save(loaded), ref) || !reflect.DeepEqual(s.configMaps(), before) || !metav1.IsControlledBy(&before[0], s.server) {
		s.Errorf("the ConfigMaps went from %v to %v", before, s.configMaps())
	}
}

func damageIsRepaired(s store) {
	s.save(&catalog.Catalog{})
	forged := s.configMaps()[0]
	must(s.T, catalog.Prune(s.Context(), s.operator, s.server, s.save(sample())))
	for name, damage := range map[string]func(*corev1.ConfigMap) error{
		"deleted": func(c *corev1.ConfigMap) error { return s.admin.Delete(s.Context(), c) },
		"emptied": func(c *corev1.ConfigMap) error { c.BinaryData = nil; return s.admin.Update(s.Context(), c) },
		"swapped": func(c *corev1.ConfigMap) error {
			c.BinaryData = forged.BinaryData
			return s.admin.Update(s.Context(), c)
		},
	} {
		must(s.T, damage(&s.configMaps()[0]))
		if _, err := s.load(); !errors.Is(err, catalog.ErrLost) {
			s.Errorf("%s: %v", name, err)
		}
		s.save(sample())
		if _, err := s.load(); err != nil {
			s.Errorf("%s and saved again: %v", name, err)
		}
	}
}

func largeCatalogIsSplitAndPruned(s store) {
	var definitions []string
	for i := range 20 {
		noise := make([]byte, 100_000)
		_, _ = rand.Read(noise)
		definitions = append(definitions, fmt.Sprintf(`{"name":"t%d","title":%q}`, i, base64.StdEncoding.EncodeToString(noise)))
	}
	large, _ := catalog.Advance(nil, &s.server.Status, observe("", definitions...), v1alpha1.Drift{})
	small, ref := s.save(sample()), s.save(large)
	loaded, err := s.load()
	must(s.T, err)
	if len(ref.ConfigMaps) != 4 || loaded.Observed.Digest() != large.Observed.Digest() {
		s.Errorf("%d ConfigMaps, %d tools", len(ref.ConfigMaps), len(loaded.Observed))
	}
	must(s.T, s.admin.Create(s.Context(), &corev1.ConfigMap{
		Namespace: s.server.Namespace, Name: "someone-elses", Labels: map[string]string{catalog.Label: string(s.server.UID)}}))
	must(s.T, catalog.Prune(s.Context(), s.operator, s.server, small, nil))
	if left := s.configMaps(); len(left) != 2 || left[0].Name != small.ConfigMaps[0] || left[1].Name != "someone-elses" {
		s.Errorf("%d ConfigMaps are left", len(left))
	}
}

package trust

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"encoding/json/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/rawjson"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// listing has a tool for each title, named by its position.
func listing(titles ...string) *catalog.Listing {
	var definitions []rawjson.Node
	for i, title := range titles {
		definitions = append(definitions, rawjson.Raw(fmt.Appendf(nil, `{"name":"t%d","title":%q}`, i, title)))
	}
	return catalog.Observe("2025-11-25", "Be brief.", rawjson.Raw([]byte("{}")), definitions)
}

func firstUse(seen *catalog.Listing, spec v1alpha1.Drift) *catalog.Catalog {
	c, _ := catalog.Advance(nil, &v1alpha1.MCPServerStatus{}, seen, spec)
	return c
}

// inherit returns the catalog of a new server that has a record.
func inherit(record Record, seen *catalog.Listing, spec v1alpha1.Drift) *catalog.Catalog {
	c, _ := catalog.Advance(record.Tools.Inherit(seen), &v1alpha1.MCPServerStatus{}, seen, spec)
	return c
}

func pinned(seen *catalog.Listing) v1alpha1.Drift {
	return v1alpha1.Drift{Policy: v1alpha1.Pinned, Accept: []v1alpha1.Acceptance{{Digest: seen.Observed.Digest()}}}
}

var (
	storedMeta   = metav1.ObjectMeta{Namespace: "sales", Name: "crm", UID: "stored"}
	storedOAuth  = v1alpha1.OAuthStatus{ClientID: "toolbind", Issuer: "https://login.example.com"}
	storedServer = &v1alpha1.MCPServer{ObjectMeta: storedMeta, Spec: v1alpha1.MCPServerSpec{HTTP: &v1alpha1.HTTPServer{
		URL: "https://crm.example.com/mcp", Headers: []v1alpha1.Header{{Name: "X-Tenant", Value: "acme"}},
		Auth: &v1alpha1.Auth{OAuth: &v1alpha1.OAuth{ClientID: "toolbind", ClientSecretRef: &v1alpha1.SecretKeyRef{Name: "oauth", Key: "secret"}}},
	}}}
	storedStdio = &v1alpha1.MCPServer{ObjectMeta: storedMeta, Spec: v1alpha1.MCPServerSpec{Stdio: &v1alpha1.StdioServer{
		Image: "files:1", Command: []string{"serve"}, Env: []corev1.EnvVar{{Name: "ROOT", Value: "/data"}},
	}}}
)

// A change to binding.Destination that moves the digest of an existing spec would lose its record, and fails here.
func TestStoredRecordsAreFoundAndOpen(t *testing.T) {
	var stored corev1.ConfigMapList
	if err := yaml.Unmarshal(must(os.ReadFile("testdata/records-v1.yaml")), &stored); err != nil {
		t.Fatal(err)
	}
	open := func(subject Subject, key client.ObjectKey) Record {
		for _, item := range stored.Items {
			if got, ok := SubjectOf(&item, "toolbind-system"); ok && got == subject && client.ObjectKeyFromObject(&item) == key {
				return must(unpack(item.BinaryData[dataKey]))
			}
		}
		t.Fatalf("no ConfigMap %s is about %+v", key, subject)
		return Record{}
	}
	http, stdio, names := OfServer(storedServer), OfServer(storedStdio), OfBinding(&v1alpha1.ToolBinding{ObjectMeta: storedMeta})
	for _, record := range []Record{open(http, http.local()), open(http, http.central("toolbind-system")), open(stdio, stdio.central("toolbind-system"))} {
		drift := inherit(record, listing("a", "changed"), pinned(listing("a", "b"))).Drift()
		if record.OAuth != storedOAuth || len(drift) != 1 || drift[0].Tool != "t1" || fmt.Sprint(drift[0].Fields) != "[title]" {
			t.Errorf("the issuer is %v and the drift %+v", record.OAuth, drift)
		}
	}
	if got := open(names, names.central("toolbind-system")).Names.Owners["wiki_search"]; got != "1/search" {
		t.Errorf("the name's owner is %q", got)
	}
}

func TestALargeRecordGivesUpDetailAndNeverTrustsMore(t *testing.T) {
	for name, test := range map[string]struct{ tools, titleParts, drift, fields int }{
		"with definitions":  {tools: 100, titleParts: 1, drift: 1, fields: 1},
		"with only digests": {tools: 100, titleParts: 400, drift: 1},
		"with one digest":   {tools: 10_000, titleParts: 1, drift: 10_001},
	} {
		titles := make([]string, test.tools)
		for i := range titles {
			for range test.titleParts {
				titles[i] += rand.Text()
			}
		}
		record := Record{Tools: firstUse(listing(titles...), v1alpha1.Drift{}).Trust()}
		packed := must(record.pack())
		opened := must(unpack(packed))
		if len(packed) > maxPacked || opened.digest() != record.digest() || len(inherit(opened, listing(titles...), v1alpha1.Drift{}).Drift()) > 0 {
			t.Errorf("%s: %d bytes do not trust the same tools", name, len(packed))
		}
		titles[0] = "changed"
		if drift := inherit(opened, listing(titles...), v1alpha1.Drift{}).Drift(); len(drift) != test.drift || len(drift[0].Fields) != test.fields {
			t.Errorf("%s: %d changes, of which the first is %+v", name, len(drift), drift[0])
		}
	}

	names := &v1alpha1.NameHistory{Owners: map[string]string{}}
	for range 10_000 {
		names.Owners[rand.Text()+rand.Text()] = "0"
	}
	if _, err := (Record{Names: names}).pack(); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestRestrictingAcceptsNothingThatTheSpecDoesNot(t *testing.T) {
	reviewed, changed := listing("a", "b"), listing("a", "changed")
	forged := firstUse(changed, pinned(changed)).Trust()
	for _, spec := range []v1alpha1.Drift{{}, pinned(reviewed)} {
		live, _ := catalog.Advance(firstUse(reviewed, spec), nil, changed, spec)
		for _, start := range []*catalog.Catalog{live, firstUse(changed, pinned(reviewed))} {
			if next, accepted := forged.Restrict(start, spec); next.Accepted.Has(changed.Observed.Get("t1")) || len(accepted) > 0 {
				t.Errorf("under %+v, the forged record had %v accepted", spec, accepted)
			}
		}
	}
}

func TestARecordThatCouldSpoilAStatusDoesNotOpen(t *testing.T) {
	sound := string(must(json.Marshal(document{format, Record{
		Tools: firstUse(listing("a"), v1alpha1.Drift{}).Trust().Smaller(), OAuth: storedOAuth,
		Names: &v1alpha1.NameHistory{Owners: map[string]string{"pay": "0"}},
	}})))
	open := func(text string) error {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		must(writer.Write([]byte(text)))
		must(0, writer.Close())
		_, err := unpack(packed.Bytes())
		return err
	}
	if err := open(sound); err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("n", 3000)
	for _, edit := range [][3]string{
		{"trust/v1", "trust/v2", "format"},
		{`"t0"`, `"` + long + `"`, "bad name"},
		{`"digest":"sha256:`, `"digest":"sha256:0 `, "bad name or digest"},
		{`"t0"`, `"t1"`, "do not match"},
		{"login.example.com", long, "too long"},
		{`"pay"`, `"pay\u202e"`, "invisible"},
		{`"record":`, `"record":` + strings.Repeat(" ", maxUnpacked), "EOF"},
	} {
		if err := open(strings.Replace(sound, edit[0], edit[1], 1)); err == nil || !strings.Contains(err.Error(), edit[2]) {
			t.Errorf("got %.200v, want %q", err, edit[2])
		}
	}
}

func TestALocalCopySpeaksOnlyForItsOwnNamespace(t *testing.T) {
	subject := OfServer(storedServer)
	planted := &metav1.ObjectMeta{
		Namespace: "other", Name: subject.local().Name,
		Labels: map[string]string{Label: subject.localLabel()}, Annotations: map[string]string{subjectAnnotation: subject.annotation()},
	}
	if got, _ := SubjectOf(planted, "home"); got.Key.Namespace != "other" {
		t.Errorf("it is about %v", got.Key)
	}
	planted.Name, planted.Labels[Label] = subject.central("home").Name, centralLabel
	if _, ok := SubjectOf(planted, "home"); ok {
		t.Error("a central copy counts outside Toolbind's namespace")
	}
}

func TestAnEmptyListIsTheSameDestinationAsNone(t *testing.T) {
	for _, specs := range [][2]string{
		{`http: {url: "https://a.example"}`, `http: {url: "https://a.example", headers: []}`},
		{`stdio: {image: a, command: [b]}`, `stdio: {image: a, command: [b], args: [], env: [], volumes: [], volumeMounts: []}`},
	} {
		var absent, empty v1alpha1.MCPServer
		must(0, errors.Join(yaml.Unmarshal([]byte(specs[0]), &absent.Spec), yaml.Unmarshal([]byte(specs[1]), &empty.Spec)))
		if OfServer(&absent) != OfServer(&empty) {
			t.Errorf("%s is another destination", specs[1])
		}
	}
}

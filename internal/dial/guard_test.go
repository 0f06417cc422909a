package dial

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func service(namespace, name string, selector map[string]string, addresses ...string) *corev1.Service {
	return &corev1.Service{
		Namespace: namespace, Name: name,
		Spec: corev1.ServiceSpec{Selector: selector, ClusterIPs: addresses},
	}
}

func newGuard(t *testing.T, allow ...string) *Guard {
	t.Helper()
	pods := map[string]string{"app": "crm"}
	services := fake.NewClientBuilder().WithIndex(&corev1.Service{}, clusterIPIndex, clusterIPs).WithObjects(
		service("sales", "crm", pods, "10.96.0.10", "fd00:96::10"),
		service("sales", "manual-endpoints", nil, "10.96.0.11"),
		service("payroll", "crm", pods, "10.96.0.12"),
		service("payroll", "public-range", pods, "34.118.224.5"),
		service("sales", "public-range", pods, "34.118.224.6"),
	).Build()
	guard, err := NewGuard(allow, services)
	if err != nil {
		t.Fatal(err)
	}
	guard.proxy = func(*url.URL) (*url.URL, error) { return nil, nil }
	return guard
}

func refused(err error) bool {
	_, ok := errors.AsType[*RefusedError](err)
	return ok
}

// These addresses are only ever arguments: nothing is dialled.
func TestCheck(t *testing.T) {
	tests := []struct {
		name, host, addresses string
		allow                 []string
		refuse                bool
	}{
		{name: "public", addresses: "93.184.216.34 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822"},
		{name: "loopback", addresses: "127.0.0.1 127.9.9.9 ::1 0.0.0.0 0.1.2.3 ::", refuse: true},
		{name: "private", addresses: "10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 198.18.0.1 240.0.0.1 fd00::1 fec0::1", refuse: true},
		{name: "link-local and host services", addresses: "169.254.169.254 168.63.129.16 100.100.100.200 192.0.0.192 fe80::1%eth0", refuse: true},
		{name: "multicast and broadcast", addresses: "224.0.0.1 255.255.255.255 ff02::1", refuse: true},
		{name: "private inside IPv6", addresses: "::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1::1 2001::1", refuse: true},
		{name: "own Service", addresses: "10.96.0.10 ::ffff:10.96.0.10 fd00:96::10 34.118.224.6"},
		{name: "own Service without a selector", addresses: "10.96.0.11", refuse: true},
		{name: "another namespace's Service", addresses: "10.96.0.12 34.118.224.5", refuse: true},
		{name: "listed", allow: []string{" 10.96.0.0/16", "", "::1", "192.168.1.1\n"}, addresses: "10.96.0.12 ::1 ::ffff:192.168.1.1"},
		{name: "beside the listed", allow: []string{"10.96.0.0/16", "192.168.1.1"}, addresses: "10.97.0.1 192.168.1.2", refuse: true},
		{name: "listed name", allow: []string{"CRM.corp.example"}, host: "crm.Corp.example.", addresses: "10.0.0.1"},
		{name: "listed domain", allow: []string{"*.corp.example"}, host: "a.b.corp.example", addresses: "10.0.0.1"},
		{name: "name that ends alike", allow: []string{"*.corp.example", "corp.example"}, host: "notcorp.example", addresses: "10.0.0.1", refuse: true},
		{name: "name that starts alike", allow: []string{"*.corp.example"}, host: "a.corp.example.test", addresses: "10.0.0.1", refuse: true},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			guard := newGuard(t, test.allow...)
			for address := range strings.FieldsSeq(test.addresses) {
				err := guard.Check(t.Context(), "sales", test.host, netip.MustParseAddr(address))
				if refused(err) != test.refuse || !test.refuse && err != nil {
					t.Errorf("%s: got %v", address, err)
				}
			}
		})
	}
}

func TestAFailedLookupAllowsNothing(t *testing.T) {
	guard, _ := NewGuard(nil, fake.NewClientBuilder().Build())
	if guard.Check(t.Context(), "sales", "", netip.MustParseAddr("93.184.216.34")) == nil {
		t.Error("allowed an address without knowing whether a Service has it")
	}
}

func TestAMistypedAllowListIsRefused(t *testing.T) {
	for _, entry := range []string{"10.0.0.0/33", "10.0.0.256", "10.0.0", "https://crm.example", "crm.example:443", "*", "a*.example", "a b"} {
		if _, err := NewGuard([]string{entry}, nil); err == nil || !strings.Contains(err.Error(), entry) {
			t.Errorf("%q: got %v", entry, err)
		}
	}
}

func get(transport http.RoundTripper, target string) (string, error) {
	response, err := (&http.Client{Transport: transport}).Get(target)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestTheDialledAddressIsChecked(t *testing.T) {
	var reached atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
			return
		}
		reached.Add(1)
	}))
	defer server.Close()
	byName := strings.Replace(server.URL, "127.0.0.1", "localhost", 1)

	for _, target := range []string{server.URL, byName} {
		if _, err := get(newGuard(t).Transport("sales", nil), target); !refused(err) {
			t.Errorf("%s: got %v", target, err)
		}
	}
	named := newGuard(t, "localhost").Transport("sales", nil)
	if _, err := get(named, byName+"?to="+server.URL); !refused(err) {
		t.Errorf("a redirect from a listed name: got %v", err)
	}
	if reached.Load() != 0 {
		t.Error("a refused request reached the server")
	}
	if _, err := get(named, byName); err != nil || reached.Load() != 1 {
		t.Errorf("a listed name: got %v", err)
	}
}

func TestConnectionsAreKeptAndSpeakHTTP2(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Proto+r.Header.Get("Accept-Encoding")+" "+r.RemoteAddr)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	transport := newGuard(t, "127.0.0.1").Transport("sales", &tls.Config{RootCAs: roots})

	first, err := get(transport, server.URL)
	if second, _ := get(transport, server.URL); err != nil || !strings.HasPrefix(first, "HTTP/2.0 ") || second != first {
		t.Errorf("got %q, then %q: %v", first, second, err)
	}
	(&http.Client{Transport: transport}).CloseIdleConnections()
	if third, _ := get(transport, server.URL); third == first {
		t.Error("the idle connection stayed open")
	}
}

func TestAProxyIsNoWayRoundTheGuard(t *testing.T) {
	// The proxy answers by itself and forwards nothing.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, "proxied "+r.Host) }))
	defer proxy.Close()
	t.Setenv("HTTP_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "direct.test")
	guard, _ := NewGuard([]string{"crm.test"}, nil)
	if via, err := guard.proxy(&url.URL{Scheme: "http", Host: "crm.test"}); err != nil || via == nil || via.String() != proxy.URL {
		t.Fatalf("HTTP_PROXY gave %v, %v", via, err)
	}
	if via, _ := guard.proxy(&url.URL{Scheme: "http", Host: "direct.test"}); via != nil {
		t.Error("NO_PROXY was ignored")
	}
	if body, err := get(guard.Transport("sales", nil), "http://crm.test/mcp"); body != "proxied crm.test" {
		t.Errorf("got %q, %v", body, err)
	}

	guard.proxy = func(*url.URL) (*url.URL, error) { return url.Parse(proxy.URL) }
	for _, target := range []string{proxy.URL, strings.Replace(proxy.URL, "127.0.0.1", "localhost", 1)} {
		if _, err := get(guard.Transport("sales", nil), target); !refused(err) {
			t.Errorf("%s: got %v", target, err)
		}
	}
}

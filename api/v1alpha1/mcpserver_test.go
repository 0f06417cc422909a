package v1alpha1_test

import "slices"

const anyHTTP = "http: {url: 'https://a.example/mcp'}"

func inServer(fields string) string { return "spec: {" + anyHTTP + ", " + fields + "}" }

func inHTTP(fields string) string {
	return "spec: {http: {url: 'https://a.example/mcp', " + fields + "}}"
}

func inStdio(fields string) string { return "spec: {stdio: {image: i, command: [c], " + fields + "}}" }

func urlCase(field, spec string) ruleCase {
	return ruleCase{
		field, "must be an http:// or https:// URL with no spaces, fragment or password; put credentials in auth",
		[]string{spec},
		[]string{"'http://crm'", "'https://crm.example:8443/mcp/?sets=a,b'", "'http://[::1]:80/a@b'"},
		[]string{"crm/mcp", "'ftp://crm'", "'https://u:p@crm/'", "'https://crm/#a'", "'https://crm/a b'", `"https://crm/mcp\n"`, "'http://crm:port'"},
	}
}

func headerCase(field, spec string) ruleCase {
	return ruleCase{
		field, "this header belongs to HTTP or MCP; choose another", []string{spec},
		[]string{"X-Tenant", "Authorization"}, []string{"Mcp-Session-Id", "MCP-NAME", "host", "Content-Length"},
	}
}

var _ = describeRules("MCPServer", slices.Concat(injectionCases("spec.tools.inject", inServer("tools: [{name: t, inject: [%s]}]")), []ruleCase{
	{
		"spec", "set exactly one of http and stdio", []string{"spec: {%s}"},
		[]string{anyHTTP, "stdio: {image: i, command: [c]}"},
		[]string{"", anyHTTP + ", stdio: {image: i, command: [c]}"},
	},
	durationCase("spec.discoveryInterval", "must be a duration of at least 10s, in s, m or h",
		inServer("discoveryInterval: %s"), []string{"10s", "1.5h"}, []string{"9s"}),
	timeoutCase("spec.callTimeout", inServer("callTimeout: %s")),
	{
		"spec.allowedNamespaces", "set selector together with from: Selector", []string{inServer("allowedNamespaces: {%s}")},
		[]string{"", "from: All", "from: Selector, selector: {matchLabels: {a: b}}"},
		[]string{"from: Selector", "selector: {}", "from: All, selector: {}"},
	},
	urlCase("spec.http.url", "spec: {http: {url: %s}}"),
	urlCase("spec.http.auth.oauth.issuer", inHTTP("auth: {oauth: {clientID: c, clientSecretRef: "+secretRef+", issuer: %s}}")),
	urlCase("spec.http.auth.oauth.tokenURL", inHTTP("auth: {oauth: {clientID: c, clientSecretRef: "+secretRef+", tokenURL: %s}}")),
	headerCase("spec.http.headers.name", inHTTP("headers: [{name: %s, value: v}]")),
	headerCase("spec.http.injectableHeaders", inHTTP("injectableHeaders: [%s]")),
	{
		"spec.http", "auth sets the Authorization header; remove it from headers",
		[]string{inHTTP("auth: {bearer: {secretKeyRef: " + secretRef + "}}, headers: [{name: %s, value: v}]")},
		[]string{"X-Tenant"}, []string{"Authorization", "authorization"},
	},
	{
		"spec.http.headers", "set exactly one of value and secretKeyRef", []string{inHTTP("headers: [{name: A, %s}]")},
		[]string{"value: v", "secretKeyRef: " + secretRef}, []string{"", "value: v, secretKeyRef: " + secretRef},
	},
	{
		"spec.http.auth", "set exactly one of bearer and oauth", []string{inHTTP("auth: {%s}")},
		[]string{"bearer: {secretKeyRef: " + secretRef + "}"},
		[]string{"", "bearer: {secretKeyRef: " + secretRef + "}, oauth: {clientID: c, clientSecretRef: " + secretRef + "}"},
	},
	{
		"spec.http.auth.oauth", "set exactly one of clientSecretRef and privateKeyRef", []string{inHTTP("auth: {oauth: {clientID: c, %s}}")},
		[]string{"clientSecretRef: " + secretRef, "privateKeyRef: " + secretRef},
		[]string{"", "clientSecretRef: " + secretRef + ", privateKeyRef: " + secretRef},
	},
	{
		"spec.http.auth.oauth", "set at most one of issuer and tokenURL",
		[]string{inHTTP("auth: {oauth: {clientID: c, clientSecretRef: " + secretRef + ", %s}}")},
		[]string{"issuer: 'https://id.example'", "tokenURL: 'https://id.example/token'"},
		[]string{"issuer: 'https://id.example', tokenURL: 'https://id.example/token'"},
	},
	{
		"spec.http.auth.oauth", "keyID needs privateKeyRef", []string{inHTTP("auth: {oauth: {clientID: c, keyID: k, %s: " + secretRef + "}}")},
		[]string{"privateKeyRef"}, []string{"clientSecretRef"},
	},
	{
		"spec.stdio.volumes", "set exactly one of secret, configMap, emptyDir and persistentVolumeClaim", []string{inStdio("volumes: [{name: v, %s}]")},
		[]string{"emptyDir: {}", "secret: {secretName: s}", "configMap: {name: c}", "persistentVolumeClaim: {claimName: c}"},
		[]string{"", "emptyDir: {}, configMap: {name: c}"},
	},
	{
		"spec.stdio.volumes.name", "names that start with toolbind- are reserved", []string{inStdio("volumes: [{name: %s, emptyDir: {}}]")},
		[]string{"data"}, []string{"toolbind-bin"},
	},
}))

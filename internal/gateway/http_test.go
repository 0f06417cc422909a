package gateway

import (
	"net/url"
	"testing"
)

func TestOnlyABindingsOwnPathIsItsEndpoint(t *testing.T) {
	for path, want := range map[string]string{
		"/mcp/team/desk":       "team/desk",
		"/mcp/team/desk/":      "team/desk",
		"/mcp/team/desk?x=a/b": "team/desk",
		"/mcp/team/token":      "team/token",
		"/mcp/team/desk/token": "",
		"/mcp/team/desk//":     "",
		"/mcp/team%2Fdesk":     "", // a proxy that judges paths would see another one
		"/mcp//desk":           "",
		"/mcp/team/":           "",
		"/team/desk":           "",
		"/x/mcp/team/desk":     "",
	} {
		parsed, err := url.ParseRequestURI(path)
		if err != nil {
			t.Fatal(err)
		}
		if key, ok := bindingAt(parsed); ok != (want != "") || ok && key.String() != want {
			t.Errorf("%s gives %s, %t; want %q", path, key, ok, want)
		}
	}
}

package gateway

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/agent"
	"toolbind.dev/toolbind/internal/quota"
)

// caller is the agent behind one authenticated HTTP request to a binding.
type caller struct {
	*Gateway
	key      types.NamespacedName
	route    *route
	token    string
	identity credential.Identity
	// owner names the binding and the identity.
	owner  string
	header http.Header
	share  *quota.Share
}

// ServeHTTP sends only the endpoints beside MCP's through the mux, whose wildcards cost as much as checking a call.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if key, ok := bindingAt(r.URL); ok {
		g.admit(w, r, key, (*caller).serveMCP)
	} else {
		g.endpoints.ServeHTTP(w, r)
	}
}

func bindingPath(key types.NamespacedName) string {
	return "/mcp/" + url.PathEscape(key.Namespace) + "/" + url.PathEscape(key.Name)
}

// bindingAt undoes bindingPath, and allows a slash at the end. No name needs an escape.
func bindingAt(u *url.URL) (key types.NamespacedName, ok bool) {
	names, ok := strings.CutPrefix(u.Path, "/mcp/")
	key.Namespace, key.Name, _ = strings.Cut(strings.TrimSuffix(names, "/"), "/")
	return key, ok && u.RawPath == "" && key.Namespace != "" && key.Name != "" && !strings.Contains(key.Name, "/")
}

// endpoint serves a request whose caller is known and whose body is read.
type endpoint func(*caller, http.ResponseWriter, *http.Request, []byte)

func (g *Gateway) admit(w http.ResponseWriter, r *http.Request, key types.NamespacedName, serve endpoint) {
	if origin := mcp.First(r.Header, "Origin"); origin != "" && !g.allowsOrigin(origin) {
		agent.Reject(w, http.StatusForbidden, "web pages of this origin may not call the gateway")
		return
	}
	c := &caller{Gateway: g, key: key, header: r.Header}
	if err := c.authenticate(r); err != nil {
		g.metrics.authFailures.Inc()
		c.refuseCaller(w, err)
		return
	}
	c.share = c.route.memory.Open()
	defer c.share.Release()
	body, err := c.share.ReadBody(r.Context(), r.Body, r.ContentLength, mcp.MaxRequestBytes)
	if err != nil {
		rejectBody(w, r, err)
		return
	}
	serve(c, w, r, body)
}

// rejectBody first reads on, up to a point, since many clients write their whole request before they look for an answer.
func rejectBody(w http.ResponseWriter, r *http.Request, err error) {
	const mostDiscarded = 8 * mcp.MaxRequestBytes
	if r.ContentLength <= mostDiscarded && r.Header["Expect"] == nil {
		_, _ = io.CopyN(io.Discard, r.Body, mostDiscarded)
	}
	switch {
	case errors.Is(err, mcp.ErrNoRoom):
		w.Header().Set("Retry-After", "1")
		agent.Reject(w, http.StatusTooManyRequests, err.Error()+"; wait for some to end")
	case errors.Is(err, mcp.ErrTooLarge):
		agent.Reject(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is over the limit of %d MiB", mcp.MaxRequestBytes>>20))
	default:
		agent.Reject(w, http.StatusBadRequest, "the request's body could not be read")
	}
}

// allowsOrigin stops DNS rebinding, in which a page's own host name is made to lead here.
func (g *Gateway) allowsOrigin(origin string) bool {
	page, err := url.Parse(origin)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(page.Hostname())
	return strings.EqualFold(origin, g.Origin) || page.Hostname() == "localhost" || address.IsLoopback()
}

func (c *caller) authenticate(r *http.Request) error {
	if scheme, token, _ := strings.Cut(mcp.First(r.Header, "Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		c.token = strings.TrimSpace(token)
	}
	// A replica that is starting can serve the bindings that it has, once it knows which conversations others hold.
	if c.route = c.routes.get(c.key); !c.loaded.Load() && (c.route == nil || c.conversations.Ready() != nil) && c.Ready(r.Context()) != nil {
		return &credential.Error{Status: http.StatusServiceUnavailable, Message: "the gateway is starting; try again"}
	}
	identity, err := c.identify(r.Context(), c.route)
	if err != nil {
		return err
	}
	if !identity.RunToken {
		identity.Run = mcp.First(r.Header, mcp.HeaderRun)
		if err := credential.CheckRun(identity.Run); err != nil {
			return &credential.Error{Status: http.StatusBadRequest, Message: mcp.HeaderRun + ": " + err.Error()}
		}
	}
	c.identity = identity
	c.owner = string(c.route.binding.UID) + "\x00" + identity.Subject + "\x00" + identity.User
	return nil
}

func (c *caller) refuseCaller(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*credential.Error](err)
	if !ok {
		refusal = &credential.Error{Status: http.StatusInternalServerError, Message: "the token could not be handled", Cause: err}
	}
	if refusal.Cause != nil {
		slog.Debug("A caller was refused", "binding", c.key, "cause", refusal.Cause)
	}
	if refusal.Status == http.StatusUnauthorized {
		w.Header().Set("Www-Authenticate", c.Authenticator.Challenge(bindingPath(c.key)))
	}
	agent.Reject(w, refusal.Status, refusal.Message)
}

func (c *caller) serveMCP(w http.ResponseWriter, r *http.Request, body []byte) {
	c.agents.Serve(w, r, body, agent.Caller{Owner: c.owner, Run: c.identity.Run, Handler: c})
}

package gateway

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/agent"
)

// visit is one authenticated HTTP request to a binding.
type visit struct {
	*Gateway
	key      types.NamespacedName
	route    *route
	token    string
	identity credential.Identity
	// owner names the binding and the identity.
	owner  string
	header http.Header
	share  *share
}

// ServeHTTP sends only the endpoints beside MCP's through the mux, whose wildcards cost as much as checking a call.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if key, ok := bindingAt(r.URL); ok {
		g.admit(w, r, key, (*visit).serveMCP)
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
type endpoint func(*visit, http.ResponseWriter, *http.Request, []byte)

func (g *Gateway) admit(w http.ResponseWriter, r *http.Request, key types.NamespacedName, serve endpoint) {
	if origin := mcp.First(r.Header, "Origin"); origin != "" && !g.allowsOrigin(origin) {
		agent.Reject(w, http.StatusForbidden, "web pages of this origin may not call the gateway")
		return
	}
	v := &visit{Gateway: g, key: key, header: r.Header}
	if err := v.authenticate(r); err != nil {
		g.metrics.authFailures.Inc()
		v.refuseCaller(w, err)
		return
	}
	v.share = new(share)
	defer v.share.release()
	switch body, err := v.readBody(r); {
	case err == nil:
		serve(v, w, r, body)
	case errors.Is(err, errBusy):
		w.Header().Set("Retry-After", "1")
		agent.Reject(w, http.StatusTooManyRequests, err.Error())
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

func (v *visit) authenticate(r *http.Request) error {
	if scheme, token, _ := strings.Cut(mcp.First(r.Header, "Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		v.token = strings.TrimSpace(token)
	}
	if v.route = v.routes.get(v.key); v.route == nil && !v.loaded.Load() && v.Ready(r.Context()) != nil {
		return &credential.Error{Status: http.StatusServiceUnavailable, Message: "the gateway is starting; try again"}
	}
	identity, err := v.identify(r.Context(), v.route)
	if err != nil {
		return err
	}
	if !identity.RunToken {
		identity.Run = mcp.First(r.Header, mcp.HeaderRun)
		if err := credential.CheckRun(identity.Run); err != nil {
			return &credential.Error{Status: http.StatusBadRequest, Message: mcp.HeaderRun + ": " + err.Error()}
		}
	}
	v.identity = identity
	v.owner = string(v.route.binding.UID) + "\x00" + identity.Subject + "\x00" + identity.User
	return nil
}

func (v *visit) refuseCaller(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*credential.Error](err)
	if !ok {
		refusal = &credential.Error{Status: http.StatusInternalServerError, Message: "the token could not be handled", Cause: err}
	}
	if refusal.Cause != nil {
		slog.Debug("A caller was refused", "binding", v.key, "cause", refusal.Cause)
	}
	if refusal.Status == http.StatusUnauthorized {
		w.Header().Set("Www-Authenticate", v.Authenticator.Challenge(bindingPath(v.key)))
	}
	agent.Reject(w, refusal.Status, refusal.Message)
}

func (v *visit) readBody(r *http.Request) (body []byte, err error) {
	from := r.Body
	if err = v.share.take(v.route.load, &v.load); r.ContentLength < 0 {
		from = mcp.Metered(from, v.share.grow)
	} else if err == nil && r.ContentLength <= mcp.MaxRequestBytes {
		err = v.share.grow(r.ContentLength)
	}
	if err != nil {
		return nil, err
	}
	if body, err = mcp.ReadBody(from, r.ContentLength, mcp.MaxRequestBytes); err != nil {
		return nil, err
	}
	return body, v.share.grow(parsedSize(body))
}

func (v *visit) serveMCP(w http.ResponseWriter, r *http.Request, body []byte) {
	v.agents.Serve(w, r, body, agent.Caller{Owner: v.owner, Run: v.identity.Run, Exchange: v.exchange})
}

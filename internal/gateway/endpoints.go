package gateway

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"encoding/json/v2"
	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/internal/approval"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/mcp/agent"
)

// These endpoints are for an agent's framework, not for its model.

const maxApprovalWait = 5 * time.Minute

func (g *Gateway) newEndpoints() *http.ServeMux {
	const binding = "/mcp/{namespace}/{name}"
	admitted := func(serve endpoint) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { g.admit(w, r, bindingIn(r), serve) }
	}
	mux := http.NewServeMux()
	mux.Handle("POST "+binding+"/token", admitted((*caller).mintRunToken))
	mux.Handle("GET "+binding+"/approvals/{request}", admitted((*caller).awaitApproval))
	mux.Handle("DELETE "+binding+"/approvals/{request}", admitted((*caller).withdrawApproval))
	mux.HandleFunc("GET "+credential.MetadataPrefix+binding, g.serveMetadata)
	return mux
}

func bindingIn(r *http.Request) types.NamespacedName {
	return types.NamespacedName{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

func (c *caller) mintRunToken(w http.ResponseWriter, _ *http.Request, body []byte) {
	token, expiresAt, err := c.Authenticator.Mint(c.route.access, c.identity, c.token, body)
	if err != nil {
		c.refuseCaller(w, err)
		return
	}
	writeJSON(w, struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expiresAt"`
	}{token, expiresAt.UTC()})
}

func (c *caller) awaitApproval(w http.ResponseWriter, r *http.Request, _ []byte) {
	wait := r.URL.Query().Get("wait")
	if _, err := strconv.Atoi(wait); err == nil || wait == "" {
		wait = "0" + wait + "s"
	}
	timeout, err := time.ParseDuration(wait)
	if err != nil || timeout < 0 {
		agent.Reject(w, http.StatusBadRequest, "wait must be a duration such as 30s")
		return
	}
	state, err := c.broker.Wait(r.Context(), c.route.binding, c.identity.Caller, r.PathValue("request"), min(timeout, maxApprovalWait))
	writeApproval(w, state, err)
}

func (c *caller) withdrawApproval(w http.ResponseWriter, r *http.Request, _ []byte) {
	state, err := c.broker.Withdraw(r.Context(), c.route.binding, c.identity.Caller, r.PathValue("request"))
	writeApproval(w, state, err)
}

func writeApproval(w http.ResponseWriter, state approval.State, err error) {
	switch {
	case errors.Is(err, approval.ErrNotFound):
		agent.Reject(w, http.StatusNotFound, err.Error())
	case errors.Is(err, approval.ErrTooLate):
		agent.Reject(w, http.StatusConflict, err.Error())
	case err != nil:
		agent.Reject(w, http.StatusServiceUnavailable, "the request cannot be read just now; try again")
	default:
		writeJSON(w, state)
	}
}

// serveMetadata tells a client where to sign in (RFC 9728).
func (g *Gateway) serveMetadata(w http.ResponseWriter, r *http.Request) {
	document := g.Authenticator.Metadata(bindingPath(bindingIn(r)))
	if document == nil {
		agent.Reject(w, http.StatusNotFound, "this gateway has no OIDC issuer; send the binding's token as a bearer token")
		return
	}
	w.Header().Set("Content-Type", mcp.TypeJSON)
	_, _ = w.Write(document)
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", mcp.TypeJSON)
	w.Header().Set("Cache-Control", "no-store")
	_ = json.MarshalWrite(w, value) // fails only if the caller has gone
}

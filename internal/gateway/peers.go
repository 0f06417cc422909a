package gateway

import (
	"net/http"

	"toolbind.dev/toolbind/internal/conversation"
	"toolbind.dev/toolbind/internal/mcp"
)

// PeerHandler serves the other replicas: requests of agents whose MCP session is here, and calls in conversations that
// are held here. Only a listener that has authenticated the replica may use it.
func (g *Gateway) PeerHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", g)
	mux.HandleFunc("POST "+conversation.PeerPath+"{namespace}/{name}", func(w http.ResponseWriter, r *http.Request) {
		memory := g.routes.memory.NewBinding(bindingIn(r).Namespace)
		if route := g.routes.get(bindingIn(r)); route != nil {
			memory = route.memory
		}
		share := memory.OpenRelayed()
		defer share.Release()
		// The other replica has applied the limit on requests, and may have added injected arguments since.
		body, err := share.ReadBody(r.Context(), r.Body, r.ContentLength, mcp.MaxResultBytes)
		if err != nil {
			rejectBody(w, r, err)
			return
		}
		g.conversations.ServePeer(w, r, body, share.Answers())
	})
	return mux
}

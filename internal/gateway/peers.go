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
		load := new(quota)
		if route := g.routes.get(bindingIn(r)); route != nil {
			load = route.load
		}
		var taken share
		defer taken.release()
		// The other replica has applied the limit on requests, and may have added injected arguments since.
		body, err := taken.readBody(r, load, &g.load, mcp.MaxResultBytes)
		if err != nil {
			rejectBody(w, r, err)
			return
		}
		g.conversations.ServePeer(w, r, body, taken.grow)
	})
	return mux
}

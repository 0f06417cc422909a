package controllers

import (
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/trust"
)

// recall reads what earlier servers of this name and destination trusted. It pins their issuer at once, because the
// first listing already sends the client's credentials.
func (r *ServerReconciler) recall(ctx context.Context, server *v1alpha1.MCPServer) (trust.Past, error) {
	past, err := r.Records.Recall(ctx, trust.OfServer(server), server.Status.Digest == "")
	if err != nil {
		return past, err
	}
	// A pin lets a client secret go to its issuer, so that is not taken from a local copy, which can be forged.
	hasKey := server.Spec.HTTP != nil && server.Spec.HTTP.Auth != nil && server.Spec.HTTP.Auth.OAuth != nil && server.Spec.HTTP.Auth.OAuth.PrivateKeyRef != nil
	copies := past.All()
	i := slices.IndexFunc(copies, func(c *trust.Copy) bool { return c.OAuth.Issuer != "" && (hasKey || c == past.Central) })
	// A server that has a pin or a catalog keeps its own, or a forged record could have the credentials sent elsewhere.
	if i < 0 || server.Status.OAuth.Issuer != "" || server.Status.Digest != "" {
		return past, nil
	}
	before := server.DeepCopy()
	server.Status.OAuth = copies[i].OAuth
	r.discovery.forget(client.ObjectKeyFromObject(server))
	return past, writeStatus(ctx, r.Client, before, server)
}

// advance is catalog.Advance for a server with a past. Only at its first listing, when it would otherwise trust
// whatever it is offered, does a record say what is trusted. From then on a record can only take trust away.
func advance(server *v1alpha1.MCPServer, previous *catalog.Catalog, listing *catalog.Listing, past trust.Past) (*catalog.Catalog, []v1alpha1.ToolDrift) {
	if inherited := inheritedTrust(past); inherited != nil && listing != nil && server.Status.Digest == "" {
		previous = inherited.Inherit(listing)
	}
	next, accepted := catalog.Advance(previous, &server.Status, listing, server.Spec.Drift)
	for _, local := range past.Local {
		if next != nil && local.Tools != nil {
			var more []v1alpha1.ToolDrift
			next, more = local.Tools.Restrict(next, server.Spec.Drift)
			accepted = append(accepted, more...)
		}
	}
	return next, accepted
}

func inheritedTrust(past trust.Past) *catalog.Trust {
	for _, c := range past.All() {
		if c.Tools != nil {
			return c.Tools
		}
	}
	return nil
}

// remember saves the server's record. Known is nil if the server has no catalog, or that is lost.
func (r *ServerReconciler) remember(ctx context.Context, server *v1alpha1.MCPServer, known *catalog.Catalog, past trust.Past) error {
	record := trust.Record{OAuth: server.Status.OAuth}
	switch {
	case known != nil:
		record.Tools = known.Trust()
	case server.Status.Digest != "" || inheritedTrust(past) != nil || record.OAuth.Issuer == "":
		// The stored record knows more, or there is nothing to keep.
		return nil
	}
	return r.Records.Save(ctx, trust.OfServer(server), record)
}

// describeInherited words the event for a server that has taken over a record.
func describeInherited(server *v1alpha1.MCPServer) string {
	return fmt.Sprintf("what an earlier MCPServer of this name and destination accepted still holds; "+
		"to trust afresh, run: kubectl toolbind accept %s --all", server.Name)
}

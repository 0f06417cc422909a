package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/audit"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/text"
	"toolbind.dev/toolbind/internal/trust"
)

// report stores the catalog that follows from the latest listing, if any, then the record of its trust, and then the
// status that names it.
func (r *ServerReconciler) report(ctx context.Context, server *v1alpha1.MCPServer, found *finding, state health, past trust.Past) error {
	before, status := server.DeepCopy(), &server.Status
	previous, err := catalog.Load(ctx, r.Live, server)
	lost := errors.Is(err, catalog.ErrLost)
	if err != nil && !lost {
		return err
	}
	if found != nil {
		status.OAuth = cmp.Or(found.oauth, status.OAuth)
	}
	var listing *catalog.Listing
	if found != nil && found.err == nil {
		listing = found.listing
		status.ProtocolVersion, status.ServerInfo = text.Line(listing.Revision, 32), found.info
		status.Sessions = found.sessions
	}
	next, accepted := advance(server, previous, listing, past)
	storeErr := r.store(ctx, server, next, lost)
	if storeErr != nil {
		next, accepted = previous, nil
		state = waiting(v1alpha1.ReasonCatalogNotStored, storeErr.Error())
		if refusedByAPI(storeErr) {
			state.message += "; check the namespace's quota and policies for ConfigMaps"
		}
	}
	if problems := binding.OwnerProblems(server, next); len(problems) > 0 && (state.isReady() || problems[0].Stalled) {
		state = healthOfProblem(problems[0])
	}
	news := state.record(&status.Observed, server.Generation)
	newDrift := recordDrift(server, next) || len(status.Drift) > 0 && status.Digest != before.Status.Digest
	if err := r.auditAccepted(ctx, server, accepted); err != nil {
		return unlessStale(err)
	}
	// A record that cannot be saved must not keep drift out of the status.
	recordErr := warnUnrecorded(r.Events, server, r.remember(ctx, server, next, past))
	if err := writeStatus(ctx, r.Client, before, server); err != nil {
		return unlessStale(err)
	}

	if status.Digest != "" && inheritedTrust(past) != nil && !equality.Semantic.DeepEqual(before.Status.Catalog, status.Catalog) {
		inform(r.Events, server, "TrustInherited", describeInherited(server))
	}
	if len(accepted) > 0 {
		inform(r.Events, server, "DriftAccepted", "accepted: "+listChanges(accepted))
	}
	if news {
		announce(r.Events, server, state)
	}
	if newDrift {
		warn(r.Events, server, v1alpha1.ReasonToolsChanged, describeDrift(server, status.Drift))
	}
	if lost && next != nil {
		warn(r.Events, server, "CatalogRebuilt", "the stored catalog was lost and has been rebuilt; only what the status shows as accepted is trusted")
	}
	if before.Status.ObservedGeneration != server.Generation {
		r.warnOfSSE(server)
	}
	err = errors.Join(storeErr, recordErr)
	if err == nil && next != nil {
		err = r.Records.Discard(ctx, past)
	}
	if old := before.Status.Catalog; old != nil && old.Digest != status.Catalog.Digest {
		return errors.Join(err, catalog.Prune(ctx, r.Live, server, status.Catalog, old))
	}
	return err
}

// store saves the catalog unless the status already names it, and summarizes it there.
func (r *ServerReconciler) store(ctx context.Context, server *v1alpha1.MCPServer, next *catalog.Catalog, lost bool) error {
	if next == nil {
		return nil
	}
	digest, err := next.Stored()
	if err != nil {
		return fmt.Errorf("encoding the catalog: %w", err)
	}
	if ref := server.Status.Catalog; lost || ref == nil || ref.Digest != digest {
		if ref, err = catalog.Save(ctx, r.Live, server, next); err != nil {
			return err
		}
		server.Status.Catalog = ref
	}
	next.Report(&server.Status)
	return nil
}

// recordDrift sets the Drifted condition once there is a catalog, and reports whether it tells of new drift.
func recordDrift(server *v1alpha1.MCPServer, known *catalog.Catalog) (news bool) {
	status := &server.Status
	drift := status.Drift
	if known != nil {
		drift = known.Drift()
	}
	switch {
	case len(drift) > 0:
		return setCondition(&status.Observed, v1alpha1.ConditionDrifted, true, v1alpha1.ReasonToolsChanged, describeDrift(server, drift))
	case status.Digest != "":
		setCondition(&status.Observed, v1alpha1.ConditionDrifted, false, v1alpha1.ReasonInSync, "the server offers what was accepted")
	}
	return false
}

// auditAccepted comes before the status that puts the changes in force, so a crash may repeat a line but cannot lose it.
func (r *ServerReconciler) auditAccepted(ctx context.Context, server *v1alpha1.MCPServer, accepted []v1alpha1.ToolDrift) error {
	if len(accepted) == 0 {
		return nil
	}
	// A stale copy would log again what is already in force. Its status cannot be written either.
	var live v1alpha1.MCPServer
	if err := r.Live.Get(ctx, client.ObjectKeyFromObject(server), &live); err != nil {
		return fmt.Errorf("reading the server: %w", err)
	} else if live.ResourceVersion != server.ResourceVersion {
		return nil
	}
	for _, change := range accepted {
		if err := r.Audit.Sync(&audit.Record{
			Event: audit.Drift, Namespace: server.Namespace, Server: server.Name,
			Tool: change.Tool, Digest: change.Digest, Outcome: "Accepted", Reason: string(change.Change),
		}); err != nil {
			return err
		}
	}
	return nil
}

func (r *ServerReconciler) warnOfSSE(server *v1alpha1.MCPServer) {
	http := server.Spec.HTTP
	if http == nil || http.Transport != v1alpha1.TransportSSE || server.Annotations[v1alpha1.AllowSSEAnnotation] == "true" {
		return
	}
	if warned, _ := r.warnedOfSSE.Swap(client.ObjectKeyFromObject(server), server.UID); warned != server.UID {
		warn(r.Events, server, "DeprecatedTransport", fmt.Sprintf(
			`the HTTP+SSE transport is deprecated; move the server to StreamableHTTP, or silence this with the annotation %s: "true"`,
			v1alpha1.AllowSSEAnnotation))
	}
}

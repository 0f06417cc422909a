package controllers

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/trust"
)

// restoreWindow is how long after a binding's creation a record from a backup may still give names back to their
// tools. Whoever can write ConfigMaps can write such a record, so it must not move the names of an established binding.
const restoreWindow = time.Hour

// resolve compiles a binding's table under the name history that its past adds to its status.
func (r *BindingReconciler) resolve(ctx context.Context, object *v1alpha1.ToolBinding, past trust.Past) (*binding.Table, error) {
	recalled := *object
	recalled.Status.Names = recallNames(object, past, time.Now())
	return r.Loader.Table(ctx, r.Client, &recalled)
}

func recallNames(object *v1alpha1.ToolBinding, past trust.Past, now time.Time) *v1alpha1.NameHistory {
	names := object.Status.Names
	if !object.IsNew() && now.Sub(object.CreationTimestamp.Time) > restoreWindow {
		return names
	}
	// A history only grows while the spec stays the same, so the central copy's has all that a backup's has, unless
	// it began in this cluster before the backup arrived. In both cases the local copies can go on top.
	spec := binding.NamingDigest(object)
	for _, c := range past.All() {
		if c.Names != nil && c.Names.Spec == spec {
			names = overlayNames(names, c.Names)
		}
	}
	return names
}

// overlayNames returns the older history, and those of the newer one's names whose tools the older has not named.
func overlayNames(newer, older *v1alpha1.NameHistory) *v1alpha1.NameHistory {
	if newer == nil || newer.Spec != older.Spec {
		return older
	}
	named := map[string]bool{}
	for name, owner := range older.Owners {
		named[toolOf(name, owner)] = true
	}
	owners := map[string]string{}
	for name, owner := range newer.Owners {
		if !named[toolOf(name, owner)] {
			owners[name] = owner
		}
	}
	maps.Copy(owners, older.Owners)
	return &v1alpha1.NameHistory{Spec: older.Spec, Owners: owners}
}

// toolOf spells out an entry of NameHistory.Owners.
func toolOf(name, owner string) string {
	if strings.Contains(owner, "/") {
		return owner
	}
	return owner + "/" + name
}

// movedNames returns the names that mean another tool in the second history than in the first, under one spec.
func movedNames(before, after *v1alpha1.NameHistory) (moved []string) {
	if before == nil || after == nil || before.Spec != after.Spec {
		return nil
	}
	for name, owner := range before.Owners {
		if now, kept := after.Owners[name]; kept && now != owner {
			moved = append(moved, name)
		}
	}
	slices.Sort(moved)
	return moved
}

// remember saves the record of a binding whose names could move.
func (r *BindingReconciler) remember(ctx context.Context, object *v1alpha1.ToolBinding) error {
	if object.Status.Names == nil {
		return nil
	}
	return warnUnrecorded(r.Events, object, r.Records.Save(ctx, trust.OfBinding(object), trust.Record{Names: object.Status.Names}))
}

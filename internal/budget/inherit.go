package budget

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

const (
	// familyLabel is the same on one shard of every binding that has had one name.
	familyLabel = "toolbind.dev/budget-shard"
	// inheritedAnnotation lists the earlier bindings whose counts a shard includes, by the hash in their ConfigMaps'
	// names, so that none is added twice. It is not in the data, which older gateways rewrite without unknown fields.
	inheritedAnnotation = "toolbind.dev/inherited"
	maxInherited        = 64
)

var shardName = regexp.MustCompile(`^(.+)-budget-([0-9a-f]{8})-(w|r[0-9a-f])$`)

// parseName returns empty strings unless the ConfigMap has the name and the label of a shard, and no controller but
// a binding of that name.
func parseName(object metav1.Object) (binding, uidHash, part string) {
	match := shardName.FindStringSubmatch(object.GetName())
	if match == nil || object.GetLabels()[Label] != "true" ||
		metav1.GetControllerOfNoCopy(object) != nil && v1alpha1.OwnerName("ToolBinding", object) != match[1] {
		return "", "", ""
	}
	return match[1], match[2], match[3]
}

// BindingOf returns the name of the binding whose counters a ConfigMap holds, or "" if it holds none.
func BindingOf(configMap metav1.Object) string {
	binding, _, _ := parseName(configMap)
	return binding
}

// earlier reads this shard as other bindings of the same name left it, or as a restore brought it back. Names are those
// of ConfigMaps to read even if they lack familyLabel, which older gateways do not set.
func (s shard) earlier(ctx context.Context, reader client.Reader, names ...string) ([]*corev1.ConfigMap, error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
	if err := reader.List(ctx, &list, client.InNamespace(s.binding.Namespace), client.MatchingLabels{familyLabel: s.family()}); err != nil {
		return nil, fmt.Errorf("listing budget counters: %w", err)
	}
	for _, item := range list.Items {
		binding, uidHash, part := parseName(&item)
		if binding == s.binding.Name && part == s.part && uidHash != s.uidHash() && !slices.Contains(names, item.Name) {
			names = append(names, item.Name)
		}
	}
	var found []*corev1.ConfigMap
	for _, name := range names {
		// One that has just gone was added to this shard by the operator, so the write that follows meets a conflict.
		object := &corev1.ConfigMap{}
		if err := reader.Get(ctx, client.ObjectKey{Namespace: s.binding.Namespace, Name: name}, object); err == nil {
			found = append(found, object)
		} else if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading budget counters: %w", err)
		}
	}
	return found, nil
}

func inherited(object metav1.Object) []string {
	return strings.Fields(object.GetAnnotations()[inheritedAnnotation])
}

// inherit adds to a shard each of the earlier ones that it does not include yet, and reports whether there was any.
func inherit(object *corev1.ConfigMap, content *counters, earlier []*corev1.ConfigMap, now time.Time) (changed bool, _ error) {
	// A shard that includes another has the longer list, and must come first for that other to be skipped.
	slices.SortStableFunc(earlier, func(a, b *corev1.ConfigMap) int { return len(inherited(b)) - len(inherited(a)) })
	included := inherited(object)
	for _, old := range earlier {
		_, uidHash, _ := parseName(old)
		if slices.Contains(included, uidHash) {
			continue
		}
		counts, ok := decode(old.Data[dataKey])
		if !ok {
			return false, &damagedError{old.Name}
		}
		counts.expire(now)
		content.merge(counts, now)
		included, changed = slices.Concat(included, inherited(old), []string{uidHash}), true
	}
	if changed {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, inheritedAnnotation, strings.Join(included[max(0, len(included)-maxInherited):], " "))
	}
	return changed, nil
}

// IsOwned reports whether Adopt has nothing to do for a ConfigMap.
func IsOwned(b *v1alpha1.ToolBinding, namespace *corev1.Namespace, configMap metav1.Object) bool {
	_, uidHash, part := parseName(configMap)
	s := shardOf(b, part)
	return uidHash == s.uidHash() && configMap.GetLabels()[familyLabel] == s.family() && metav1.IsControlledBy(configMap, b) &&
		slices.ContainsFunc(configMap.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == namespace.UID })
}

// Adopt makes a ConfigMap, for which BindingOf names the binding, count for it. The binding's own shard gets its
// owners. An earlier binding's is added to that, and then deleted. The binding must have been read live: to a stale
// one, its successor's counters look like earlier ones. A conflict is worth a retry.
func Adopt(ctx context.Context, live client.Client, b *v1alpha1.ToolBinding, namespace *corev1.Namespace, configMap metav1.Object) error {
	_, uidHash, part := parseName(configMap)
	s := shardOf(b, part)
	if uidHash == s.uidHash() {
		var own corev1.ConfigMap
		if err := live.Get(ctx, s.key(), &own); err != nil {
			return client.IgnoreNotFound(err)
		}
		// A patch leaves the counts alone, so it cannot lose a race with busy gateways.
		patch := client.MergeFrom(own.DeepCopy())
		s.own(&own, namespace)
		return live.Patch(ctx, &own, patch)
	}
	earlier, err := s.earlier(ctx, live, configMap.GetName())
	if err != nil {
		return err
	}
	object, content, err := s.load(ctx, live, time.Now)
	if err != nil {
		return err
	}
	s.own(object, namespace)
	changed, err := inherit(object, content, earlier, time.Now())
	if changed {
		err = save(ctx, live, object, content)
	}
	for _, old := range earlier {
		if err == nil {
			err = client.IgnoreNotFound(live.Delete(ctx, old, client.Preconditions{UID: &old.UID}))
		}
	}
	return err
}

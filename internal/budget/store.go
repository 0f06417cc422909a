package budget

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
)

// Label is on every ConfigMap of counters.
const Label = "toolbind.dev/budget"

const (
	formatVersion = 1
	dataKey       = "counters.json"

	runShards   = 16
	windowShard = "w"
)

// shard is one ConfigMap of a binding's counters.
type shard struct {
	binding types.NamespacedName
	uid     types.UID
	part    string
}

func shardOf(b *v1alpha1.ToolBinding, part string) shard {
	return shard{binding: client.ObjectKeyFromObject(b), uid: b.UID, part: part}
}

func runShard(i int) string { return fmt.Sprintf("r%x", i%runShards) }

// key includes the binding's UID, so counters from a backup never collide with those of calls made before they arrive.
func (s shard) key() types.NamespacedName {
	return types.NamespacedName{Namespace: s.binding.Namespace, Name: fmt.Sprintf("%s-budget-%s-%s", s.binding.Name, s.uidHash(), s.part)}
}

func (s shard) uidHash() string {
	hash := sha256.Sum256([]byte(s.uid))
	return hex.EncodeToString(hash[:4])
}

// family is the value of familyLabel.
func (s shard) family() string {
	hash := digest(s.binding.Name, s.part)
	return hex.EncodeToString(hash[:16])
}

// own gives a ConfigMap the shard's labels and owners. The binding shows whose counters these are. The namespace is an
// owner so that they outlive the binding: the garbage collector deletes an object only when all its owners are gone.
func (s shard) own(object *corev1.ConfigMap, namespace *corev1.Namespace) {
	metav1.SetMetaDataLabel(&object.ObjectMeta, Label, "true")
	metav1.SetMetaDataLabel(&object.ObjectMeta, familyLabel, s.family())
	object.OwnerReferences = append(v1alpha1.OwnedBy("ToolBinding", &metav1.ObjectMeta{Name: s.binding.Name, UID: s.uid}),
		metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID})
}

// damagedError is a ConfigMap that cannot be counted in. Reading it as empty would reset budgets.
type damagedError struct{ name string }

func (e *damagedError) Error() string {
	return fmt.Sprintf("ConfigMap %q does not hold this binding's counters in format %d; an administrator can delete it to reset them", e.name, formatVersion)
}

// load returns the shard's ConfigMap, with no resourceVersion if it does not exist yet, and what counts in it now.
func (s shard) load(ctx context.Context, reader client.Reader, now func() time.Time) (*corev1.ConfigMap, *counters, error) {
	key, object := s.key(), &corev1.ConfigMap{}
	err := reader.Get(ctx, key, object)
	if apierrors.IsNotFound(err) {
		object.ObjectMeta = metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
		return object, newCounters(), nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading budget counters: %w", err)
	}
	content, ok := decode(object.Data[dataKey])
	if owner := metav1.GetControllerOfNoCopy(object); !ok || owner == nil || owner.UID != s.uid {
		return nil, nil, &damagedError{key.Name}
	}
	content.expire(now())
	return object, content, nil
}

// open is load for a writer. A shard that does not exist yet starts with the counts of earlier bindings of this name,
// so that no call gets a fresh budget while the operator has yet to hand them over.
func (s shard) open(ctx context.Context, reader client.Reader, now func() time.Time) (*corev1.ConfigMap, *counters, error) {
	object, content, err := s.load(ctx, reader, now)
	if err != nil || object.ResourceVersion != "" {
		return object, content, err
	}
	var namespace corev1.Namespace
	if err := reader.Get(ctx, client.ObjectKey{Name: s.binding.Namespace}, &namespace); err != nil {
		return nil, nil, fmt.Errorf("reading the namespace of budget counters: %w", err)
	}
	s.own(object, &namespace)
	earlier, err := s.earlier(ctx, reader)
	if err == nil {
		_, err = inherit(object, content, earlier, now())
	}
	return object, content, err
}

func decode(data string) (*counters, bool) {
	content := newCounters()
	content.Version = 0
	if json.Unmarshal([]byte(data), content) != nil || content.Version != formatVersion ||
		content.Runs == nil || content.Windows == nil || content.Writers == nil {
		return nil, false
	}
	for _, w := range content.Windows {
		if w == nil || w.Per < time.Second || w.First <= 0 || w.First > math.MaxInt64/2/int64(w.width()) {
			return nil, false
		}
	}
	return content, true
}

// save is a compare-and-swap on what open returned.
func save(ctx context.Context, writer client.Writer, object *corev1.ConfigMap, content *counters) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	object.Data = map[string]string{dataKey: string(data)}
	// One empty entry turns off field tracking, which nothing reads here and which slows every write.
	object.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	if object.ResourceVersion == "" {
		return writer.Create(ctx, object)
	}
	return writer.Update(ctx, object)
}

package gateway

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/credential"
	"toolbind.dev/toolbind/internal/quota"
)

// route is all that a request needs of its binding. It is immutable: a change makes a new one.
type route struct {
	binding *v1alpha1.ToolBinding
	access  *credential.Access
	// table is nil if it could not be loaded. An older one might allow too much.
	table *binding.Table
	// memory passes from each route of a binding to the next.
	memory   *quota.Binding
	replaced chan struct{}
}

type routes struct {
	mu     sync.RWMutex
	byKey  map[types.NamespacedName]*route
	memory quota.Gateway
}

func (all *routes) get(key types.NamespacedName) *route {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return all.byKey[key]
}

// set replaces a binding's route. Nil removes it.
func (all *routes) set(key types.NamespacedName, next *route) {
	all.mu.Lock()
	defer all.mu.Unlock()
	memory := all.memory.NewBinding(key.Namespace)
	if last := all.byKey[key]; last != nil {
		memory = last.memory
		close(last.replaced)
	}
	if next == nil {
		delete(all.byKey, key)
		return
	}
	if all.byKey == nil {
		all.byKey = map[types.NamespacedName]*route{}
	}
	next.memory, next.replaced = memory, make(chan struct{})
	all.byKey[key] = next
}

package trust

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
	"toolbind.dev/toolbind/internal/catalog"
)

// Label is on each ConfigMap of a record.
const Label = "toolbind.dev/trust"

const (
	// centralLabel is the label's value on a central copy. On a local copy it is a hash of the object's kind and name.
	centralLabel = "central"
	// subjectAnnotation holds "<kind> <namespace> <name> <UID>", and for a server also " <destination>".
	subjectAnnotation = "toolbind.dev/subject"
)

// The kinds that have records.
const (
	ServerKind  = "MCPServer"
	BindingKind = "ToolBinding"
)

// Subject is the object that a record is about.
type Subject struct {
	Kind string
	Key  types.NamespacedName
	UID  types.UID
	// Destination is empty for a binding.
	Destination string
}

// OfServer returns the subject of a server's record.
func OfServer(server *v1alpha1.MCPServer) Subject {
	return Subject{ServerKind, client.ObjectKeyFromObject(server), server.UID, binding.Destination(plainDestination(server))}
}

// plainDestination makes "headers: []", as a template renders it, the same destination as no headers. Naming the issuer does
// not change which server it is.
func plainDestination(server *v1alpha1.MCPServer) *v1alpha1.MCPServer {
	plain := &v1alpha1.MCPServer{}
	if server.Spec.HTTP != nil {
		to := server.Spec.HTTP.DeepCopy()
		if to.Headers, plain.Spec.HTTP = nilIfEmpty(to.Headers), to; to.Auth != nil && to.Auth.OAuth != nil {
			to.Auth.OAuth.Issuer = ""
		}
	}
	if server.Spec.Stdio != nil {
		to := *server.Spec.Stdio
		to.Args, to.Env, to.Volumes, to.VolumeMounts = nilIfEmpty(to.Args), nilIfEmpty(to.Env), nilIfEmpty(to.Volumes), nilIfEmpty(to.VolumeMounts)
		plain.Spec.Stdio = &to
	}
	return plain
}

func nilIfEmpty[Item any](list []Item) []Item {
	if len(list) == 0 {
		return nil
	}
	return list
}

// OfBinding returns the subject of a binding's record.
func OfBinding(b *v1alpha1.ToolBinding) Subject {
	return Subject{Kind: BindingKind, Key: client.ObjectKeyFromObject(b), UID: b.UID}
}

// SubjectOf returns what a ConfigMap is the record of, if it is one. Home is Toolbind's own namespace. A local copy
// speaks only for the namespace that it is in, whatever it says, and a central one only if it is at home.
func SubjectOf(configMap metav1.Object, home string) (_ Subject, ok bool) {
	fields := append(strings.Fields(configMap.GetAnnotations()[subjectAnnotation]), "")
	if len(fields) < 5 || fields[0] != ServerKind && fields[0] != BindingKind {
		return Subject{}, false
	}
	s := Subject{fields[0], types.NamespacedName{Namespace: fields[1], Name: fields[2]}, types.UID(fields[3]), fields[4]}
	if IsCentral(configMap) {
		return s, client.ObjectKey{Namespace: configMap.GetNamespace(), Name: configMap.GetName()} == s.central(home)
	}
	s.Key.Namespace = configMap.GetNamespace()
	return s, configMap.GetName() == s.local().Name && configMap.GetLabels()[Label] == s.localLabel()
}

// IsCentral reports whether a record is a copy for Toolbind's own namespace.
func IsCentral(configMap metav1.Object) bool { return configMap.GetLabels()[Label] == centralLabel }

func (s Subject) annotation() string {
	return strings.TrimSpace(fmt.Sprintln(s.Kind, s.Key.Namespace, s.Key.Name, s.UID, s.Destination))
}

// central names the copy that outlives the subject's namespace. Each object of this name and destination replaces it.
func (s Subject) central(home string) client.ObjectKey {
	return client.ObjectKey{Namespace: home, Name: catalog.NameStem(s.Key.Name) + "-trust-" + hash(s.Kind, s.Key.String(), s.Destination)}
}

// local names the copy that a backup of the namespace takes along. It has the UID so that a restored copy does not
// collide with one that was written before it arrived.
func (s Subject) local() client.ObjectKey {
	return client.ObjectKey{Namespace: s.Key.Namespace, Name: catalog.NameStem(s.Key.Name) + "-trust-" + hash(string(s.UID))[:16]}
}

func (s Subject) localLabel() string { return hash(s.Kind, s.Key.Name) }

func hash(parts ...string) string {
	return strings.TrimPrefix(catalog.Sum([]byte(strings.Join(parts, " "))), "sha256:")[:32]
}

package approval

import (
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/mcp"
)

// Caps on what requests and their results take of etcd, whose default quota is 2 GiB.
const (
	maxBindingBytes   = 128 << 20
	maxNamespaceBytes = 256 << 20
	maxTotalBytes     = 768 << 20
	// The last reservedBytes of the total are for namespaces that hold at most fewBytes.
	reservedBytes, fewBytes = 128 << 20, 16 << 20
	// resultSlack lets the requests that have filled a cap be spent.
	resultSlack = 32 << 20
)

const (
	// etcd keeps a whole copy for each write until the API server compacts it, 5 to 10 minutes later.
	writesPerRequest = 12
	compactedAfter   = 10 * time.Minute
	// requestBytes covers a request with arguments of up to smallArguments.
	requestBytes, smallArguments = 4 << 10, 512
	// sizeAnnotation is set only in caches, in place of the arguments.
	sizeAnnotation = "toolbind.dev/argument-bytes"
)

// Strip is an informer transform that drops the bulk of a request. Whoever needs the arguments reads them live.
func Strip(object any) (any, error) {
	if r, ok := object.(*v1alpha1.ApprovalRequest); ok {
		if arguments := r.Spec.Request.Arguments; len(arguments) > smallArguments {
			r.Annotations = map[string]string{sizeAnnotation: strconv.Itoa(storedSize(arguments))}
		}
		r.ManagedFields, r.Spec.Request.Arguments = nil, ""
	}
	return object, nil
}

// settled reports whether etcd has only one copy of a request.
func settled(r *v1alpha1.ApprovalRequest, now time.Time) bool {
	return r.Status.FinishedAt != nil && now.Sub(r.Status.FinishedAt.Time) > compactedAfter
}

// weight returns what a stripped request takes of etcd.
func weight(r *v1alpha1.ApprovalRequest, now time.Time) int {
	arguments, _ := strconv.ParseUint(r.Annotations[sizeAnnotation], 10, 21) // small arguments have none
	own, result := requestBytes+int(arguments), int(r.Status.ResultBytes)
	switch {
	case !settled(r, now):
		return writesPerRequest*own + result
	case r.Status.DeliveredAt == nil || now.Sub(r.Status.DeliveredAt.Time) <= compactedAfter:
		return own + result
	default:
		return own
	}
}

// usage adds up the weights of requests.
type usage struct {
	total      int
	namespaces map[string]int
	bindings   map[types.NamespacedName]int
}

func newUsage() usage {
	return usage{namespaces: map[string]int{}, bindings: map[types.NamespacedName]int{}}
}

func (u *usage) add(r *v1alpha1.ApprovalRequest, bytes int) {
	u.total += bytes
	u.namespaces[r.Namespace] += bytes
	u.bindings[r.BindingKey()] += bytes
}

// refusal returns nil if there is room for more bytes of a request's binding.
func (u *usage) refusal(r *v1alpha1.ApprovalRequest, more int) error {
	var whose string
	var limit int
	switch ofNamespace, total := u.namespaces[r.Namespace]+more, u.total+more; {
	case u.bindings[r.BindingKey()]+more > maxBindingBytes:
		whose, limit = "This binding's", maxBindingBytes
	case ofNamespace > maxNamespaceBytes:
		whose, limit = "This namespace's", maxNamespaceBytes
	case total > maxTotalBytes || total > maxTotalBytes-reservedBytes && ofNamespace > fewBytes:
		whose, limit = "Toolbind's", maxTotalBytes
	default:
		return nil
	}
	return mcp.Refuse(mcp.Unavailable, "%s approval requests and their results are at the limit of %d MiB of storage, so this call was not sent. "+
		"Call again later: each makes room %d minutes after it ends.", whose, limit>>20, compactedAfter/time.Minute)
}

// Surplus returns the finished requests that go before their time, oldest first, so that those which stay take at most a
// quarter of each cap. None still answers a call. The requests must be stripped.
func Surplus(requests []v1alpha1.ApprovalRequest, settings func(types.NamespacedName) *v1alpha1.Approvals, now time.Time) []*v1alpha1.ApprovalRequest {
	var spare []*v1alpha1.ApprovalRequest
	for i := range requests {
		if r := &requests[i]; settled(r, now) && !answers(r, settings(r.BindingKey()), now) {
			spare = append(spare, r)
		}
	}
	slices.SortFunc(spare, func(a, b *v1alpha1.ApprovalRequest) int { return b.Status.FinishedAt.Compare(a.Status.FinishedAt.Time) })
	kept := newUsage()
	spare = slices.DeleteFunc(spare, func(r *v1alpha1.ApprovalRequest) bool {
		bytes := weight(r, now)
		stays := kept.bindings[r.BindingKey()]+bytes <= maxBindingBytes/4 && kept.namespaces[r.Namespace]+bytes <= maxNamespaceBytes/4 &&
			kept.total+bytes <= maxTotalBytes/4
		if stays {
			kept.add(r, bytes)
		}
		return stays
	})
	slices.Reverse(spare)
	return spare
}

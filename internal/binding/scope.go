package binding

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/mcp"
)

// patience is how long a name waits for a new server that would win it.
const patience = 10 * time.Second

// scope is one of spec.servers while it is being resolved.
type scope struct {
	*Server
	index int
	// rules are in order of precedence: the owner's, the binding's tools, the binding's inject for the server.
	rules    []*rule
	policies map[string]*policy
	problems []*Problem
	// blocked withholds all of the server's tools, and typo those that only a glob binds.
	blocked, typo *Problem
	// pendingUntil is when to stop waiting for the server's first discovery.
	pendingUntil time.Time
}

func newScope(in *Inputs, index int) *scope {
	b, source := in.Binding, in.Servers[index]
	entry := &b.Spec.Servers[index]
	s := &scope{index: index, policies: map[string]*policy{}, Server: &Server{
		Object: source.Object, Catalog: source.Catalog, Key: entry.Key(b.Namespace), Label: entry.Name, Prefix: entry.Prefix, entry: entry,
	}}
	if s.Key.Namespace != b.Namespace {
		s.Label = s.Key.String()
	}
	if s.Object != nil {
		s.Features = mcp.FeaturesNamed(entry.Features) & mcp.FeaturesNamed(s.Object.Spec.Client.Features)
		s.rules = ownerRules(s.Object, s.Label)
	}
	s.rules = append(s.rules, bindingRules(entry, index)...)
	s.compileRules(in)
	s.secrets = newInjectedSecrets(s.rules)
	s.checkServer(b)
	if s.Object != nil {
		misplaced := s.misplacedHeader()
		s.block(misplaced)
		s.prepareHeaders(b.Spec.Disabled, misplaced)
	}
	if s.Catalog != nil {
		s.block(s.misplacedArgument())
		s.typo = s.unmatchedRestriction()
	}
	return s
}

func (s *scope) compileRules(in *Inputs) {
	for _, r := range s.rules {
		namespace := in.Binding.Namespace
		if r.owner {
			namespace = s.Key.Namespace
		}
		for _, spec := range r.Inject {
			r.injections = append(r.injections, newInjection(spec, namespace, in.Secrets))
		}
		// The fault of an owner's rule concerns a binding only through the tools that it matches.
		if r.compile(in.Cache); !r.owner {
			s.report(r.problem)
		}
	}
}

func (s *scope) report(problem *Problem) {
	if problem != nil {
		s.problems = append(s.problems, problem)
	}
}

func (s *scope) block(problem *Problem) {
	s.report(problem)
	s.blocked = cmp.Or(s.blocked, problem)
}

func (s *scope) checkServer(b *v1alpha1.ToolBinding) {
	if s.Object == nil {
		s.pendingUntil = b.CreationTimestamp.Add(patience)
		if s.Key.Namespace == b.Namespace {
			s.block(Waiting(v1alpha1.ReasonServerNotFound, "MCPServer %q does not exist; create it or change spec.servers[%d].name", s.Label, s.index))
			return
		}
		// One message for both, so that a tenant cannot probe for other namespaces' servers.
		s.block(Waiting(v1alpha1.ReasonServerNotFound, "MCPServer %q does not exist, or its spec.allowedNamespaces does not admit namespace %q; "+
			"ask its owner or change spec.servers[%d]", s.Label, b.Namespace, s.index))
		return
	}
	var problem *Problem
	ready := meta.FindStatusCondition(s.Object.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case ready != nil && ready.Status != metav1.ConditionTrue:
		problem = Waiting(v1alpha1.ReasonServerNotReady, "MCPServer %q is not ready: %s", s.Label, ready.Message)
	case s.Catalog == nil:
		problem = Waiting(v1alpha1.ReasonServerNotReady, "MCPServer %q has no catalog; waiting for the operator to discover its tools", s.Label)
	}
	if s.Catalog != nil {
		s.report(problem) // a server that is down keeps its tools
		return
	}
	if s.block(problem); ready == nil || ready.Reason == v1alpha1.ReasonDiscovering || ready.Reason == v1alpha1.ReasonPodNotReady {
		s.pendingUntil = s.Object.CreationTimestamp.Add(patience)
	}
}

// prepareHeaders takes the injections that hold for the whole server, so the owner's win for resources and prompts too.
func (s *scope) prepareHeaders(isDisabled bool, problem *Problem) {
	whole := slices.DeleteFunc(slices.Clone(s.rules), func(r *rule) bool { return r.binds || r.Name != "*" })
	for _, in := range winners(whole) {
		if in.Header != "" {
			s.headers, problem = append(s.headers, in), cmp.Or(problem, in.problem)
		}
	}
	if problem != nil && (s.HasResources() || s.HasPrompts()) {
		s.report(problem)
	}
	if isDisabled {
		s.closed = disabled()
	} else if problem != nil {
		s.closed = problem.refusal()
	}
}

// policy returns the sum of the rules that match a tool.
func (s *scope) policy(name string, announceBudgets bool) *policy {
	var rules []*rule
	var key []byte
	for i, r := range s.rules {
		if matches(&r.BoundTool, name) {
			rules, key = append(rules, r), append(strconv.AppendInt(key, int64(i), 10), ',')
		}
	}
	if s.policies[string(key)] == nil {
		s.policies[string(key)] = newPolicy(rules, announceBudgets)
	}
	return s.policies[string(key)]
}

func (s *scope) binds(name string) bool {
	return slices.ContainsFunc(s.rules, func(r *rule) bool { return r.binds && matches(&r.BoundTool, name) })
}

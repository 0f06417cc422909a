package binding

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/catalog"
	"toolbind.dev/toolbind/internal/mcp"
)

const (
	maxGenerated = 64
	// maxHistory is the bound of NameHistory.Owners.
	maxHistory = 10_000
	// maxHistoryBytes leaves room for the rest of the status in one stored object.
	maxHistoryBytes = 384 << 10
)

var unfitInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// generate makes a name that every model API takes.
func generate(name string) string {
	if fit := unfitInName.ReplaceAllString(name, "_"); len(fit) <= maxGenerated {
		return fit
	}
	return withHash(name, name)
}

func withHash(name, of string) string {
	name, suffix := unfitInName.ReplaceAllString(name, "_"), "_"+catalog.Sum([]byte(of))[len("sha256:"):][:8]
	return name[:min(len(name), maxGenerated-len(suffix))] + suffix
}

// mightOffer reports whether a server whose tools are not known could turn out to want a name.
func mightOffer(entry *v1alpha1.BoundServer, name string) bool {
	upstream, prefixed := strings.CutPrefix(name, entry.Prefix)
	return prefixed && slices.ContainsFunc(entry.Tools, func(tool v1alpha1.BoundTool) bool {
		return isGlob(tool.Name) && mcp.Match(string(tool.Name), upstream) && !mcp.MatchAny(tool.Except, upstream)
	})
}

// toolID is one tool of one of spec.servers.
type toolID struct {
	server   int
	upstream string
}

// namer gives each claim its name. A tool that is withheld for another reason keeps its name, so that withholding
// never hands a name to a different tool.
type namer struct {
	spec   *v1alpha1.ToolBindingSpec
	digest string
	// scopes are in order of rank.
	scopes []*scope
	now    time.Time
	owners map[string]toolID
	// unsettled names are held, but not remembered. They may be given out at recheckAt.
	unsettled map[string]bool
	recheckAt time.Time
}

func newNamer(b *v1alpha1.ToolBinding, scopes []*scope, now time.Time) *namer {
	n := &namer{spec: &b.Spec, digest: NamingDigest(b), scopes: scopes, now: now, owners: map[string]toolID{}, unsettled: map[string]bool{}}
	if history := b.Status.Names; history != nil && history.Spec == n.digest {
		for name, owner := range history.Owners {
			index, upstream, _ := strings.Cut(owner, "/")
			if server, err := strconv.Atoi(index); err == nil && server >= 0 && server < len(scopes) {
				n.owners[name] = toolID{server, cmp.Or(upstream, name)}
			}
		}
	}
	return n
}

// NamingDigest covers the parts of a spec that decide names.
func NamingDigest(b *v1alpha1.ToolBinding) string {
	parts := []any{cmp.Or(b.Spec.CollisionStrategy, v1alpha1.CollisionAutoPrefix)}
	for _, server := range b.Spec.Servers {
		parts = append(parts, server.Key(b.Namespace).String(), server.Prefix, server.Priority)
		for _, tool := range server.Tools {
			parts = append(parts, append([]v1alpha1.Pattern{tool.Name, v1alpha1.Pattern(tool.As)}, tool.Except...))
		}
	}
	return digestOf(parts)
}

// assign takes claims in order of rank.
func (n *namer) assign(claims []*claim) {
	remembered := make(map[toolID]string, len(n.owners))
	for _, name := range slices.Sorted(maps.Keys(n.owners)) {
		remembered[n.owners[name]] = name
	}
	var losers []*claim
	for _, c := range claims {
		switch _, taken := n.owners[c.wanted]; {
		case remembered[c.toolID] != "":
			c.name = remembered[c.toolID]
		case !c.contends:
		case taken:
			losers = append(losers, c)
		default:
			n.give(c, c.wanted)
		}
	}
	contested := map[string]*Problem{}
	for _, c := range losers {
		if !n.rename(c) {
			c.problem = n.collision(c)
			contested[c.wanted] = c.problem
		}
	}
	for _, c := range claims {
		if problem := contested[c.name]; problem != nil && n.spec.CollisionStrategy == v1alpha1.CollisionManual {
			c.problem = problem
		}
	}
}

func (n *namer) give(c *claim, name string) {
	c.name, n.owners[name] = name, c.toolID
	if n.spec.CollisionStrategy == v1alpha1.CollisionManual {
		return // no server can win a name
	}
	for _, s := range n.scopes[:slices.Index(n.scopes, c.scope)] {
		if n.now.Before(s.pendingUntil) && mightOffer(s.entry, name) {
			c.problem = Waiting(v1alpha1.ReasonNameUnsettled, "waiting up to %s to learn whether MCPServer %q, which would win it, wants the name %q", patience, s.Label, name)
			if n.unsettled[name] = true; n.recheckAt.IsZero() || s.pendingUntil.Before(n.recheckAt) {
				n.recheckAt = s.pendingUntil
			}
		}
	}
}

// rename finds a loser another name, if the strategy has one.
func (n *namer) rename(c *claim) bool {
	if cmp.Or(n.spec.CollisionStrategy, v1alpha1.CollisionAutoPrefix) != v1alpha1.CollisionAutoPrefix {
		return false
	}
	prefixed := c.scope.Key.Name + "_" + c.wanted
	for _, name := range []string{generate(prefixed), withHash(prefixed, c.scope.Label+"/"+c.upstream)} {
		if _, taken := n.owners[name]; !taken {
			n.give(c, name)
			return true
		}
	}
	return false
}

func (n *namer) collision(c *claim) *Problem {
	owner := n.owners[c.wanted]
	return Stalled(v1alpha1.ReasonNameCollision, "tool %q of MCPServer %q and tool %q of MCPServer %q both want the name %q; set as, prefix or except on one of them",
		owner.upstream, n.spec.Servers[owner.server].Name, c.upstream, c.scope.Label, c.wanted)
}

// mayMove reports whether a change at a server could give a name to another tool. With one server, that takes both a
// glob and names that are not the server's own.
func (n *namer) mayMove() bool {
	if len(n.spec.Servers) != 1 {
		return true
	}
	server := n.spec.Servers[0]
	globs := slices.ContainsFunc(server.Tools, func(tool v1alpha1.BoundTool) bool { return isGlob(tool.Name) })
	renames := slices.ContainsFunc(server.Tools, func(tool v1alpha1.BoundTool) bool { return tool.As != "" })
	return globs && (renames || server.Prefix != "")
}

// history remembers the names of tools that have gone too, for as long as there is room. Names in use that the last
// history had come first, so that a server cannot push them out with new ones and then take them.
func (n *namer) history(claims []*claim, last *v1alpha1.NameHistory) *v1alpha1.NameHistory {
	if !n.mayMove() {
		return nil
	}
	owners, size := map[string]string{}, 0
	keep := func(name string) {
		owner, owned := n.owners[name]
		if !owned || n.unsettled[name] || owners[name] != "" || len(owners) == maxHistory {
			return
		}
		entry := strconv.Itoa(owner.server)
		if name != owner.upstream {
			entry += "/" + owner.upstream
		}
		if encoded, _ := json.Marshal([]string{name, entry}); size+len(encoded) <= maxHistoryBytes {
			owners[name], size = entry, size+len(encoded)
		}
	}
	for _, c := range claims {
		if last != nil && last.Owners[c.name] != "" {
			keep(c.name)
		}
	}
	for _, c := range claims {
		keep(c.name)
	}
	for _, name := range slices.Sorted(maps.Keys(n.owners)) {
		keep(name)
	}
	if len(owners) == 0 {
		return nil
	}
	return &v1alpha1.NameHistory{Spec: n.digest, Owners: owners}
}

package binding_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"toolbind.dev/toolbind/api/v1alpha1"
	"toolbind.dev/toolbind/internal/binding"
)

const seeds = 300

// The names are few and awkward, so that collisions of every kind are common.
var (
	serverNames = []string{"a", "b", "c"}
	toolNames   = []string{"get", "put", "a_get", "b_get", "p_get", "x.y", "x_y"}
	patterns    = append([]string{"*", "*", "*get", "p*", "typo"}, toolNames...)
	conditions  = []string{"args.n > 1", "args.n < 3", "has(args.N)", "tool == 'get'", "true", "false", "("}
	calls       = []string{`{}`, `{"n":1}`, `{"n":2}`, `{"n":5}`, `{"N":2}`, `{"n":"x"}`}
)

type randomWorld struct {
	*world
	*rand.Rand
	offered map[string][]string
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func forEachSeed(t *testing.T, test func(*randomWorld)) {
	cache := binding.NewCache()
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := &randomWorld{world: newWorld(t), Rand: rand.New(rand.NewPCG(seed, 0)), offered: map[string][]string{}}
			w.cache = cache
			w.binding.Spec.CollisionStrategy = pick(w.Rand, "", v1alpha1.CollisionPriority, v1alpha1.CollisionManual)
			for _, name := range serverNames[:1+w.IntN(len(serverNames))] {
				w.apply(name, pick(w.Rand, "", follow))
				w.offer(name)
				entry := v1alpha1.BoundServer{Name: name, Prefix: pick(w.Rand, "", "", "p_"), Priority: w.Int32N(2)}
				for range 1 + w.IntN(3) {
					tool := v1alpha1.BoundTool{Name: v1alpha1.Pattern(pick(w.Rand, patterns...))}
					if !strings.Contains(string(tool.Name), "*") {
						tool.As = pick(w.Rand, "", "", "get", "b_get")
					}
					entry.Tools = append(entry.Tools, tool)
				}
				w.binding.Spec.Servers = append(w.binding.Spec.Servers, entry)
			}
			test(w)
		})
	}
}

func (w *randomWorld) offer(server string) {
	w.offered[server] = nil
	for _, name := range toolNames {
		if w.IntN(3) > 0 {
			w.offered[server] = append(w.offered[server], fmt.Sprintf(`{"name":%q,"title":"%d"}`, name, w.IntN(8)/7))
		}
	}
	w.discover(server, "", w.offered[server]...)
}

// restrict adds one restriction: a rule of an owner's, or a field of one of the binding's entries.
func (w *randomWorld) restrict() {
	entry := &w.binding.Spec.Servers[w.IntN(len(w.binding.Spec.Servers))]
	tool := &entry.Tools[w.IntN(len(entry.Tools))]
	rules := &tool.Rules
	if w.IntN(2) == 0 {
		source := w.servers[entry.Name]
		source.Object = source.Object.DeepCopy()
		spec := &source.Object.Spec
		spec.Tools = slices.Insert(spec.Tools, 0, v1alpha1.OwnerRule{Name: v1alpha1.Pattern(pick(w.Rand, patterns...)), Deny: w.IntN(4) == 0})
		w.servers[entry.Name], rules = source, &spec.Tools[0].Rules
	} else if w.IntN(4) == 0 && tool.Budget == nil {
		tool.Budget = &v1alpha1.Budget{PerRun: new(int32(1))}
		return
	}
	if rules.RequireApproval == nil && w.IntN(2) == 0 {
		rules.RequireApproval = &v1alpha1.Gate{When: pick(w.Rand, append(slices.Clip(conditions), "")...)}
	} else {
		rules.Validations = append(rules.Validations, v1alpha1.Validation{Expression: pick(w.Rand, conditions...)})
	}
}

func meaning(tool *binding.Tool) string { return tool.Server.Label + "/" + tool.UpstreamName }

func TestAddingARuleNeverOpensACall(t *testing.T) {
	openness := map[string]int{allowed: 3, gated: 2, ownerGated: 1}
	tightened := 0
	forEachSeed(t, func(w *randomWorld) {
		before := w.compile()
		for range 5 {
			w.restrict()
			after := w.compile()
			for _, tool := range after.Tools {
				if old := before.Lookup(tool.Name); old == nil || meaning(old) != meaning(tool) || len(tool.Budgets) < len(old.Budgets) {
					w.Fatalf("%s went from\n%s\nto\n%s", tool.Name, summary(before), summary(after))
				}
				for _, arguments := range calls {
					was, _, _ := call(w, before, tool.Name, arguments, alice)
					is, _, _ := call(w, after, tool.Name, arguments, alice)
					if openness[is] > openness[was] {
						w.Fatalf("%s(%s) went from %s to %s", tool.Name, arguments, was, is)
					} else if openness[is] < openness[was] {
						tightened++
					}
				}
			}
			before = after
		}
	})
	if tightened < seeds {
		t.Errorf("only %d calls were affected; the rules are too weak to show anything", tightened)
	}
}

func TestTheTableDoesNotDependOnOrder(t *testing.T) {
	render := func(table *binding.Table) string {
		var status v1alpha1.ToolBindingStatus
		table.Report(&status)
		data, err := json.Marshal([]any{status, table.Problems, table.Withheld, string(table.List(nil).Bytes())})
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	forEachSeed(t, func(w *randomWorld) {
		w.restrict()
		want := render(w.reconcile())
		for range 3 { // each pass walks its maps in a new order, and the servers list their tools in one
			for _, server := range slices.Sorted(maps.Keys(w.offered)) {
				tools := w.offered[server]
				w.Shuffle(len(tools), func(i, j int) { tools[i], tools[j] = tools[j], tools[i] })
				w.servers[server] = binding.Source{Object: w.servers[server].Object}
				w.discover(server, "", tools...)
			}
			if got := render(w.reconcile()); got != want {
				w.Fatalf("got\n%s\nwant\n%s", got, want)
			}
		}
	})
}

func TestOnlyASpecEditMovesAName(t *testing.T) {
	forEachSeed(t, func(w *randomWorld) {
		meant := map[string]string{}
		w.now = w.created
		for range 15 {
			name := pick(w.Rand, w.binding.Spec.Servers...).Name
			switch source := w.servers[name]; {
			case source.Object == nil:
				w.apply(name, pick(w.Rand, "", follow))
			case w.IntN(7) == 0:
				delete(w.servers, name)
			case w.IntN(6) == 0:
				w.servers[name] = binding.Source{Object: source.Object} // its catalog is lost
			case w.IntN(5) == 0:
				w.apply(name, pick(w.Rand, "", follow, `drift: {policy: Pinned}`, `tools: [{name: "*get", deny: true}]`))
			default:
				w.offer(name)
			}
			w.now = w.now.Add(2 * time.Second)
			for _, tool := range w.reconcile().Tools {
				if was := meant[tool.Name]; was != "" && was != meaning(tool) {
					w.Fatalf("%s moved from %s to %s under %+v", tool.Name, was, meaning(tool), w.binding.Spec)
				}
				meant[tool.Name] = meaning(tool)
			}
		}
	})
}

package schema

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

// A step is one subschema applied to one value, or about as much other work.
const (
	baseSteps    = 100_000
	stepsPerByte = 8
	maxSteps     = 4_000_000
	bytesPerStep = 32
	enumPerStep  = 16
	// maxBeside bounds the subschemas that apply to one value. The validator recurses through them.
	maxBeside = 10_000
	maxPooled = 1 << 20
)

var errCostly = errors.New("the value costs too much to check against the schema; make it smaller or less deeply nested")

// surveyor visits each value with every subschema that the validator might apply to it. The validator cannot be
// interrupted, so this cheaper walk prices its work first. It is also the one place that knows which keys are declared,
// and which parts of the value the validator can see.
type surveyor struct {
	*compiled
	keys    *Keys
	steps   int
	slow    time.Duration
	path    []step
	applied []*jsonschema.Schema // of each value on the path
	// repeating is true inside any element of an array but the first.
	repeating bool
	outline   outline
}

type step struct {
	name  string
	index int // -1 in an object
}

var surveyors = sync.Pool{New: func() any { return &surveyor{outline: outline{standIns: map[role]rawjson.Node{}}} }}

// surveyor returns one to release after use.
func (c *compiled) surveyor(keys *Keys) *surveyor {
	s := surveyors.Get().(*surveyor)
	*s = surveyor{
		compiled: c, keys: keys, path: s.path[:0], applied: append(s.applied[:0], c.root),
		outline: outline{text: s.outline.text[:0], distinct: s.outline.distinct[:0], standIns: s.outline.standIns},
	}
	return s
}

func (s *surveyor) release() {
	clear(s.path[:cap(s.path)]) // the names would keep a whole request alive
	clear(s.outline.standIns)
	if cap(s.outline.text) <= maxPooled {
		surveyors.Put(s)
	}
}

func (s *surveyor) survey(value *rawjson.Node) error {
	s.steps = min(baseSteps+stepsPerByte*value.Size(), maxSteps)
	return s.visit(value, 0, false)
}

// visit takes the schemas in applied[from:], and leaves applied[:from]. An exact value goes into the outline as it is.
func (s *surveyor) visit(value *rawjson.Node, from int, exact bool) error {
	var reader *jsonschema.Schema // the one that can see a string's or number's content
	for i := from; i < len(s.applied); i++ {
		schema := s.applied[i]
		s.applied = appendBeside(s.applied, schema)
		if schema.DynamicRef != nil || schema.RecursiveRef != nil {
			s.applied, exact = append(s.applied, s.anchors...), true // only the validator knows where it leads
		}
		if readsContent(schema, value.Kind) {
			reader, exact = schema, exact || reader != nil || !s.repeating || value.Kind == '{' || value.Kind == '['
		}
		s.charge(schema, value)
		if len(s.applied)-from > maxBeside || s.steps < 0 {
			return errCostly
		}
	}
	var err error
	here, start := s.applied[from:], len(s.outline.text)
	switch value.Kind {
	case '{':
		err = s.object(value.Members(), here, exact)
	case '[':
		err = s.array(value.Members(), here, exact)
	default:
		s.outline.scalar(*value, reader, exact)
	}
	if len(here) == 0 && !exact {
		s.outline.text = append(s.outline.text[:start], '0')
	}
	s.applied = s.applied[:from]
	return err
}

func (s *surveyor) charge(schema *jsonschema.Schema, value *rawjson.Node) {
	// Each fault carries a copy of its path.
	s.steps -= 1 + (len(schema.Required)+len(schema.DependentRequired)+len(s.path))/enumPerStep
	if schema.Enum != nil {
		s.steps -= len(schema.Enum.Values) / enumPerStep
	}
	if schema.UniqueItems || schema.MinLength != nil || schema.MaxLength != nil || schema.Pattern != nil {
		s.steps -= len(value.Raw()) / bytesPerStep
	}
	if value.Kind == '"' && backtracks(schema.Pattern) {
		s.match(schema.Pattern, value.Text())
	}
}

func (s *surveyor) match(pattern jsonschema.Regexp, value string) bool {
	s.steps -= 1 + len(value)/bytesPerStep
	if !backtracks(pattern) {
		return pattern.MatchString(value)
	}
	start := time.Now()
	matched := pattern.MatchString(value)
	if s.slow += time.Since(start); s.slow > maxBacktracking {
		panic(errSlowPattern)
	}
	return matched
}

func (s *surveyor) object(members []rawjson.Node, here []*jsonschema.Schema, exact bool) error {
	undeclared := map[string]string{} // a small one stays on the stack
	s.outline.put('{')
	for i := range members {
		member := &members[i]
		from, declared := len(s.applied), false
		for _, schema := range here {
			if schema.PropertyNames != nil {
				if err := s.visitName(member.Name, schema.PropertyNames); err != nil {
					return err
				}
			}
			declared = s.applyToMember(schema, member.Name) || declared
		}
		if s.keys != nil && !declared {
			fold := rawjson.Fold(member.Name)
			if twin, found := s.twin(member.Name, fold, here, undeclared); found {
				return errors.New(text.Line(fmt.Sprintf("at %s: the key %q differs from %q only by case; use one exact spelling",
					s.place(), text.Line(member.Name, 64), text.Line(twin, 64)), maxFaultText))
			}
			undeclared[fold] = member.Name
		}
		s.outline.key(member.Name)
		if err := s.descend(member, step{member.Name, -1}, from, len(here), exact); err != nil {
			return err
		}
	}
	s.outline.end('}')
	return nil
}

// visitName prices the check of a key. The outline has every key anyway.
func (s *surveyor) visitName(name string, schema *jsonschema.Schema) error {
	from, start := len(s.applied), len(s.outline.text)
	s.applied = append(s.applied, schema)
	err := s.visit(new(rawjson.String(name)), from, false)
	s.outline.text = s.outline.text[:start]
	return err
}

// applyToMember adds what a schema applies to its member of this name, and reports whether it declares the member.
func (s *surveyor) applyToMember(schema *jsonschema.Schema, name string) bool {
	from, property := len(s.applied), schema.Properties[name]
	s.applied = appendSet(s.applied, property)
	if len(schema.PatternProperties) > 0 { // ranging over no map at all still costs
		for pattern, matching := range schema.PatternProperties {
			if s.match(pattern, name) {
				s.applied = append(s.applied, matching)
			}
		}
	}
	if len(s.applied) == from {
		s.applied = appendSet(s.applied, asSchema(schema.AdditionalProperties), schema.UnevaluatedProperties)
	}
	return property != nil
}

// twin finds a name that a case-blind parser would take an undeclared key for.
func (s *surveyor) twin(key, fold string, here []*jsonschema.Schema, siblings map[string]string) (string, bool) {
	for _, name := range s.spellings[fold] {
		if slices.ContainsFunc(here, func(schema *jsonschema.Schema) bool { return schema.Properties[name] != nil }) {
			return name, true
		}
	}
	for _, name := range s.keys.Read[fold] {
		if name != key {
			return name, true
		}
	}
	sibling, found := siblings[fold]
	return sibling, found
}

func (s *surveyor) array(elements []rawjson.Node, here []*jsonschema.Schema, exact bool) error {
	kept, first := 0, len(s.outline.distinct)
	for _, schema := range here {
		kept = max(kept, counted(schema, len(elements)))
	}
	s.outline.put('[')
	repeating := s.repeating
	for i := range elements {
		s.repeating = repeating || i > 0
		from, start := len(s.applied), len(s.outline.text)
		for _, schema := range here {
			s.applied = appendSet(s.applied, schema.Contains)
			if placed := tuple(schema); i < len(placed) {
				s.applied = append(s.applied, placed[i])
			} else {
				s.applied = appendSet(s.applied, schema.Items2020, schema.UnevaluatedItems,
					asSchema(schema.Items), asSchema(schema.AdditionalItems))
			}
		}
		if err := s.descend(&elements[i], step{index: i}, from, len(here), exact); err != nil {
			return err
		}
		if i >= kept && !exact {
			s.outline.dropRepeat(start, first)
		}
	}
	s.repeating, s.outline.distinct = repeating, s.outline.distinct[:first]
	s.outline.end(']')
	return nil
}

func (s *surveyor) descend(value *rawjson.Node, at step, from, parents int, exact bool) error {
	if s.steps -= parents / 2; s.steps < 0 {
		return errCostly
	}
	s.path = append(s.path, at)
	err := s.visit(value, from, exact)
	s.outline.put(',')
	s.path = s.path[:len(s.path)-1]
	return err
}

func (s *surveyor) place() string {
	path := make([]string, len(s.path))
	for i, at := range s.path {
		if path[i] = text.Line(at.name, 64); at.index >= 0 {
			path[i] = strconv.Itoa(at.index)
		}
	}
	return place(path)
}

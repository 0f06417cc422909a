package schema

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"toolbind.dev/toolbind/internal/rawjson"
)

// generator writes schemas and values from so few names and numbers that they often meet.
type generator struct{ *rand.Rand }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) value(depth int) string {
	var parts []string
	switch kind := g.IntN(4); {
	case depth > 0 && kind == 0:
		for _, i := range g.Perm(3)[:g.IntN(4)] {
			parts = append(parts, []string{`"a":`, `"b":`, `"c\"":`}[i]+g.value(depth-1))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case depth > 0 && kind <= 2:
		for range g.IntN(4) {
			element := g.value(depth - 1)
			for range 1 + g.IntN(3) {
				parts = append(parts, element)
			}
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	return g.pick(`""`, `"a"`, `"ab"`, `"\u0061"`, `0`, `1`, `2`, `-3`, `10`, `1.0`, `0.5`, `2.50`, `1e0`, `15E-1`, `true`, `false`, `null`)
}

// In a keyword, S stands for a schema, V for a value, N for a small number and T for a type.
const (
	commonKeywords = `"type":T "type":[T,"null"] "const":V "enum":[V,"ab"] "minLength":N "maxLength":N "pattern":"^a" "minimum":N "maximum":N
		"exclusiveMinimum":N "exclusiveMaximum":N "multipleOf":2 "minItems":N "maxItems":N "uniqueItems":true "minProperties":N
		"maxProperties":N "required":["a"] "format":"date" "contentEncoding":"base64" "contentMediaType":"application/json"
		"not":S "allOf":[S,S] "anyOf":[S,S] "oneOf":[S,S] "if":S,"then":S,"else":S "items":S "items":S "contains":S "items":{"$ref":"#"}
		"properties":{"a":S,"b":S} "patternProperties":{"^[bc]":S} "additionalProperties":S "propertyNames":S `
	oldKeywords = `"items":[S,S] "items":[S],"additionalItems":S "additionalItems":S "dependencies":{"a":S,"b":["a"]}`
	newKeywords = `"prefixItems":[S,S] "contains":S,"minContains":N "contains":S,"maxContains":N "unevaluatedItems":S
		"unevaluatedProperties":S "dependentSchemas":{"a":S} "dependentRequired":{"b":["a"]} "items":{"$dynamicRef":"#"}`
)

func (g generator) schema(keywords []string, depth int) string {
	if depth == 0 {
		return g.pick(`true`, `false`, `{}`, `{"type":"integer"}`, `{"type":"string"}`, `{"const":1}`)
	}
	schema := rawjson.Object()
	for range 1 + g.IntN(3) {
		var keyword strings.Builder
		for i, part := range strings.Split(g.pick(keywords...), `"`) {
			if i%2 == 1 {
				keyword.WriteString(`"` + part + `"`)
				continue
			}
			for _, r := range part {
				keyword.WriteString(g.fill(r, keywords, depth))
			}
		}
		for _, member := range rawjson.Raw([]byte("{" + keyword.String() + "}")).Members() {
			schema = schema.With(member.Name, member)
		}
	}
	return string(schema.Bytes())
}

func (g generator) fill(blank rune, keywords []string, depth int) string {
	switch blank {
	case 'S':
		return g.schema(keywords, g.IntN(depth))
	case 'V':
		return g.value(g.IntN(2))
	case 'N':
		return g.pick("0", "1", "2", "4")
	case 'T':
		return g.pick(`"string"`, `"integer"`, `"number"`, `"array"`, `"object"`, `"boolean"`)
	}
	return string(blank)
}

// agree holds the outline's verdict, and Validate's first and remembered answers, to the validator's on the whole value.
func agree(t *testing.T, s *Schema, source string, value rawjson.Node) (fits bool) {
	t.Helper()
	c, _ := s.compiled()
	surveyor := c.surveyor(nil)
	defer surveyor.release()
	if c.backtracks || surveyor.survey(&value) != nil {
		return false
	}
	fits = c.root.Validate(value.Any()) == nil
	outlined, err := rawjson.Parse(surveyor.outline.text)
	if err != nil || (c.root.Validate(outlined.Any()) == nil) != fits {
		t.Fatalf("schema %s\nvalue %s fits: %t\nbut not so its outline %s (%v)", source, value.Raw(), fits, surveyor.outline.text, err)
	}
	for range 2 {
		if err := s.Validate(value, nil); (err == nil) != fits {
			t.Fatalf("schema %s\nvalue %s fits: %t\nbut Validate says %v", source, value.Raw(), fits, err)
		}
	}
	return fits
}

func TestOutlinesGetTheVerdictsOfTheirValues(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	verdicts := map[bool]int{}
	for i := range 600 {
		dialect, keywords := "https://json-schema.org/draft/2020-12/schema", commonKeywords+newKeywords
		if i%3 == 0 {
			dialect, keywords = "http://json-schema.org/draft-07/schema#", commonKeywords+oldKeywords
		}
		source := rawjson.Raw([]byte(g.schema(strings.Fields(keywords), 3))).With("$schema", rawjson.String(dialect))
		s, err := New(source)
		if err != nil {
			continue // such as an enum with a value twice
		}
		for range 40 {
			verdicts[agree(t, s, string(source.Bytes()), rawjson.Raw([]byte(g.value(2))))]++
		}
	}
	if verdicts[true] < 5000 || verdicts[false] < 5000 {
		t.Errorf("too few of one verdict: %v", verdicts)
	}
}

// Arrays of records are where one value stands in for another.
func TestOutlinesOfRecordsGetTheirVerdicts(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	keywords := strings.Fields(`"type":T "type":["string","integer"] "enum":[V,"ab",2] "minLength":N "maxLength":N "pattern":"^a" "minimum":N
		"maximum":N "multipleOf":2 "not":S "anyOf":[S,S] "oneOf":[S,S] "if":S,"then":S,"else":S`)
	verdicts := map[bool]int{}
	for range 1500 {
		source := g.pick(`{"items":`, `{"contains":`, `{"uniqueItems":true,"items":`) + `{"properties":{"a":` + g.schema(keywords, 2) + `}}}`
		s, err := New(rawjson.Raw([]byte(source)))
		if err != nil {
			continue
		}
		for range 30 {
			records := fmt.Sprintf(`[{"a":%s},{"a":%s},{"a":%s},{"a":%s}]`, g.value(0), g.value(0), g.value(0), g.value(0))
			verdicts[agree(t, s, source, rawjson.Raw([]byte(records)))]++
		}
	}
	if verdicts[true] < 5000 || verdicts[false] < 5000 {
		t.Errorf("too few of one verdict: %v", verdicts)
	}
}

func FuzzOutline(f *testing.F) {
	f.Add(`{"items":{"properties":{"a":{"type":"integer"}}},"minItems":2}`, `[{"a":1},{"a":2.0},{"a":3,"b":[1]}]`)
	f.Add(`{"$ref":"list","$defs":{"mine":{"$dynamicAnchor":"item","maxLength":1},`+
		`"list":{"$id":"list","items":{"$dynamicRef":"#item"},"$defs":{"any":{"$dynamicAnchor":"item"}}}}}`, `["a","too long to fit"]`)
	f.Add(`{"items":{"allOf":[{"type":"integer"},{"minimum":0}]}}`, `[1,2,2.5]`)
	f.Add(`{"items":{"properties":{"a":{"minimum":0},"b":{"maximum":0}}}}`, `[{},{"a":1},{"b":-1},{"b":1}]`)
	f.Fuzz(func(t *testing.T, source, text string) {
		parsed, err1 := rawjson.Parse([]byte(source))
		value, err2 := rawjson.Parse([]byte(text))
		if s, err3 := New(parsed); err1 == nil && err2 == nil && err3 == nil {
			agree(t, s, source, value)
		}
	})
}

func TestAFaultAmongRepeatsKeepsItsPlace(t *testing.T) {
	s, err := New(rawjson.Raw([]byte(`{"items":{"properties":{"id":{"type":"integer"}}}}`)))
	if err != nil {
		t.Fatal(err)
	}
	err = s.Validate(rawjson.Raw([]byte("["+strings.Repeat(`{"id":7},`, 500)+`{"id":7.5}]`)), nil)
	if got, want := fmt.Sprint(err), "at /500/id: got number, want integer"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

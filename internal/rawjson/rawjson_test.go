package rawjson_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unicode"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

func TestParseRefusesWhatTwoParsersCouldReadDifferently(t *testing.T) {
	for input, cause := range map[string]string{
		`{"a":1,"a":2}`:                        "duplicate",
		`{"x":[{"a":1,"\u0061":2}]}`:           "duplicate",
		`{"a":"\ud800"}`:                       "surrogate",
		"{\"a\":\"\xff\"}":                     "UTF-8",
		`{"a":1} {"a":2}`:                      "text follows",
		`{"a":1,}`:                             "invalid character",
		`[1}`:                                  "invalid character",
		" \n":                                  "no JSON value",
		`{"a":1e999999999}`:                    `"/a" is too long or too large`,
		strings.Repeat("9", 401):               "too long",
		strings.Repeat("[", 101):               "nested more than 100",
		"[" + strings.Repeat("0,", 5e5) + "0]": "more than 500000 values",
	} {
		_, err := rawjson.Parse([]byte(input))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)), "%.40s", input)
	}
}

func TestAnEditLeavesTheRestAsWritten(t *testing.T) {
	g := NewWithT(t)
	node, err := rawjson.Parse([]byte("\ufeff" + ` {"id":9007199254740993,"token":"x","deep":{ "price" : 1.10, "s":"\u00e9" }}` + "\r\n"))
	g.Expect(err).NotTo(HaveOccurred())
	edited := node.With("token", rawjson.String("a\"b")).With("new", rawjson.Bool(true)).Without("absent")
	g.Expect(string(edited.Bytes())).To(Equal(`{"id":9007199254740993,"token":"a\"b","deep":{ "price" : 1.10, "s":"\u00e9" },"new":true}`))
	g.Expect(node.Get("token").Text()).To(Equal("x"), "the original is unchanged")
	g.Expect(node.Get("deep", "s").Text()).To(Equal("é"))
	g.Expect(node.Get("id", "beyond").Exists()).To(BeFalse())
}

func TestAnEditOfPassedOnJSONLeavesNoRepeatOfItsKey(t *testing.T) {
	g := NewWithT(t)
	node, err := rawjson.ParseTo([]byte(`{"_meta":{"a":1},"text":"\ud83d","_meta":{"a":2}}`), 0)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(node.Get("_meta", "a").Raw())).To(Equal("2"))
	g.Expect(string(node.With("_meta", rawjson.Object()).Bytes())).To(Equal(`{"_meta":{},"text":"\ud83d"}`))
}

func TestMergeReplacesMembersAndKeepsTheirPlaces(t *testing.T) {
	added := rawjson.Object(rawjson.Int(1).As("a"), rawjson.Int(2).As("z")).Written()
	for into, want := range map[string]string{
		``:                    `{"a":1,"z":2}`,
		`{ }`:                 `{"a":1,"z":2}`,
		`["a"]`:               `{"a":1,"z":2}`,
		`{"z":0,"m":3,"z":4}`: `{"z":2,"m":3,"a":1}`,
	} {
		merged := rawjson.Raw([]byte(into)).As("_meta").Merge(added)
		NewWithT(t).Expect(string(rawjson.Object(merged).Bytes())).To(Equal(`{"_meta":`+want+`}`), into)
	}
}

func TestNodesKeepTheirBytesAlive(t *testing.T) {
	var nodes []rawjson.Node
	for i := range 1000 {
		node, _ := rawjson.Parse(fmt.Appendf(nil, `{"list":[{},[],{"n":%d}]}`, i))
		nodes = append(nodes, node.Get("list"))
	}
	runtime.GC()
	for i, node := range nodes {
		if got, want := string(node.Members()[2].Raw()), fmt.Sprintf(`{"n":%d}`, i); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestCanonicalHasOneSpelling(t *testing.T) {
	for _, input := range []string{
		`{"b":[1.10,9007199254740993],"a":"<é\n\u202e\""}`,
		"{ \"\\u0061\" : \"\\u003c\\u00e9\\u000A\u202e\\\"\", \"b\" : [ 1.10 , 9007199254740993 ] }",
	} {
		NewWithT(t).Expect(string(rawjson.Canonical(rawjson.Raw([]byte(input))))).
			To(Equal(`{"a":"<é\u000a\u202e\"","b":[1.10,9007199254740993]}`))
	}
}

func TestFoldJoinsWhateverAnyParserDoes(t *testing.T) {
	for r := rune(0); r <= unicode.MaxRune; r++ {
		for _, twin := range []rune{unicode.SimpleFold(r), unicode.ToUpper(r), unicode.ToLower(r)} {
			if twin != r && rawjson.Fold(string(r)) != rawjson.Fold(string(twin)) {
				t.Errorf("%U and %U fold apart", r, twin)
			}
		}
	}
	NewWithT(t).Expect(rawjson.Fold("stage")).To(And(Equal(rawjson.Fold("ſtage")), Not(Equal(rawjson.Fold("stagé")))))
}

func decode(t *testing.T, data []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("encoding/json refuses %q: %v", data, err)
	}
	return value
}

// FuzzParse holds both parsers and the canonical form to encoding/json.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"a":[1,2.50,{"b":null}],"\u00e9":"x\n"}`, `[[],{},""]`, `{"a":1,"a":2}`, `"\ud800"`, `-0e1`, "\"\u202e\""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		plain := bytes.TrimPrefix(data, []byte("\ufeff"))
		if _, err := rawjson.ParseTo(data, 2); (err == nil) != json.Valid(plain) {
			t.Fatalf("ParseTo says %v of %q", err, data)
		}
		node, err := rawjson.Parse(data)
		if err != nil {
			return
		}
		want, canonical := decode(t, plain), rawjson.Canonical(node)
		if !reflect.DeepEqual(node.Any(), want) || !reflect.DeepEqual(decode(t, canonical), want) {
			t.Fatalf("%q reads as %#v and is spelt %q", data, node.Any(), canonical)
		}
		if bytes.ContainsFunc(canonical, text.Hidden) || !bytes.Equal(rawjson.Canonical(rawjson.Raw(canonical)), canonical) {
			t.Fatalf("%q is not canonical", canonical)
		}
	})
}

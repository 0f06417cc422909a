package agent

import (
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestParseRefusesAnEnvelopeThatAServerCouldReadOtherwise(t *testing.T) {
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call"`
	for body, cause := range map[string]string{
		call + `,"params":{"name":"read","Name":"write"}}`:               `"Name" must be spelt "name"`,
		call + `,"params":{"name":"a","argumentſ":{}}}`:                  `must be spelt "arguments"`,
		call + `,"params":{"name":"read","name":"write"}}`:               "duplicate",
		call + `,"Method":"tools/list"}`:                                 `must be spelt "method"`,
		call + `,"params":{"ref":{"uri":"a","URI":"b"}}}`:                `must be spelt "uri"`,
		call + `,"params":{"_meta":{"ProgressToken":1}}}`:                `must be spelt "progressToken"`,
		call + `,"params":["write"]}`:                                    "params must be an object",
		`[` + call + `},` + call + `,"params":{"name":"a","NAME":"b"}}]`: `must be spelt "name"`,
		`[]`: "a batch has 1 to 32",
		`[` + strings.Repeat(call+`},`, 32) + call + `}]`:   "a batch has 1 to 32",
		`{"jsonrpc":"2.0","id":null,"method":"tools/call"}`: "id must be",
		`{"id":1,"method":"ping"}`:                          `set "jsonrpc"`,
		`"ping"`:                                            "is an object",
	} {
		_, _, err := parse([]byte(body))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(cause)), body)
	}
}

// FuzzParse checks that a server on encoding/json, which ignores case and takes the last of repeated keys, reads
// every accepted request as policy does.
func FuzzParse(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"a","arguments":{"x":1},"uri":"u"}}`)
	f.Add("\ufeff" + `[{"jsonrpc":"2.0","id":"a","method":"m","params":{"Name":"b"}}]`)
	f.Fuzz(func(t *testing.T, body string) {
		messages, _, err := parse([]byte(body))
		if err != nil {
			return
		}
		for _, m := range messages {
			var read struct {
				Method string
				Params struct{ Name, URI, Arguments json.RawMessage }
			}
			if err := json.Unmarshal(m.Append(nil), &read); err != nil {
				t.Fatalf("%q is passed on as %q: %v", body, m.Append(nil), err)
			}
			same := func(got json.RawMessage, key string) bool { return string(got) == string(m.Params.Get(key).Raw()) }
			if read.Method != m.Method || !same(read.Params.Name, "name") || !same(read.Params.URI, "uri") || !same(read.Params.Arguments, "arguments") {
				t.Fatalf("%q is read as %s", body, read)
			}
		}
	})
}

package redact_test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/redact"
)

const key = "sk-live-4eC39HqLyjWDarjtT1zdp7dc0123456789"

func inJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted[1 : len(quoted)-1])
}

// escapings write text character by character.
func escapings() map[string]func(string) string {
	return map[string]func(string) string{
		"as written": func(text string) string { return text },
		"JSON":       inJSON,
		"JSON twice": func(text string) string { return inJSON(inJSON(text)) },
		"PHP's JSON": func(text string) string { return strings.ReplaceAll(inJSON(text), "/", `\/`) },
		".NET's JSON": func(text string) string {
			return strings.NewReplacer("+", `\u002B`, "é", `\u00E9`, "😀", `\uD83D\uDE00`).Replace(inJSON(text))
		},
		"Python's bytes": func(text string) string {
			return strings.NewReplacer(`\`, `\\`, "'", `\'`, "\n", `\n`, "é", `\xc3\xa9`).Replace(text)
		},
		"a query":       url.QueryEscape,
		"a query twice": func(text string) string { return url.QueryEscape(url.PathEscape(text)) },
		"a path":        url.PathEscape,
		"HTML":          html.EscapeString,
	}
}

func TestASecretIsHiddenHoweverItIsEscaped(t *testing.T) {
	for _, secret := range []string{
		key, "12345678", `p@ss "w0rd" <&>'`, `C:\new\keys`, "a+b/c=d e-f_g", "пароль-секрет", "clé😀secrète", "-----BEGIN-----\nMIIEvQ+/\n-----END-----",
	} {
		for name, escape := range escapings() {
			text := "got " + escape(secret) + ", and again " + escape(secret)
			const want = "got [redacted], and again [redacted]"
			secrets := redact.New(secret)
			NewWithT(t).Expect(secrets.Text(text)).To(Equal(want), "%q in %s", secret, name)
			NewWithT(t).Expect(secrets.JSON(rawjson.Raw([]byte(`"`+inJSON(text)+`"`))).Text()).To(Equal(want), "%q in %s in JSON", secret, name)
		}
	}
}

func TestRandomSecretsAreHiddenAtEveryOffsetOfEveryEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	printable := func(n int) string {
		text := make([]byte, n)
		for i := range text {
			text[i] = byte('!' + random.IntN('~'-'!'+1))
		}
		return string(text)
	}
	for range 2000 {
		secret, before, after := printable(8+random.IntN(60)), printable(random.IntN(70)), printable(random.IntN(70))
		secrets := redact.New(secret)
		if hidden := secrets.Text(before + secret + after); strings.Contains(hidden, secret) {
			t.Fatalf("%q is still in %q", secret, hidden)
		}
		for _, encode := range []func([]byte) string{base64.StdEncoding.EncodeToString, base64.RawURLEncoding.EncodeToString, hex.EncodeToString} {
			encoded := encode([]byte(before + secret + after))
			if hidden := secrets.Text(url.QueryEscape(encoded)); !strings.Contains(hidden, redact.Mark) {
				t.Fatalf("%q is still in %q", secret, hidden)
			}
		}
	}
}

func TestWhatIsLeftOfASecretIsHidden(t *testing.T) {
	login := base64.StdEncoding.EncodeToString([]byte("admin:correct-horse"))
	for _, c := range []struct{ secret, text, want string }{
		{key, "input_value={'key': 'sk-live-4eC39Hq...dc0123456789', 'n': 1}", "input_value={'key': '[redacted]...[redacted]', 'n': 1}"},
		{key, "refused: sk-live-4eC39HqLyjW…", "refused: [redacted]…"},
		{key, "keys look like sk-live-... or ...6789", "keys look like sk-live-... or ...6789"},
		{"Token " + key, "unknown token " + key, "unknown token [redacted]"},
		{"Basic " + login, "wrong password correct-horse for admin", "wrong password [redacted] for admin"},
		{`{"db":"customers","password":"correct-horse"}`, `{'db': 'customers', 'password': 'correct-horse'}`, `{'db': 'customers', 'password': '[redacted]'}`},
		{"1234567", "1234567", "1234567"},
	} {
		NewWithT(t).Expect(redact.New(c.secret).Text(c.text)).To(Equal(c.want))
	}
}

func TestJSONKeepsAllButItsSecrets(t *testing.T) {
	g := NewWithT(t)
	blob := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	const shape = `{ "big":12345678901234567890123, "pin":%s, %q:[1.0e3,"\u00e9",null], "blob":%q,"n":1,"n":2}`
	secrets := redact.New(key, "87654321")
	value := rawjson.Raw(fmt.Appendf(nil, shape, "87654321", key, blob("KEY="+key+"\n")))
	g.Expect(secrets.JSON(value).Source()).To(Equal(fmt.Sprintf(shape, `"[redacted]"`, redact.Mark, blob("KEY=[redacted]\n"))))

	edited := rawjson.Object(rawjson.Array(rawjson.String(key)).As("a"))
	g.Expect(secrets.JSON(edited).Bytes()).To(MatchJSON(`{"a":["[redacted]"]}`))
	g.Expect(secrets.JSON(rawjson.Node{}).Exists()).To(BeFalse())
}

func FuzzNoSecretIsLeftInJSON(f *testing.F) {
	f.Add(`p@ss"w0rd\`, `%2`, `\u00`)
	f.Add("%41%2542&amp;", `\`, "…")
	f.Fuzz(func(t *testing.T, secret, before, after string) {
		value := rawjson.String(before + secret + after)
		hidden := redact.New(secret).JSON(value)
		if !json.Valid(hidden.Bytes()) {
			t.Fatalf("not JSON: %s", hidden.Bytes())
		}
		for piece := range strings.SplitSeq(hidden.Text(), redact.Mark) {
			if len(secret) >= 8 && strings.Contains(piece, secret) {
				t.Fatalf("%q is still in %s", secret, hidden.Bytes())
			}
		}
	})
}

func BenchmarkJSON(b *testing.B) {
	prose := strings.Repeat("The deal was won in the third quarter. Its owner is on leave... so ask later.\n", 1<<20)
	for _, size := range []int{100, 64 << 10, 32 << 20} {
		for name, text := range map[string]string{"clean": prose[:size], "quoted": prose[:size] + key} {
			b.Run(name+"/"+strconv.Itoa(size), func(b *testing.B) {
				secrets, value := redact.New(key), rawjson.String(text)
				b.SetBytes(int64(size))
				for b.Loop() {
					secrets.JSON(value)
				}
			})
		}
	}
}

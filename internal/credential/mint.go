package credential

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"encoding/json/jsontext"
	"encoding/json/v2"

	"toolbind.dev/toolbind/internal/rawjson"
	"toolbind.dev/toolbind/internal/text"
)

const (
	defaultRunTTL = time.Hour
	maxRunTTL     = 24 * time.Hour
)

// Mint returns a run token for the JSON body {run, user, tools, values, ttl}, or an *Error. Parent is what Authenticate
// returned for parentToken.
func (a *Authenticator) Mint(access *Access, parent Identity, parentToken string, body []byte) (string, time.Time, error) {
	switch {
	case parent.RunToken:
		return "", time.Time{}, refuse(http.StatusForbidden, "a run token cannot mint another; use the binding's own credential")
	case access.disabled:
		return "", time.Time{}, refuse(http.StatusForbidden, "the binding is disabled; unset spec.disabled")
	case access.keys == nil:
		return "", time.Time{}, noKeyring()
	}
	claims, ttl, err := parseMintRequest(body)
	if err != nil {
		return "", time.Time{}, err
	}
	claims.Parent, claims.User = strings.TrimSpace(parentToken), cmp.Or(claims.User, parent.Subject)
	if !access.mayActAs(parent.Subject, claims.User) {
		return "", time.Time{}, unlistedUser(claims.User)
	}
	// The end is stored in whole seconds, and rounded up so that a short ttl is not over at once.
	claims.ExpiresAt = earlier(a.clock.Now().Add(ttl), parent.ExpiresAt).Add(time.Second - 1).Unix()
	plain, err := json.Marshal(claims)
	if err != nil {
		return "", time.Time{}, unavailable("the run token could not be encoded", nil)
	}
	token := runPrefix + access.keys.SealText(runPurpose, plain, []byte(access.uid))
	if len(token) > maxToken {
		return "", time.Time{}, refuse(http.StatusBadRequest, "the token would be over %d bytes; send fewer or shorter values and tools", maxToken)
	}
	return token, earlier(time.Unix(claims.ExpiresAt, 0), parent.ExpiresAt).UTC(), nil
}

// parseMintRequest refuses an unknown field, since a misspelt "tools" would mint a token for every tool. Its errors
// never quote a value.
func parseMintRequest(body []byte) (claims runClaims, ttl time.Duration, err error) {
	ttl = defaultRunTTL
	if len(bytes.TrimSpace(body)) == 0 {
		return claims, ttl, nil
	}
	request, err := rawjson.Parse(bytes.TrimPrefix(body, []byte("\ufeff")))
	if err != nil || !request.IsObject() {
		return claims, 0, refuse(http.StatusBadRequest, "the body must be one JSON object, with no field twice: {run, user, tools, values, ttl}")
	}
	for _, field := range request.Members() {
		var ok bool
		want := "a string"
		switch field.Name {
		case "run":
			ok = json.Unmarshal(field.Bytes(), &claims.Run) == nil
		case "user":
			ok = json.Unmarshal(field.Bytes(), &claims.User) == nil
		case "tools":
			ok, want = json.Unmarshal(field.Bytes(), &claims.Tools) == nil && !slices.Contains(claims.Tools, ""), "a list of names or globs"
		case "values":
			ok, want = json.Unmarshal(field.Bytes(), &claims.Values) == nil, "an object of strings"
		case "ttl":
			ttl, ok = parseTTL(field)
			want = `a duration such as "15m" or a number of seconds, from 1s to 24h`
		default:
			return claims, 0, refuse(http.StatusBadRequest, `unknown field "%s"; the fields are run, user, tools, values and ttl`, text.Line(field.Name, 64))
		}
		if !ok {
			return claims, 0, refuse(http.StatusBadRequest, "%s must be %s", field.Name, want)
		}
	}
	return claims, ttl, cmp.Or(CheckRun(claims.Run), checkName("user", claims.User))
}

func parseTTL(field rawjson.Node) (time.Duration, bool) {
	written := field.Text()
	switch field.Kind {
	case jsontext.KindNull:
		return defaultRunTTL, true
	case jsontext.KindNumber:
		written = fmt.Sprintf("%ss", field.Raw())
	}
	ttl, err := time.ParseDuration(written)
	return ttl, err == nil && ttl >= time.Second && ttl <= maxRunTTL
}

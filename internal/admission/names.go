package admission

import (
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"toolbind.dev/toolbind/internal/approval"
)

// entraGuest matches the name that Entra gives a guest: ada_example.com#EXT#@tenant.onmicrosoft.com is ada@example.com.
var entraGuest = regexp.MustCompile(`([^#]+)_([^_#]+)#ext#@[^#]+$`)

// isCaller reports whether a Kubernetes user may be the person whom the gateway knows as caller. It errs towards yes.
func isCaller(user authenticationv1.UserInfo, caller string) bool {
	username, caller := strings.ToLower(approval.Name(user.Username)), strings.ToLower(caller)
	if caller == "" || strings.HasPrefix(username, "system:") {
		return username == caller
	}
	// EKS keeps the role session's name in sessionName, whatever its username template says. AKS keeps the object id in oid.
	names := slices.Concat([]string{entraGuest.ReplaceAllString(username, "$1@$2"), username}, user.Extra["sessionName"], user.Extra["oid"])
	return slices.ContainsFunc(names, func(name string) bool { return namesPerson(strings.ToLower(name), caller) })
}

// namesPerson allows for a prefix, as in oidc:ada, IAM#ada or arn:aws:iam::1:user/ada, and for a domain that only one of
// the two has.
func namesPerson(name, caller string) bool {
	endsIn := func(name, person string) bool {
		prefix, ok := strings.CutSuffix(name, person)
		return ok && person != "" && (prefix == "" || strings.ContainsAny(prefix[len(prefix)-1:], ":#/"))
	}
	nameOnly, _, _ := strings.Cut(name, "@")
	callerOnly, _, _ := strings.Cut(caller, "@")
	// EKS writes the @ of a session's name as a hyphen.
	return endsIn(name, caller) || endsIn(name, strings.ReplaceAll(caller, "@", "-")) || endsIn(nameOnly, caller) || endsIn(name, callerOnly)
}

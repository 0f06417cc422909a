package admission

import (
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
)

func TestTheCallerIsRecognisedUnderAClustersOwnNames(t *testing.T) {
	const oid = "7f3b2c1a-0d4e-4f5a-8b6c-9d0e1f2a3b4c"
	for _, c := range []struct {
		cluster, username, extra, value, caller string
		same                                    bool
	}{
		{"EKS", "arn:aws:sts::1:assumed-role/dev/ada", "", "", "ada", true},
		{"EKS", "arn:aws:iam::1:user/staff/ada", "", "", "ada", true},
		{"EKS", "arn:aws:sts::1:assumed-role/AWSReservedSSO_Dev_0a/ada-example.com", "", "", "Ada@example.com", true},
		{"EKS", "developer", "sessionName", "ada@example.com", "ada", true},
		{"EKS", "arn:aws:sts::1:assumed-role/ada/bo", "sessionName", "bo", "ada", false},
		{"GKE", "ada@example.com", "", "", "ada", true},
		{"GKE", "principal://iam.googleapis.com/locations/global/workforcePools/staff/subject/ada@example.com", "", "", "ada@example.com", true},
		{"GKE", "ada@example.org", "", "", "ada@example.com", false},
		{"AKS", "ada@example.com", "oid", oid, oid, true},
		{"AKS", "https://sts.windows.net/tenant/#" + oid, "", "", oid, true},
		{"AKS", "ada_b_example.com#EXT#@tenant.onmicrosoft.com", "", "", "ada_b@example.com", true},
		{"AKS", "live.com#ada@example.com", "", "", "ada@example.com", true},
		{"OpenShift", "ada", "", "", "ada@example.com", true},
		{"OpenShift", "IAM#ada@example.com", "", "", "ada@example.com", true},
		{"any", "nevada", "", "", "ada", false},
		{"any", "ada", "", "", "", false},
		{"any", "agent", "", "", "system:serviceaccount:sales:agent", false},
		{"any", "system:serviceaccount:sales:ada", "", "", "ada", false},
	} {
		user := authenticationv1.UserInfo{Username: c.username, Extra: map[string]authenticationv1.ExtraValue{c.extra: {c.value}}}
		if got := isCaller(user, c.caller); got != c.same {
			t.Errorf("on %s, isCaller(%q, %q) = %t", c.cluster, c.username, c.caller, got)
		}
	}
}

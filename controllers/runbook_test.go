package controllers_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/testenv"
)

// runbook runs the command in docs/operations.md that starts with prefix, as an administrator.
func runbook(prefix string) {
	GinkgoHelper()
	line := regexp.MustCompile(regexp.QuoteMeta(prefix) + "[^`\n]*").Find(must(os.ReadFile("../docs/operations.md")))
	Expect(line).NotTo(BeEmpty(), "the page has no command that starts with %q", prefix)
	dir := GinkgoT().TempDir()
	Expect(testenv.WriteKubeconfig(cluster.Config, filepath.Join(dir, "kubeconfig"))).To(Succeed())
	command := exec.Command("/bin/sh", "-c", string(line))
	command.Dir, command.Env = dir, []string{"HOME=" + dir, "KUBECONFIG=kubeconfig", "PATH=" + filepath.Dir(cluster.KubectlPath())}
	output, err := command.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s: %s", line, output)
}

var _ = Describe("The runbook for a restored etcd", func() {
	It("revokes every token while the operator is down", func() {
		t := newTenant()
		t.gatedDesk("")
		token := t.token("desk-mcp")
		withoutOperator(func() { runbook("kubectl delete secret --all-namespaces") })
		Expect(t.token("desk-mcp")).NotTo(Equal(token))
	})
})

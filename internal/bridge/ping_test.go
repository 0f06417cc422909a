package bridge

import (
	"context"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
)

// ignoredPing returns once the process has read a ping that it will never answer.
func (c caller) ignoredPing() {
	go c.callAs(`"ignored"`, mcp.MethodPing, `{"ignore":true}`)
	c.Eventually(c.logged).Should(ContainSubstring("id:ignored,method:ping"))
}

func TestKeepingASessionAliveIsNoUse(t *testing.T) {
	for name, keepAlive := range map[string]func(caller){
		"a ping":          func(c caller) { c.pidFrom(mcp.MethodPing) },
		"an ignored ping": caller.ignoredPing,
		"a cancelled ping": func(c caller) {
			c.ignoredPing()
			c.do("POST", notification(mcp.MethodCancelled, `{"requestId":"ignored"}`))
		},
		"an abandoned ping": func(c caller) {
			var hangUp context.CancelFunc
			c.ctx, hangUp = context.WithCancel(c.ctx)
			c.ignoredPing()
			hangUp()
			c.Eventually(c.logged).Should(ContainSubstring("requestId:ignored"))
		},
		"a new stream": func(c caller) { c.do("GET", "") },
	} {
		t.Run(name, func(t *testing.T) {
			b := startBridge(t, Options{MaxSessions: 2}, nil)
			used, old := b.run("A"), b.run("A")
			used.pidFrom(mcp.MethodCallTool)
			keepAlive(old.caller)
			b.run("A")
			b.Expect(exists(old.pid)).To(BeFalse())
			used.pidFrom("pid")
		})
	}
}

func TestAQuestionIsNeverAboutAPing(t *testing.T) {
	b := startBridge(t, Options{}, nil)
	session := b.initialize()
	question := `{"jsonrpc":"2.0","id":0,"method":"roots/list"}`
	standalone := session.do("GET", "")
	session.ignoredPing()
	session.print(question)
	b.Expect(standalone.next()).To(Equal(question), "with only a ping open")
	b.Expect(session.call(mcp.MethodCallTool, printing(question)).next()).To(Equal(question), "with a call open too")
}

func TestPingsPutOffTheIdleTimeout(t *testing.T) {
	b := startBridge(t, Options{}, func(t *timing) { t.idle = 3 * time.Second })
	pinged := b.initialize()
	forgotten := b.initialize()
	pid := forgotten.pidFrom("pid")
	forgotten.ignoredPing()
	b.Eventually(func() bool {
		b.Expect(pinged.call(mcp.MethodPing, `{}`).StatusCode).To(Equal(http.StatusOK))
		return exists(pid)
	}).WithPolling(100 * time.Millisecond).Should(BeFalse())
	pinged.pidFrom("pid")
}

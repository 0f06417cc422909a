package system_test

import (
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"toolbind.dev/toolbind/test/crm"
)

// emptyCursor puts a page with one tool and an empty nextCursor before a server's own list of tools.
func emptyCursor(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if message := peek(r); message.Method == "tools/list" && message.Params["cursor"] == nil {
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[{"name":"first","inputSchema":{"type":"object"}}],"nextCursor":""}}`, message.ID)
			return
		}
		next.ServeHTTP(w, r)
	})
}

var _ = DescribeTable("An empty nextCursor", func(revision string, listed types.GomegaMatcher) {
	server = startCRM(crm.Options{Revision: revision, Wrap: emptyCursor})
	Expect(bind(`{name: crm, tools: [{name: "*"}]}`).Tools(ctx)).To(listed)
},
	Entry("leads to the next page in 2026-07-28", "2026-07-28", ContainElements("first", "get_deal")),
	Entry("ends the list in an older revision", withSessions, ConsistOf("first")),
)

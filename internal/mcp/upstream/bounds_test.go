package upstream_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"toolbind.dev/toolbind/internal/mcp"
	"toolbind.dev/toolbind/internal/rawjson"
)

func TestAnAnswerIsDroppedWhenItsMeterIsFull(t *testing.T) {
	client, _ := connect(t, &sloppy{serve: func(w http.ResponseWriter, r *request) {
		reply(w, 200, mcp.TypeJSON, r.answer(`{"text":"`+strings.Repeat("x", 1<<20)+`"}`))
	}}, "/")
	call, full, room := callOf("t"), errors.New("full"), int64(1<<19)
	call.Meter = func(_ context.Context, size int64) error {
		if room -= size; room < 0 {
			return full
		}
		return nil
	}
	_, err := client.Exchange(t.Context(), call, nil)
	g := NewWithT(t)
	g.Expect(err).To(MatchError(full))
	g.Expect(failureOf(g, err).Sent).To(BeTrue())
}

func TestCallsThatWaitForAgentsAreBounded(t *testing.T) {
	client, _ := connect(t, &sloppy{serve: func(w http.ResponseWriter, r *request) {
		reply(w, 200, mcp.TypeEvents, `data: {"id":"q","method":"roots/list"}`+"\n\n")
		<-r.Context().Done()
	}}, "/")
	call := callOf("t")
	call.Capabilities = rawjson.Raw([]byte(`{"roots":{}}`))
	call.Params = call.Params.With("padding", rawjson.String(strings.Repeat("x", 7<<20)))
	g := NewWithT(t)
	for range 4 {
		g.Expect(client.Exchange(t.Context(), call, nil)).To(Satisfy(mcp.NeedsInput))
	}
	g.Expect(client.Exchange(t.Context(), call, nil)).Error().To(MatchError(ContainSubstring("too many calls")))
}

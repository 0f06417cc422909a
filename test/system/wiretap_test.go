package system_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// wiretap sits between each process and the API server. It records requests, and can cut a process off.
type wiretap struct {
	mu sync.Mutex
	// requests are each written as "process METHOD URI".
	requests []string
	lines    map[string]line
}

// line is a process's connection, which is up until its context ends.
type line struct {
	context.Context
	cut context.CancelFunc
}

func (w *wiretap) intercept(process string, api http.Handler) http.Handler {
	w.restore(process)
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		w.mu.Lock()
		up := w.lines[process]
		w.requests = append(w.requests, process+" "+request.Method+" "+request.URL.RequestURI())
		w.mu.Unlock()
		if up.Err() != nil {
			panic(http.ErrAbortHandler)
		}
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		defer context.AfterFunc(up, cancel)()
		api.ServeHTTP(response, request.WithContext(ctx))
	})
}

// cut breaks a process's open requests, and all that it makes until restore.
func (w *wiretap) cut(process string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines[process].cut()
}

func (w *wiretap) restore(process string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lines == nil {
		w.lines = map[string]line{}
	}
	up, cut := context.WithCancel(context.Background())
	w.lines[process] = line{up, cut}
}

// all returns every request so far, oldest first.
func (w *wiretap) all() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.requests)
}

// writesTo returns every write so far whose path contains part.
func (w *wiretap) writesTo(part string) []string {
	return slices.DeleteFunc(w.all(), func(request string) bool {
		return strings.Contains(request, " GET ") || !strings.Contains(request, part)
	})
}

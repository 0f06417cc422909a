VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo v0.0.0-g$$(git rev-parse --short HEAD 2>/dev/null))
REPOSITORY ?= toolbind
TAG ?= dev
ARCH ?= $(shell go env GOARCH)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64 windows/amd64
BINDIR ?= $(or $(shell go env GOBIN),$(shell go env GOPATH)/bin)
GATEWAYS ?= 1

LDFLAGS = -s -w -X toolbind.dev/toolbind/internal/version.version=$(VERSION)
STATIC_BUILD = CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build -trimpath -ldflags '$(LDFLAGS)'
PACK_IMAGE = go -C hack/tools run ./image -arch $(ARCH)
WITH_CONTROL_PLANE = KUBEBUILDER_ASSETS=$$(hack/control-plane.sh) && export KUBEBUILDER_ASSETS &&
# "go run" would not pass a signal on, and so would leave the stack's processes behind.
run = @echo 'Building; the first time takes a few minutes' && go build -o .dev/bin/$(1) ./test/$(1) && \
	$(WITH_CONTROL_PLANE) exec .dev/bin/$(1)
# Many tests build the binaries in a subprocess, which Go's test cache cannot see.
GO_TEST = go test -count=1 -timeout 30m $(TESTFLAGS)

.PHONY: help demo dev test test-race test-upgrade test-chart interop conformance chaos soak stress bench e2e e2e-deps generate lint install image dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' Makefile

demo: ## Tell the whole story on a real API server, with no cluster
	$(call run,demo)

dev: ## Leave that stack running, described by .dev/env (GATEWAYS=2 starts two gateways)
	$(call run,dev) -gateways $(GATEWAYS)

test: ## Run the tests that need only Go (TESTFLAGS passes flags)
	$(WITH_CONTROL_PLANE) $(GO_TEST) ./...

test-race: ## Run those tests with the race detector in every process (needs a C compiler)
	hack/race.sh $(MAKE) test

test-upgrade: ## Upgrade from the last release under traffic (needs the Git history)
	$(WITH_CONTROL_PLANE) $(GO_TEST) -tags upgrade ./test/upgrade

test-chart: ## Test the Helm chart, kustomize bases, alerts and dashboard (needs helm and promtool)
	$(WITH_CONTROL_PLANE) $(GO_TEST) -tags chart ./test/chart

interop: ## Test against other projects' clients and servers (needs micromamba)
	$(WITH_CONTROL_PLANE) $(GO_TEST) -v -tags interop ./test/interop/...

conformance: ## Run the official MCP conformance suite (needs micromamba)
	$(WITH_CONTROL_PLANE) $(GO_TEST) -v -tags conformance ./test/conformance/...

chaos: ## Check the guarantees under injected faults (CHAOS passes flags)
	$(call run,chaos) $(CHAOS)

soak: ## Check that memory, goroutines and connections stay flat for ten minutes (SOAK passes flags)
	$(call run,soak) $(SOAK)

stress: ## Flood the gateways from one tenant, under the Pods' memory limit (needs Linux)
	$(WITH_CONTROL_PLANE) $(GO_TEST) -v -tags stress ./test/stress

bench: ## Run the benchmarks (BENCH passes flags)
	$(call run,bench) $(BENCH)

e2e: ## Install into the current cluster, test and uninstall (needs kubectl, helm and dist/images loaded)
	$(GO_TEST) -v -tags e2e ./test/e2e

e2e-deps: ## Build the test images into dist/images (needs Linux and Node)
	test/e2e/workload/assemble.sh dist/roots/workload
	$(STATIC_BUILD) -o dist/roots/workload/ ./test/e2e/workload
	mkdir -p dist/images
	$(PACK_IMAGE) -root $(CURDIR)/dist/roots/workload -entrypoint /workload -tag toolbind-e2e:dev \
		-o $(CURDIR)/dist/images/e2e-workload.tar
	$(MAKE) image TAG=e2e-next VERSION=e2e-next
	go test -tags e2e -run '^$$' ./test/e2e

generate: ## Regenerate deep copies, CRDs, roles and docs/api.md
	hack/generate.sh

lint: ## Lint the Go code (needs golangci-lint)
	golangci-lint run ./...
	cd hack/tools && golangci-lint run ./...

install: ## Install toolbind and the kubectl plugin into BINDIR
	go build -ldflags '$(LDFLAGS)' -o '$(BINDIR)/' ./cmd/...
	ln -sf kubectl-toolbind '$(BINDIR)/kubectl_complete-toolbind'

image: ## Build the image REPOSITORY:TAG into dist/images, with no Docker engine
	$(STATIC_BUILD) -o dist/roots/$(ARCH)/ ./cmd/toolbind
	mkdir -p dist/images
	$(PACK_IMAGE) -root $(CURDIR)/dist/roots/$(ARCH) -entrypoint /toolbind -tag $(REPOSITORY):$(TAG) \
		-o $(CURDIR)/dist/images/toolbind-$(TAG)-$(ARCH).tar

dist: ## Build the release files for PLATFORMS into dist
	for arch in $(patsubst linux/%,%,$(filter linux/%,$(PLATFORMS))); do $(MAKE) image ARCH=$$arch TAG=$(VERSION) || exit; done
	VERSION=$(VERSION) REPOSITORY=$(REPOSITORY) PLATFORMS='$(PLATFORMS)' LDFLAGS='$(LDFLAGS)' hack/dist.sh

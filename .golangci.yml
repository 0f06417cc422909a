version: "2"

run:
  build-tags: [chart, conformance, e2e, interop, stress, upgrade]

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable:
  - copyloopvar
  - depguard
  - durationcheck
  - errorlint
  - ginkgolinter
  - gocritic
  - godox
  - intrange
  - misspell
  - nolintlint
  - unconvert
  - usestdlibvars
  - wastedassign
  exclusions:
    presets: [std-error-handling]
    rules:
    # MCP deprecates these features, but agents and servers still use them, so the gateway is tested with them.
    - {path: _test\.go$, linters: [staticcheck], text: the (sampling|roots|logging) feature is deprecated}
  settings:
    misspell:
      ignore-rules: [dael] # the tests' misspelt tool
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks: [all, -ST1020, -ST1021, -ST1022, -QF1001]
      dot-import-whitelist: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega]
    # The import order. Each rule keeps one layer from being imported by the layers below it.
    depguard:
      rules:
        ends:
          files:
          - "!$test"
          - "**/api/v1alpha1/**"
          - "**/internal/mcp/*.go"
          - "**/internal/{text,pause,pool,peer,version,rawjson,seal,schema,redact,quota}/**"
          deny:
          - {pkg: toolbind.dev/toolbind/internal/mcp/agent, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/mcp/upstream, desc: it is in a higher layer}
        catalog:
          files:
          - "!$test"
          - "**/api/v1alpha1/**"
          - "**/internal/mcp/*.go"
          - "**/internal/{text,pause,pool,peer,version,rawjson,seal,schema,redact,quota,mcp/agent,mcp/upstream}/**"
          deny:
          - {pkg: toolbind.dev/toolbind/internal/catalog, desc: it is in a higher layer}
        binding:
          files:
          - "!$test"
          - "**/api/v1alpha1/**"
          - "**/internal/mcp/*.go"
          - "**/internal/{text,pause,pool,peer,version,rawjson,seal,schema,redact,quota,mcp/agent,mcp/upstream,catalog}/**"
          deny:
          - {pkg: toolbind.dev/toolbind/internal/binding, desc: it is in a higher layer}
        services:
          files:
          - "!$test"
          - "**/api/v1alpha1/**"
          - "**/internal/mcp/*.go"
          - "**/internal/{text,pause,pool,peer,version,rawjson,seal,schema,redact,quota,mcp/agent,mcp/upstream,catalog,binding}/**"
          deny:
          - {pkg: toolbind.dev/toolbind/internal/trust, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/inputs, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/credential, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/budget, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/approval, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/audit, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/dial, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/oauth, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/history, desc: it is in a higher layer}
        connect:
          files:
          - "!$test"
          - "**/api/v1alpha1/**"
          - "**/internal/mcp/*.go"
          - "**/internal/{text,pause,pool,peer,version,rawjson,seal,schema,redact,quota,mcp/agent,mcp/upstream,catalog,binding,trust,inputs,credential,budget,approval,audit,dial,oauth,history}/**"
          deny:
          - {pkg: toolbind.dev/toolbind/internal/connect, desc: it is in a higher layer}
        path:
          files:
          - "!$test"
          - "**/api/v1alpha1/**"
          - "**/internal/mcp/*.go"
          - "**/internal/{text,pause,pool,peer,version,rawjson,seal,schema,redact,quota,mcp/agent,mcp/upstream,catalog,binding,trust,inputs,credential,budget,approval,audit,dial,oauth,history,connect}/**"
          deny:
          - {pkg: toolbind.dev/toolbind/internal/conversation, desc: it is in a higher layer}
          - {pkg: toolbind.dev/toolbind/internal/call, desc: it is in a higher layer}
        composition:
          files:
          - "!$test"
          - "**/api/v1alpha1/**"
          - "**/internal/mcp/*.go"
          - "**/controllers/**"
          - "**/internal/{text,pause,pool,peer,version,rawjson,seal,schema,redact,quota,mcp/agent,mcp/upstream,catalog,binding,trust,inputs,credential,budget,approval,audit,dial,oauth,history,connect,conversation,call,gateway,admission,bridge,cli}/**"
          deny:
          - {pkg: toolbind.dev/toolbind/controllers, desc: only internal/run and cmd may import it}
          - {pkg: toolbind.dev/toolbind/internal/gateway, desc: only internal/run and cmd may import it}
          - {pkg: toolbind.dev/toolbind/internal/admission, desc: only internal/run and cmd may import it}
          - {pkg: toolbind.dev/toolbind/internal/bridge, desc: only internal/run and cmd may import it}
          - {pkg: toolbind.dev/toolbind/internal/cli$, desc: only internal/run and cmd may import it}
        run:
          files:
          - "!$test"
          - "**/api/v1alpha1/**"
          - "**/internal/mcp/*.go"
          - "**/controllers/**"
          - "**/internal/{text,pause,pool,peer,version,rawjson,seal,schema,redact,quota,mcp/agent,mcp/upstream,catalog,binding,trust,inputs,credential,budget,approval,audit,dial,oauth,history,connect,conversation,call,gateway,admission,bridge,cli}/**"
          deny:
          - {pkg: toolbind.dev/toolbind/internal/run, desc: it is in a higher layer}
        protocol:
          files: ["!$test", "**/internal/{mcp,rawjson,text}/**"]
          deny:
          - {pkg: k8s.io, desc: the protocol knows nothing of Kubernetes}
          - {pkg: sigs.k8s.io, desc: the protocol knows nothing of Kubernetes}
          - {pkg: toolbind.dev/toolbind/api, desc: the protocol knows nothing of Kubernetes}
        call:
          files: ["!$test", "**/internal/call/**"]
          deny:
          - {pkg: net/http, desc: the call path knows nothing of HTTP}
          - {pkg: toolbind.dev/toolbind/internal/mcp/agent, desc: the call path knows nothing of HTTP}

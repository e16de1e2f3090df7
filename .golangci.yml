version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - funlen
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    funlen:
      lines: 80
      statements: -1
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    errcheck:
      # Reports are written to a buffer, and progress to a terminal that nothing else could tell.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    depguard:
      # The arrows of docs/architecture.md.
      rules:
        evidence:
          files: ["**/internal/evidence/**", "**/scripts/**", "!$test"]
          deny:
            - {pkg: eksjoin-doctor, desc: it imports nothing of ours}
        internal:
          files: ["**/internal/**", "!$test"]
          deny:
            - {pkg: eksjoin-doctor/analyzers, desc: internal imports only internal}
            - {pkg: eksjoin-doctor/collectors, desc: internal imports only internal}
            - {pkg: eksjoin-doctor/report, desc: internal imports only internal}
            - {pkg: eksjoin-doctor/scripts, desc: internal imports only internal}
        collectors:
          files: ["**/collectors/**", "!$test"]
          deny:
            - {pkg: eksjoin-doctor/analyzers, desc: collectors judge nothing}
            - {pkg: eksjoin-doctor/report, desc: collectors print nothing}
            - {pkg: eksjoin-doctor/internal/sim, desc: no collector knows of the simulated account}
        analyzers:
          files: ["**/analyzers/**", "!$test"]
          deny:
            - {pkg: eksjoin-doctor/collectors, desc: analyzers are pure}
            - {pkg: eksjoin-doctor/report, desc: analyzers are pure}
            - {pkg: eksjoin-doctor/scripts, desc: analyzers are pure}
            - {pkg: github.com/aws, desc: analyzers are pure}
            - {pkg: k8s.io/client-go, desc: analyzers are pure}
            - {pkg: net/http, desc: analyzers are pure}
            - {pkg: os, desc: analyzers are pure}
        report:
          files: ["**/report/**", "!$test"]
          deny:
            - {pkg: eksjoin-doctor/collectors, desc: reports only show findings}
            - {pkg: eksjoin-doctor/scripts, desc: reports only show findings}
            - {pkg: github.com/aws, desc: reports only show findings}
        nothing-is-executed:
          files: ["$all", "!$test", "!**/internal/testkit/judge/**"]
          deny:
            - {pkg: os/exec, desc: the product runs no program}
            - {pkg: mvdan.cc/sh/v3/interp, desc: the product never executes user data}
  exclusions:
    rules:
      - {path: _test\.go, linters: [funlen, lll]}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [eksjoin-doctor]

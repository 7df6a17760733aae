version: "2"

run:
  tests: true
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
    depguard:
      rules:
        gen:
          files: ["${base-path}/gen/**", "${base-path}/cmd/matsgen/**"]
          deny:
            - pkg: github.com/matsgen/matsgen/runtime
              desc: the generator and the runtime never import each other
        runtime:
          files: ["${base-path}/runtime/**"]
          deny:
            - pkg: github.com/matsgen/matsgen/gen
              desc: the generator and the runtime never import each other
        drivers:
          files:
            - "${base-path}/runtime/{driver,rabbit,memory,postgres,sqlite,mysql}/**"
            - "${base-path}/runtime/internal/sqlstore/**"
          deny:
            - pkg: github.com/matsgen/matsgen/runtime/mats$
              desc: drivers import runtime/driver, never runtime/mats
        mats:
          files: ["${base-path}/runtime/mats/**", "!$test"]
          deny:
            - pkg: github.com/matsgen/matsgen/runtime/rabbit
              desc: &unlinked a program links only the drivers it imports
            - pkg: github.com/matsgen/matsgen/runtime/memory
              desc: *unlinked
            - pkg: github.com/matsgen/matsgen/runtime/postgres
              desc: *unlinked
            - pkg: github.com/matsgen/matsgen/runtime/sqlite
              desc: *unlinked
            - pkg: github.com/matsgen/matsgen/runtime/mysql
              desc: *unlinked
        add-ons:
          files: ["${base-path}/runtime/{logs,metrics,tracing,inspect,blobs,monitor}/**", "!$test"]
          deny:
            - pkg: github.com/matsgen/matsgen/runtime/internal
              desc: &public an add-on uses only the public API, so that a user could have written it
            - pkg: github.com/matsgen/matsgen/internal
              desc: *public
        flow:
          files: ["${base-path}/runtime/internal/flow/**", "!$test"]
          deny:
            - pkg: context
              desc: &pure flow is pure functions, with no context or I/O
            - pkg: os
              desc: *pure
            - pkg: net
              desc: *pure
            - pkg: database/sql
              desc: *pure
  exclusions:
    generated: disable
    presets:
      - std-error-handling # unchecked Close, Flush and printing

formatters:
  enable:
    - gofmt
    - goimports
  exclusions:
    generated: disable

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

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
            - "${base-path}/runtime/{driver,rabbit,nats,memory,postgres,sqlite,mysql,blobs}/**"
            - "${base-path}/runtime/internal/{sqlstore,sqltx,sqlpool}/**"
            - "!${base-path}/runtime/postgres/{pgx,intx}*.go" # what stages and senders call
            - "!${base-path}/runtime/nats/*_test.go" # which run whole nodes on the driver
          deny:
            - pkg: github.com/matsgen/matsgen/runtime/mats$
              desc: &driver drivers import runtime/driver, and never what runs on them
            - pkg: github.com/matsgen/matsgen/runtime/internal/engine
              desc: *driver
        mats:
          files: ["${base-path}/runtime/{mats,codegen,internal}/**", "!$test"]
          deny:
            - pkg: github.com/matsgen/matsgen/runtime/rabbit
              desc: &unlinked a program links only the drivers it imports
            - pkg: github.com/matsgen/matsgen/runtime/nats
              desc: *unlinked
            - pkg: github.com/matsgen/matsgen/runtime/memory
              desc: *unlinked
            - pkg: github.com/matsgen/matsgen/runtime/postgres
              desc: *unlinked
            - pkg: github.com/matsgen/matsgen/runtime/sqlite
              desc: *unlinked
            - pkg: github.com/matsgen/matsgen/runtime/mysql
              desc: *unlinked
        below-engine:
          files: ["${base-path}/runtime/{internal,driver}/**", "!${base-path}/runtime/internal/engine/**"]
          deny:
            - pkg: github.com/matsgen/matsgen/runtime/internal/engine
              desc: &below a package below the engine holds no node, and is given only what it needs
            - pkg: github.com/matsgen/matsgen/runtime/mats
              desc: *below
            - pkg: github.com/matsgen/matsgen/runtime/codegen
              desc: *below
        add-ons:
          files: ["${base-path}/runtime/{logs,metrics,tracing,inspect,matsgorm,monitor,socket}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/matsgen/matsgen/runtime/internal/serial # It knows nothing of the runtime.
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

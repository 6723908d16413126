version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # The engine does no I/O and has no clock. It may use the types of packages that do, but
    # without a context it can call none of their functions that reach a server.
    depguard:
      rules:
        engine:
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - { pkg: context, desc: the engine never waits }
            - { pkg: net, desc: the engine does no I/O }
            - { pkg: os, desc: the engine does no I/O }
            - { pkg: io, desc: the engine does no I/O }
            - { pkg: github.com/jackc/pgx/v5$, desc: the engine does no I/O }
            - { pkg: github.com/jackc/pgx/v5/pgconn, desc: the engine does no I/O }
            - { pkg: github.com/twmb/franz-go/pkg/kadm, desc: the engine does no I/O }
            - { pkg: github.com/pgsource/pgsource/connector, desc: it drives the engine }
            - { pkg: github.com/pgsource/pgsource/internal/compare, desc: it does I/O for the engine }
            - { pkg: github.com/pgsource/pgsource/internal/run, desc: it does I/O for the engine }
            - { pkg: github.com/pgsource/pgsource/internal/postgres$, desc: the engine does no I/O }
            - { pkg: github.com/pgsource/pgsource/internal/postgres/discover, desc: the engine does no I/O }
    forbidigo:
      forbid:
        - { pattern: '^time\.(Now|Since|Until|Sleep|After|Tick|NewTimer|NewTicker)$', msg: the engine is told the time }
    errcheck:
      exclude-functions:
        - (*github.com/jackc/pgx/v5.Conn).Close
        - (*github.com/jackc/pgx/v5/pgconn.PgConn).Close
        - (github.com/jackc/pgx/v5.Tx).Rollback
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - { linters: [forbidigo], path-except: ^internal/engine/ }
      - { linters: [forbidigo], path: _test\.go$ }
      # The harness builds a few lines of SQL or HCL. Test files are exempt from this check too.
      - { text: stringsbuilder, path: ^internal/test/harness/ }
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/pgsource/pgsource

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  build-tags: [fetched]
  allow-parallel-runners: true

version: "2"

linters:
  default: none
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errcheck
    - errorlint
    - govet
    - ineffassign
    - misspell
    - nolintlint
    - revive
    - staticcheck
    - testifylint
    - thelper
    - unconvert
    - unused
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - require-error # assert.Error is right where the test can go on
    thelper:
      # Table cases and contract bodies take t without being helpers.
      test: {begin: false}
      benchmark: {begin: false}
    # Imports point down: each layer lists the project packages that it may import. Tests may import anything.
    depguard:
      rules:
        modules:
          list-mode: lax
          files: ["${config-path}/modules/**", "!$test"]
          deny: [{pkg: github.com/rediboot/rediboot, desc: see docs/architecture.md}]
          allow:
            - github.com/rediboot/rediboot/autoconfig
            - github.com/rediboot/rediboot/factory
            - github.com/rediboot/rediboot/modules
            - github.com/rediboot/rediboot/properties
            - github.com/rediboot/rediboot/sdk
        sdk:
          list-mode: lax
          files: ["${config-path}/sdk/**", "!$test"]
          deny: [{pkg: github.com/rediboot/rediboot, desc: see docs/architecture.md}]
          allow:
            - github.com/rediboot/rediboot/autoconfig
            - github.com/rediboot/rediboot/factory
            - github.com/rediboot/rediboot/internal
            - github.com/rediboot/rediboot/properties
            - github.com/rediboot/rediboot/sdk
        autoconfig:
          list-mode: lax
          files: ["${config-path}/autoconfig/**", "!$test"]
          deny: [{pkg: github.com/rediboot/rediboot, desc: see docs/architecture.md}]
          allow:
            - github.com/rediboot/rediboot/cluster
            - github.com/rediboot/rediboot/factory
            - github.com/rediboot/rediboot/internal
            - github.com/rediboot/rediboot/properties
            - github.com/rediboot/rediboot/sentinel
            - github.com/rediboot/rediboot/standalone
        factory:
          list-mode: lax
          files: ["${config-path}/factory/**", "!$test"]
          deny: [{pkg: github.com/rediboot/rediboot, desc: see docs/architecture.md}]
          allow:
            - github.com/rediboot/rediboot/cluster
            - github.com/rediboot/rediboot/internal
            - github.com/rediboot/rediboot/pool
            - github.com/rediboot/rediboot/properties
            - github.com/rediboot/rediboot/sentinel
            - github.com/rediboot/rediboot/standalone
        topologies:
          list-mode: lax
          files: ["${config-path}/standalone/**", "${config-path}/sentinel/**", "${config-path}/cluster/**", "!$test"]
          deny: [{pkg: github.com/rediboot/rediboot, desc: see docs/architecture.md}]
          allow:
            - github.com/rediboot/rediboot/internal
            - github.com/rediboot/rediboot/properties
        internal:
          list-mode: lax
          files: ["${config-path}/internal/**", "!${config-path}/internal/testutil/**", "!$test"]
          deny: [{pkg: github.com/rediboot/rediboot, desc: see docs/architecture.md}]
          allow:
            - github.com/rediboot/rediboot/internal
            - github.com/rediboot/rediboot/pool
            - github.com/rediboot/rediboot/properties
        foundations:
          list-mode: lax
          files: ["${config-path}/pool/**", "${config-path}/properties/**", "!$test"]
          deny: [{pkg: github.com/rediboot/rediboot, desc: see docs/architecture.md}]
          allow:
            - github.com/rediboot/rediboot/internal/rediserr
            - github.com/rediboot/rediboot/properties
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: _test\.go
        linters: [revive]
        text: "unused-parameter|context-as-argument"

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/rediboot/rediboot

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

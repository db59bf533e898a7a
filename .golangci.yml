version: "2"

run:
  build-tags: [crontables, examples, faults, install, quartz, slow]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable: [depguard, errorlint, lll, misspell, nolintlint, rowserrcheck, unconvert]
  settings:
    lll:
      line-length: 140
    depguard:
      # An entry covers the packages beneath it too, unless it ends in "$".
      rules:
        product:
          list-mode: lax
          files: ["$all", "!**/internal/testing/**", "!$test"]
          deny:
            - { pkg: github.com/mysqldblock/mysql-dblock/internal/testing, desc: no user's build contains the test rigs }
        client:
          list-mode: strict
          files: ["**/dblock/*.go", "!**/cmd/dblock/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-sql-driver/mysql
            - github.com/mysqldblock/mysql-dblock/internal/timeline
            - github.com/mysqldblock/mysql-dblock/internal/wire
        wire:
          list-mode: strict
          files: ["**/internal/wire/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/sync
            - github.com/go-sql-driver/mysql
            - github.com/mysqldblock/mysql-dblock/internal/timeline
        cron:
          list-mode: strict
          files: ["**/dblock/cron/*.go", "**/internal/duration/*.go", "**/internal/timeline/*.go", "**/internal/zonename/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/mysqldblock/mysql-dblock/internal/duration
            - github.com/mysqldblock/mysql-dblock/internal/zonename
          deny:
            - { pkg: database/sql, desc: expressions and lengths of time know no database }
        lockname:
          list-mode: strict
          files: ["**/internal/lockname/*.go", "!$test"]
          allow:
            - $gostd
            - golang.org/x/text
        fleet:
          list-mode: strict
          files: ["**/internal/fleet/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-sql-driver/mysql
            - github.com/mysqldblock/mysql-dblock/dblock$
            - github.com/mysqldblock/mysql-dblock/dblock/cron
            - github.com/mysqldblock/mysql-dblock/internal/bridge
            - github.com/mysqldblock/mysql-dblock/internal/lockname
            - github.com/mysqldblock/mysql-dblock/internal/timeline
            - github.com/mysqldblock/mysql-dblock/internal/wire
            - github.com/mysqldblock/mysql-dblock/internal/fleet/decide
            - github.com/mysqldblock/mysql-dblock/internal/zonename
        decide:
          list-mode: strict
          files: ["**/internal/fleet/decide/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/mysqldblock/mysql-dblock/dblock/cron
            - github.com/mysqldblock/mysql-dblock/internal/zonename
          deny:
            - { pkg: database/sql, desc: decisions know no database }
        schedule:
          list-mode: strict
          files: ["**/dblock/schedule/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/mysqldblock/mysql-dblock/dblock$
            - github.com/mysqldblock/mysql-dblock/dblock/cron
            - github.com/mysqldblock/mysql-dblock/internal/bridge
            - github.com/mysqldblock/mysql-dblock/internal/fleet
            - github.com/mysqldblock/mysql-dblock/internal/lockname
            - github.com/mysqldblock/mysql-dblock/internal/timeline
            - github.com/mysqldblock/mysql-dblock/internal/wire
        migrate:
          list-mode: strict
          files: ["**/migrate/*.go", "**/internal/installed/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-sql-driver/mysql
            - github.com/pressly/goose/v3
            - github.com/mysqldblock/mysql-dblock/internal/installed
            - github.com/mysqldblock/mysql-dblock/internal/sqltext
            - github.com/mysqldblock/mysql-dblock/sql
        sql:
          list-mode: strict
          files: ["**/sql/*.go", "**/internal/sqltext/*.go", "!$test"]
          allow:
            - $gostd
        command:
          list-mode: lax
          files: ["**/cmd/dblock/*.go", "**/internal/cli/**", "!$test"]
          deny:
            - { pkg: github.com/pressly/goose, desc: the command goes through package migrate }
        # "go mod tidy" in a user's module records what these tests import.
        go-sum:
          list-mode: lax
          files: ["**/dblock/*_test.go", "**/dblock/cron/*_test.go", "**/dblock/schedule/*_test.go", "**/internal/testing/testdb/*.go", "!**/testdb/*_test.go", "!**/cmd/dblock/*.go"]
          deny:
            - { pkg: github.com/Shopify/toxiproxy, desc: it would enter every user's go.sum }
            - { pkg: github.com/ory/dockertest, desc: it would enter every user's go.sum }
            - { pkg: github.com/pressly/goose, desc: it would enter every user's go.sum }
            - { pkg: github.com/mysqldblock/mysql-dblock/migrate, desc: goose would enter every user's go.sum }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mysqldblock/mysql-dblock]

version: "2"

run:
  build-tags: [crontables, examples, faults, install]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable: [depguard, errorlint, misspell, nolintlint, rowserrcheck, unconvert]
  settings:
    depguard:
      rules:
        client:
          list-mode: strict
          files: ["**/dblock/*.go", "!**/cmd/dblock/*.go", "!$test"]
          allow: [$gostd, github.com/go-sql-driver/mysql]
        cron:
          list-mode: strict
          files: ["**/dblock/cron/*.go", "!$test"]
          allow: [$gostd]
          deny:
            - { pkg: database/sql, desc: the cron parser knows no database }
        schedule:
          list-mode: strict
          files: ["**/dblock/schedule/*.go", "!$test"]
          allow: [$gostd, github.com/mysqldblock/mysql-dblock/dblock]
        migrate:
          list-mode: strict
          files: ["**/migrate/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/go-sql-driver/mysql
            - github.com/pressly/goose/v3
            - github.com/mysqldblock/mysql-dblock/sql
            - github.com/mysqldblock/mysql-dblock/internal/sqltext
        sql:
          list-mode: strict
          files: ["**/sql/*.go", "**/internal/sqltext/*.go", "!$test"]
          allow: [$gostd]
        command:
          list-mode: lax
          files: ["**/cmd/dblock/*.go", "!$test"]
          deny:
            - { pkg: github.com/mysqldblock/mysql-dblock/internal/testing/testdb, desc: test servers are not part of the product }
            - { pkg: github.com/pressly/goose, desc: the command goes through package migrate }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mysqldblock/mysql-dblock]

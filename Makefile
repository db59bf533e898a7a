# DBLOCK_TEST_SERVER picks the server for every target: see docs/development.md.
SERVERS := mysql-5.7 mysql-8.0 mysql-8.4 mysql-9 mariadb mariadb-11
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIST ?= dist
TOOLS := $(CURDIR)/.cache/tools
LINT := $(TOOLS)/golangci-lint-2.15.0/golangci-lint
GOOSE := $(TOOLS)/goose-3.30.2/goose
APIDIFF := $(TOOLS)/apidiff-e1094eeca1b5/apidiff
# Unpacks a server, unless the source of test servers is one of its arguments.
ENSURE := go run ./internal/testing/testdb/ensure

# These have a go.mod of their own, to keep their libraries out of ours.
EXAMPLE_MODULES := examples/recipes examples/deploy/check

# The race detector needs a C compiler.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build server demo test test-all test-slow test-install test-examples test-quartz faults bench lint lint-examples generate dist

build:
	go build -o bin/ ./cmd/dblock

server:
	@$(ENSURE)

demo: build
	@$(ENSURE) dsn docker
	@go run ./internal/testing/demo bin/dblock

# The slowest package goes first.
PACKAGES ?= ./procedures ./...

# "make lint" does the vetting.
test:
	@$(ENSURE) docker
	go test $(RACE) -count=1 -vet=off -timeout 30m -p 3 -parallel 6 $(TESTFLAGS) $(PACKAGES)

test-all:
	@set -e; for server in $(SERVERS); do echo "== $$server"; DBLOCK_TEST_SERVER=$$server $(MAKE) --no-print-directory test; done

# Tests that need a minute or so of real time are named TestSlow..., in files with the build tag "slow".
SLOW = $(sort $(dir $(shell grep -rl --include='*_test.go' --exclude-dir='.?*' --exclude-dir=node_modules '^//go:build.*slow' .)))

# They mostly wait, so many go at once.
test-slow:
	@$(ENSURE) docker
	go test -count=1 -vet=off -tags slow -run '^TestSlow' -timeout 30m -p 4 -parallel 16 $(TESTFLAGS) $(or $(SLOW),./...)

test-install: $(GOOSE) $(APIDIFF)
	@$(ENSURE) docker
	DBLOCK_TEST_GOOSE=$(GOOSE) DBLOCK_TEST_APIDIFF=$(APIDIFF) \
		go test -count=1 -tags install -timeout 30m $(TESTFLAGS) ./internal/testing/install

test-examples: server
	go test -count=1 -tags examples -timeout 30m $(TESTFLAGS) ./examples/...
	@set -e; for module in $(EXAMPLE_MODULES); do go -C $$module test -count=1 $(TESTFLAGS) ./...; done

test-quartz:
	go test -count=1 -tags quartz -run Quartz $(TESTFLAGS) ./dblock/cron

faults:
	go test -count=1 -v -timeout 2h -tags faults ./internal/testing/faults $(FAULTFLAGS)

bench: build
	internal/testing/testdb/fetch.sh mysql-8.4
	internal/testing/testdb/fetch.sh mariadb
	go run ./internal/testing/bench $(BENCHFLAGS)

lint: $(LINT)
	$(LINT) run ./...
	$(LINT) fmt --diff ./...
	GOOS=darwin go vet ./cmd/... ./dblock/... ./migrate/...
	GOOS=windows go build -o /dev/null ./cmd/dblock

lint-examples: $(LINT)
	examples/lint.sh
	@set -e; for module in $(EXAMPLE_MODULES); do (cd $$module; go mod tidy -diff; $(LINT) run ./...; $(LINT) fmt --diff ./...); done

generate:
	go run ./internal/testing/generate

dist:
	mkdir -p $(DIST)/sql/lock
	@set -e; for platform in $(PLATFORMS); do \
		export GOOS=$${platform%/*} GOARCH=$${platform#*/} CGO_ENABLED=0; \
		out=$(DIST)/dblock-$$GOOS-$$GOARCH$$(go env GOEXE); echo $$out; \
		go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o $$out ./cmd/dblock; \
	done
	cp sql/*.sql $(DIST)/sql/
	cp sql/lock/*.sql $(DIST)/sql/lock/
	go run ./cmd/dblock migrate script > $(DIST)/dblock.sql
	cd $(DIST) && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) dblock* sql/*.sql sql/lock/* > SHA256SUMS

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5

$(GOOSE):
	GOBIN=$(@D) go install -tags 'no_clickhouse no_libsql no_mssql no_postgres no_sqlite3 no_vertica no_ydb' github.com/pressly/goose/v3/cmd/goose@v3.30.2

GOLANGCI_LINT_VERSION := v2.15.0
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/pgsource
GOLANGCI_LINT := $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# The tests run a binary that go test cannot see, hence -count=1. They mostly
# wait for servers, hence more at once than there are cores.
GO_TEST := go run ./tools/gotest -p=2 -parallel=4

# test-matrix runs the tests that match RUN on each PostgreSQL in MAJORS. SLOW=1 adds the slow ones.
MAJORS ?= 14 15 16 17 18
RUN ?= .

.PHONY: build dist lint test test-all compat test-matrix test-upgrade test-old-minor test-debezium test-django test-deploy test-install test-mutants test-unattended fuzz chaos takeover slot-cost bounds bench demo

build:
	CGO_ENABLED=0 go build -o bin/pgsource ./cmd/pgsource

# VERSION=v1.2.3 names the release.
dist:
	scripts/dist dist linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run
	go mod tidy -diff

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

# Tests that need another PostgreSQL than the machine's have the tag matrix.
test:
	@scripts/setup test
	@echo 'Slow tests (make test-all), and those that need another PostgreSQL, have their own targets: see CONTRIBUTING.md.'
	$(GO_TEST) -timeout=30m ./...

# Adds the slow tests, such as most of those that need a broker or a Debezium of their own.
test-all:
	@scripts/setup test
	$(GO_TEST) -timeout=1h $$(go list ./... | grep -v /internal/test/e2e)
	$(GO_TEST) -timeout=1h ./internal/test/e2e/... -slow

# Compares the present code with each release. RECORD=1 writes the newest one's files.
compat:
	@scripts/setup test
	$(GO_TEST) -timeout=10m -tags=compat ./internal/test/compat $(if $(RECORD),-record)

# Where a version lacks what a test needs, such as failover slots, that test uses 18.
test-matrix:
	@scripts/setup test
	@scripts/install-postgres $(sort $(MAJORS) 18)
	@set -e; for major in $(MAJORS); do \
		echo "PostgreSQL $$major"; \
		PGSOURCE_TEST_POSTGRES=$$major $(GO_TEST) -timeout=1h -tags=matrix -run='$(RUN)' ./internal/test/e2e/... $(if $(SLOW),-slow); \
	done

# pg_upgrade from the oldest PostgreSQL to the newest.
test-upgrade:
	@scripts/setup test
	@scripts/install-postgres 14 18
	$(GO_TEST) -timeout=10m -tags=upgrade -run='^TestMajorUpgrade' ./internal/test/e2e/...

# 17.4 lacks a fix without which a table that is newly published can lose changes.
test-old-minor:
	@scripts/setup test
	@scripts/install-postgres 17.4
	PGSOURCE_TEST_POSTGRES=17.4 $(GO_TEST) -timeout=10m -tags=oldminor -run='^TestOldMinor' ./internal/test/e2e/...

# Every mode of the debezium profile and every imported transform, against the real Debezium.
test-debezium:
	@scripts/setup test
	$(GO_TEST) -timeout=30m -run='Debezium|^TestTakeover$$' ./internal/test/e2e/... -long

# A real application's whole migration history, under writes and with no command typed.
test-django:
	@scripts/setup test
	@scripts/install-django $(CACHE)/django
	PGSOURCE_TEST_PYTHON=$(CACHE)/django/bin/python $(GO_TEST) -timeout=30m -v -tags=django -run='^TestDjango' ./internal/test/e2e/...

# The Helm chart and the Grafana dashboard.
test-deploy:
	@scripts/setup test
	@scripts/install-helm $(CACHE)/helm-4
	PGSOURCE_TEST_HELM=$(CACHE)/helm-4/bin/helm $(GO_TEST) -timeout=10m -tags=deploy -run='^TestDeploy' ./internal/test/e2e/...

# Compiles everything again for each way to install.
test-install:
	@scripts/setup test
	$(GO_TEST) -timeout=30m -run='^TestEachWayToInstall' ./internal/test/e2e/... -long

test-mutants:
	$(GO_TEST) -timeout=30m -run='^TestFailsWithoutEachMechanism$$' ./internal/test/simulation -mutants

# The first test bounds a delay, so it runs alone.
test-unattended:
	@scripts/setup test
	$(GO_TEST) -timeout=30m -v -run='^TestThirdTableFlows' ./internal/test/e2e/... -long
	$(GO_TEST) -timeout=30m -run='^Test(SetAside|LockedTable|SchemaRepair|Audit)' ./internal/test/e2e/... -long

FUZZTIME ?= 30s
fuzz:
	@set -e; grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run='^$$' -fuzz="^$$name$$" -fuzztime=$(FUZZTIME) "$$(dirname "$$file")"; \
	done

# FAULTS=n sets the number of faults. SEED=n chooses the schedules; without it
# the simulation takes a new seed each time. DEFAULTS=1 leaves the settings
# for running unattended off.
chaos:
	@scripts/setup test
	$(GO_TEST) -timeout=3h -v -run='^TestChaos$$' ./internal/test/e2e/stress -long $(if $(FAULTS),-faults=$(FAULTS)) $(if $(SEED),-seed=$(SEED)) $(if $(DEFAULTS),-defaults)
	$(GO_TEST) -timeout=30m -run='^Test(Outbox|MessagesAnd)' ./internal/test/e2e/... -long
	$(GO_TEST) -timeout=3h -v -run='^TestRandomDDL' ./internal/test/e2e/schema -long $(if $(SEED),-seed=$(SEED))
	$(GO_TEST) -timeout=1h -run='^TestEverySchedule$$' ./internal/test/simulation -rapid.checks=20000 -rapid.seed=$(or $(SEED),0)
	@$(MAKE) --no-print-directory test-mutants takeover

# The part of chaos that strikes workers. ROUNDS=n sets the length.
takeover:
	@scripts/setup test
	$(GO_TEST) -timeout=3h -v -run='^TestChaosWorkers$$' ./internal/test/e2e/stress -long $(if $(ROUNDS),-rounds=$(ROUNDS)) $(if $(SEED),-seed=$(SEED)) $(if $(DEFAULTS),-defaults)

slot-cost:
	@scripts/setup test
	$(GO_TEST) -timeout=1h -v -run='^TestSlotCost$$' ./internal/test/e2e/... -long

bounds:
	@scripts/setup test
	$(GO_TEST) -timeout=1h -parallel=1 -v -run='^TestBound' ./internal/test/e2e/... -long

# Rewrites the figures of docs/performance.md. FLAGS replaces that; see FLAGS=-help.
bench:
	@scripts/setup test
	@$(MAKE) --no-print-directory build
	@go run ./tools/bench $(or $(FLAGS),-docs docs)

# KEEP=1 leaves the servers and the connector running until Ctrl-C.
demo:
	@scripts/setup demo
	@echo '==> Compile pgsource and the demo. The first time, Go also downloads and compiles their libraries, which takes a minute or two.'
	@CGO_ENABLED=0 go build -o bin/ ./cmd/pgsource ./tools/demo
	@bin/demo $(if $(KEEP),-keep)

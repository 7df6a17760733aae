# The root module and nested ones, leaving out what Go itself ignores.
MODULES := $(shell find . -name go.mod -not -path '*/testdata/*' -not -path '*/[._]*' -exec dirname {} \; | sort)
each = for module in $(MODULES); do (cd $$module && $(1)) || exit; done

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/matsgen
LINTER := $(CACHE)/golangci-lint-2.12/bin/golangci-lint
RABBIT4 := $(CACHE)/rabbitmq-4.2/bin/rabbitmq-server
NATS := $(CACHE)/bin/nats-server
NATS_VERSION := 2.15.3
# Under root the server runs as nobody, who cannot reach root's cache.
MYSQL8 := $(if $(filter 0,$(shell id -u)),/tmp/matsgen-,$(CACHE)/)mysql-8.4/bin/mysqld
# $(call install,PROGRAM,PACKAGE) gets a program that is missing from conda-forge.
install = test -x "$(1)" || micromamba create --yes --quiet --prefix "$$(dirname "$$(dirname "$(1)")")" --override-channels --channel conda-forge $(2)

.PHONY: test test-main test-nested test-rabbit4 test-mysql8 test-nats servers vet lint tidy-check generate generate-check

# The tests mostly wait for servers, so more run at once than there are cores. The
# longest package goes first, or the run would end with it alone.
PLAIN_TEST := MATSGEN_REQUIRE_SERVERS=1 go test -vet=off -parallel 6 -timeout 15m
# SQLite is translated C, with memory of its own that the race detector does not watch, so
# checking it only takes time. Its Go driver is checked. Nor need each binary idle as it exits.
TEST := GORACE=atexit_sleep_ms=0 $(PLAIN_TEST) -race \
	-gcflags=modernc.org/sqlite/lib=-race=false -gcflags=modernc.org/libc/...=-race=false

test: test-main test-nested

test-main: servers
	$(TEST) ./runtime/mats ./...

# The nested modules are mostly other libraries, which take long to build for the race detector.
test-nested: servers
	cd examples/benchmark && $(PLAIN_TEST) ./...
	cd examples/databases && $(PLAIN_TEST) ./...

# What depends on the broker's version, once more on RabbitMQ 4.2 from conda-forge.
# One database is enough for that.
test-rabbit4: servers
	@$(call install,$(RABBIT4),rabbitmq-server=4.2.5)
	MATSGEN_RABBITMQ_SERVER="$(RABBIT4)" $(TEST) ./runtime/mats ./runtime/rabbit ./runtime/admin ./cmd/matsctl ./examples/languages \
		-run 'Conformance|Queue|Broker|Orphan|Alarm|ChannelLimit|UnderTheLimit|TestPlain' -skip '/memory|/sqlite|/mysql|//memory'

# What differs between MariaDB and MySQL, once more on MySQL 8.4 from conda-forge.
test-mysql8:
	@$(call install,$(MYSQL8),mysql-server=8.4.2)
	MATSGEN_MYSQL_SERVER="$(MYSQL8)" $(TEST) ./runtime/mysql -run TemporaryTables

# The NATS driver, once more on a current server. Debian's is the oldest that it supports.
test-nats: servers
	@"$(NATS)" --version 2>/dev/null | grep -qxF 'nats-server: v$(NATS_VERSION)' || \
		GOBIN="$(dir $(NATS))" go install github.com/nats-io/nats-server/v2@v$(NATS_VERSION)
	MATSGEN_NATS_SERVER="$(NATS)" $(TEST) ./runtime/nats

servers:
	@.ci/install-servers
	@.ci/install-asyncapi
	@.ci/install-clients
	@.ci/install-typescript

vet:
	$(call each,go vet ./...)

lint:
	@$(call install,$(LINTER),golangci-lint=2.12.2)
	$(call each,"$(LINTER)" run ./...)

tidy-check:
	$(call each,go mod tidy -diff)

generate:
	$(call each,go tool matsgen ./...)

generate-check:
	$(call each,go tool matsgen check ./...)

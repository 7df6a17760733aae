# The root module and nested ones, leaving out what Go itself ignores.
MODULES := $(shell find . -name go.mod -not -path '*/testdata/*' -not -path '*/[._]*' -exec dirname {} \; | sort)
each = for module in $(MODULES); do (cd $$module && $(1)) || exit; done

TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/matsgen/bin
LINTER := $(TOOLS)/golangci-lint
LINTER_VERSION := 2.15.0

RABBIT4 := $(dir $(TOOLS))rabbitmq-4.2
# Under root the server runs as nobody, who cannot reach root's cache.
MYSQL8 := $(if $(filter 0,$(shell id -u)),/tmp/matsgen-,$(dir $(TOOLS)))mysql-8.4

.PHONY: test test-rabbit4 test-mysql8 servers vet lint tidy-check generate generate-check

# The tests mostly wait for servers, so more run at once than there are cores. The
# longest package goes first, or the run would end with it alone.
PLAIN_TEST := MATSGEN_REQUIRE_SERVERS=1 go test -vet=off -parallel 6 -timeout 15m
TEST := $(PLAIN_TEST) -race

# The nested modules are mostly other libraries, which take long to build for the race detector.
test: servers
	$(TEST) ./runtime/mats ./...
	cd examples/benchmark && $(PLAIN_TEST) ./...
	cd examples/databases && $(PLAIN_TEST) ./...

# What depends on the broker's version, once more on RabbitMQ 4.2 from conda-forge.
test-rabbit4: servers
	@test -x "$(RABBIT4)/bin/rabbitmq-server" || \
		micromamba create --yes --quiet --prefix "$(RABBIT4)" --override-channels --channel conda-forge rabbitmq-server=4.2.5
	MATSGEN_RABBITMQ_SERVER="$(RABBIT4)/bin/rabbitmq-server" \
		$(TEST) ./runtime/mats ./runtime/rabbit ./runtime/admin ./cmd/matsctl ./examples/languages -run 'Conformance|Queue|Broker|Orphan|Alarm|Limit|Plain'

# What differs between MariaDB and MySQL, once more on MySQL 8.4 from conda-forge.
test-mysql8:
	@test -x "$(MYSQL8)/bin/mysqld" || \
		micromamba create --yes --quiet --prefix "$(MYSQL8)" --override-channels --channel conda-forge mysql-server=8.4.2
	MATSGEN_MYSQL_SERVER="$(MYSQL8)/bin/mysqld" $(TEST) ./runtime/mysql -run TemporaryTables

# The NATS driver, once more on a current server. Debian's is the oldest that it supports.
NATS_VERSION := 2.15.3
.PHONY: test-nats
test-nats: servers
	@"$(TOOLS)/nats-server" --version 2>/dev/null | grep -qxF 'nats-server: v$(NATS_VERSION)' || \
		GOBIN="$(TOOLS)" go install github.com/nats-io/nats-server/v2@v$(NATS_VERSION)
	MATSGEN_NATS_SERVER="$(TOOLS)/nats-server" $(TEST) ./runtime/nats

servers:
	@.ci/install-servers
	@.ci/install-asyncapi
	@.ci/install-clients
	@.ci/install-typescript

vet:
	$(call each,go vet ./...)

lint:
	@"$(LINTER)" version 2>/dev/null | grep -qF 'version $(LINTER_VERSION) ' || \
		GOBIN="$(TOOLS)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION)
	$(call each,"$(LINTER)" run ./...)

tidy-check:
	$(call each,go mod tidy -diff)

generate:
	$(call each,go tool matsgen ./...)

generate-check:
	$(call each,go tool matsgen check ./...)

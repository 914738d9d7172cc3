# Demos, tests and linters.  Each installs the packages that it lacks and runs
# in a sandbox, so the system's PostgreSQL is never written to.

export PG_CONFIG PG_MAJOR EPOCH_MS

NEED = test/support/install-packages.sh
SANDBOX = test/support/sandbox.sh
RUN_TESTS = test/support/run-tests.pl
BUILD_PACKAGES = gcc libc6-dev libssl-dev procps postgres
PROGRAM_PACKAGES = $(BUILD_PACKAGES) pkgconf libpq-dev libmicrohttpd-dev libjansson-dev
TAP_PACKAGES = $(PROGRAM_PACKAGES) libipc-run-perl
FUZZ_PACKAGES = $(PROGRAM_PACKAGES) clang libclang-rt-dev
TEST_PACKAGES = $(TAP_PACKAGES) $(FUZZ_PACKAGES) curl nginx nodejs openssl pgbouncer prometheus \
	prometheus-postgres-exporter python3 python3-psycopg socat wrk
LINT_PACKAGES = $(PROGRAM_PACKAGES) clang-format clang-tidy shellcheck libperl-critic-perl

UNIT_PROGRAMS = $(UNITS:%=build/asan/%) build/tsan/threads
FUZZ_PROGRAMS = $(patsubst test/%.c,build/%,$(wildcard test/fuzz/*.c))
CHAOS_PROGRAMS = idgend build/draw build/count build/runs build/fake_clock.so build/fake_madvise.so
TEST_PROGRAMS = $(UNIT_PROGRAMS) $(FUZZ_PROGRAMS) $(CHAOS_PROGRAMS) lib build/api build/sim build/copies build/fake_fsync.so build/fake_resolver.so \
	$(addprefix build/asan/,api conform idgend sim) build/tsan/api \
	build/asan/public_forms build/library_module.so build/stalled_commit.so

# The longest go first, so that none runs alone at the end.
LONG_TESTS = $(wildcard $(patsubst %,test/t/%_*.pl,092 124 090 110 096 060 016 002 111 132 131 030 073 133 122))
TESTS = $(LONG_TESTS) $(UNIT_PROGRAMS) $(filter-out $(LONG_TESTS),$(wildcard test/t/*.pl))

# Demos

demo:
	@$(NEED) $(BUILD_PACKAGES)
	@$(SANDBOX) "" test/demo/server.sh

demo-fleet:
	@$(NEED) $(BUILD_PACKAGES)
	@$(SANDBOX) "" test/demo/fleet.sh

demo-service:
	@$(NEED) $(PROGRAM_PACKAGES) curl
	@$(SANDBOX) idgend test/demo/service.sh

# Tests

# The editions share the code of migration, adoption and maintenance, whose tests take longest.
export TOOL_EDITIONS ?= C portable

test:
	$(if $(call are_among,$(TOOL_EDITIONS),C portable),,$(error TOOL_EDITIONS takes C, portable or both))
	@echo 'Editions for the tests of migration, adoption and maintenance: $(TOOL_EDITIONS)'
	@$(NEED) $(TEST_PACKAGES)
	@$(SANDBOX) "$(TEST_PROGRAMS)" $(RUN_TESTS) $(TESTS)

PG_MAJORS = 15 16 17 18 19

test-all:
	@for major in $(PG_MAJORS); do $(MAKE) -s test PG_MAJOR=$$major COPT=-Werror || failed="$$failed $$major"; done; \
		test -z "$$failed" || { echo "Failed on PostgreSQL$$failed" >&2; exit 1; }

# By default this runs PostgreSQL's own regress tests too.
test-assert: TESTS += test/systems/postgres/regress.pl
test-assert:
	@pg_config=$$(test/support/assert-postgres.sh) && $(MAKE) -s test PG_MAJOR= PG_CONFIG=$$pg_config TESTS='$(TESTS)'

# Tests that hold no 64-bit ID, and upgrade from no release
SHORT_ID_TESTS = $(wildcard $(patsubst %,test/t/%_*.pl,04[2-68] 091 10[2-4] 12[1-4] 13[0-378] 14? 17?))

test-idgen53:
	@IDGEN_KIND=idgen53 $(MAKE) -s test TESTS='$(SHORT_ID_TESTS)' TEST_PROGRAMS='build/fake_clock.so build/stalled_commit.so'

RELEASE_COMMITS = 1.0:ab6581a 1.1:db16ba9 1.2:9c9c90c

test-upgrade:
	@$(NEED) $(TAP_PACKAGES) git
	@archives=$$(mktemp -d) && trap 'rm -rf "$$archives"' EXIT && \
		for release in $(RELEASE_COMMITS); do \
			git archive --output="$$archives/$${release%:*}.tar" "$${release#*:}" || exit; \
		done && chmod -R a+rX "$$archives" && \
		RELEASE_ARCHIVES=$$archives $(SANDBOX) lib $(RUN_TESTS) test/releases/upgrade.pl

VALGRIND_TESTS = $(wildcard $(addprefix test/t/,001_* 013_* 014_* 026_* 17[0-2]_*))

# Fails on any report that passes through our code; all are kept in build/results.
test-valgrind:
	@$(NEED) $(TAP_PACKAGES) valgrind
	@VALGRIND=1 TEST_JOBS=2 TEST_TIMEOUT=1800 $(SANDBOX) build/fake_clock.so \
		sh -ec '$(RUN_TESTS) "$$@"; ! grep -rlE "$$0" results/valgrind' \
		'src/(core|client|extension|planner|forms)/|idgen[.]so' $(VALGRIND_TESTS)

# Long campaigns

CHAOS_SEED = 1
CHAOS_FAULTS = 500
CHAOS_IDS = 100000000

chaos:
	@$(NEED) $(TAP_PACKAGES) curl socat
	@CHAOS_SEED=$(CHAOS_SEED) CHAOS_FAULTS=$(CHAOS_FAULTS) CHAOS_IDS=$(CHAOS_IDS) \
		$(SANDBOX) "$(CHAOS_PROGRAMS)" $(RUN_TESTS) test/t/060_chaos.pl

PORTABLE_IDS = 100000000

# Needs 2 GB of disk and of memory.  IDGEN_KIND=idgen53 draws short IDs.
portable-campaign:
	@$(NEED) $(TAP_PACKAGES)
	@PORTABLE_IDS=$(PORTABLE_IDS) $(SANDBOX) "build/count build/fake_clock.so" \
		$(RUN_TESTS) test/t/082_portable_load.pl

POLLING_ROWS = 10000000
POLLING_SEED = 1

# Polls and consumes that many rows in each edition.
polling-campaign:
	@$(NEED) $(TAP_PACKAGES)
	@POLLING_ROWS=$(POLLING_ROWS) POLLING_SEED=$(POLLING_SEED) \
		$(SANDBOX) build/fake_clock.so $(RUN_TESTS) test/t/103_polling_ledger.pl test/t/146_consumer_ledger.pl

CAMPAIGN_SEEDS = 1-40
CAMPAIGN_DAYS = 40

partition-campaign:
	@$(NEED) $(TAP_PACKAGES)
	@CAMPAIGN_SEEDS=$(CAMPAIGN_SEEDS) CAMPAIGN_DAYS=$(CAMPAIGN_DAYS) \
		$(SANDBOX) build/fake_clock.so $(RUN_TESTS) test/t/124_partition_campaign.pl

MIGRATION_SEEDS = 1-200
MIGRATION_RELEASE =

# With MIGRATION_RELEASE=1.2.0, it catches the faults of that release.
migration-campaign:
	@$(NEED) $(TAP_PACKAGES)
	@MIGRATION_SEEDS=$(MIGRATION_SEEDS) MIGRATION_RELEASE=$(MIGRATION_RELEASE) \
		$(SANDBOX) "" $(RUN_TESTS) test/t/096_migration_campaign.pl

SEEDS = 1000000

# "build/sim N" replays seed N.
sim: build/sim
	build/sim 1 $(SEEDS)

FUZZ_SECONDS = 120

fuzz:
	@$(NEED) $(FUZZ_PACKAGES)
	@$(MAKE) -s $(FUZZ_PROGRAMS)
	@for target in $(FUZZ_PROGRAMS); do setarch -R $$target -max_total_time=$(FUZZ_SECONDS) -verbosity=0 \
		-print_final_stats=1 -dict=test/fuzz/words.dict -artifact_prefix=build/fuzz/ || exit; done

# Upkeep

release-snapshot:
	@$(NEED) $(TAP_PACKAGES)
	@$(SANDBOX) "" perl test/releases/snapshot.pl $(IDGEN_VERSION)
	cp -r build/results/$(IDGEN_VERSION) test/releases/

# Needs Debian's PostgreSQL, for plpgsql_check.
lint-sql:
	@$(NEED) $(TAP_PACKAGES)
	@$(NEED) $(call extension_package,plpgsql-check)
	@PG_MAJOR= $(SANDBOX) "" $(RUN_TESTS) test/lint/sql.pl

lint: lint-sql
	@$(NEED) $(LINT_PACKAGES)
	@test/support/lint.sh -std=gnu11 -D_GNU_SOURCE $(IDGEN_CPPFLAGS) -Itest -Isrc/lib \
		-isystem "$$($(PG_CONFIG) --includedir)" -isystem "$$($(PG_CONFIG) --includedir-server)"

format:
	clang-format -i $(wildcard src/*/*.[ch] src/*/*/*.[ch] test/*/*.[ch] test/*/*/*.[ch])

.PHONY: demo demo-fleet demo-service test test-all test-assert test-idgen53 test-upgrade test-valgrind
.PHONY: chaos portable-campaign polling-campaign partition-campaign migration-campaign sim fuzz
.PHONY: release-snapshot lint-sql lint format

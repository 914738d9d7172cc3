# Tests, demos and benchmarks.  Each installs the packages that it lacks and runs
# in a sandbox, so the system's PostgreSQL is never written to.

export PG_CONFIG PG_MAJOR EPOCH_MS

NEED = test/support/install-packages.sh
SANDBOX = test/support/sandbox.sh
BUILD_PACKAGES = gcc libc6-dev procps postgres
PROGRAM_PACKAGES = $(BUILD_PACKAGES) pkgconf libpq-dev libevent-dev libjansson-dev
TAP_PACKAGES = $(PROGRAM_PACKAGES) libipc-run-perl
FUZZ_PACKAGES = $(PROGRAM_PACKAGES) clang libclang-rt-dev
TEST_PACKAGES = $(TAP_PACKAGES) $(FUZZ_PACKAGES) curl nginx nodejs openssl pgbouncer prometheus python3 wrk
LINT_PACKAGES = $(PROGRAM_PACKAGES) clang-format clang-tidy shellcheck libperl-critic-perl

include test/programs.mk

UNIT_PROGRAMS = $(UNITS:%=build/asan/%) build/tsan/threads
FUZZ_PROGRAMS = $(patsubst test/%.c,build/%,$(wildcard test/fuzz/*.c))
TEST_PROGRAMS = $(UNIT_PROGRAMS) $(FUZZ_PROGRAMS) lib idgend build/draw build/fake_clock.so build/sim \
	$(addprefix build/asan/,api conform idgend sim) build/tsan/api
TESTS = $(UNIT_PROGRAMS) $(wildcard test/t/*.pl)

test: ## run every test, or those in TESTS; PG_MAJOR=18 takes that server from conda-forge
	@$(NEED) $(TEST_PACKAGES)
	@$(SANDBOX) "$(TEST_PROGRAMS)" test/support/run-tests.pl $(TESTS)

SEEDS = 1000000

sim: build/sim ## simulate SEEDS fleets under faults; build/sim N replays seed N
	build/sim 1 $(SEEDS)

FUZZ_SECONDS = 120

fuzz: ## fuzz each parser for FUZZ_SECONDS
	@$(NEED) $(FUZZ_PACKAGES)
	@$(MAKE) -s $(FUZZ_PROGRAMS)
	@for target in $(FUZZ_PROGRAMS); do setarch -R $$target -max_total_time=$(FUZZ_SECONDS) -verbosity=0 \
		-print_final_stats=1 -dict=test/fuzz/words.dict -artifact_prefix=build/fuzz/ || exit; done

BENCHMARKS = $(wildcard test/bench/*.pl)

bench: ## measure every speed target, or those in BENCHMARKS; needs an idle machine
	@$(NEED) $(TAP_PACKAGES)
	@rm -f $(patsubst test/bench/%.pl,build/results/%.tsv,$(BENCHMARKS))
	@$(SANDBOX) "$(BENCH_PROGRAMS)" sh -ec 'for script; do perl $$script; done' sh $(BENCHMARKS)

lint: ## check format, lint and compile with warnings as errors
	@$(NEED) $(LINT_PACKAGES)
	@test/support/lint.sh -std=gnu11 -D_GNU_SOURCE $(IDGEN_CPPFLAGS) -Itest \
		-isystem "$$($(PG_CONFIG) --includedir)" -isystem "$$($(PG_CONFIG) --includedir-server)"

format: ## lay out the C files
	clang-format -i $(wildcard src/*/*.[ch] test/*/*.[ch])

.PHONY: test fuzz sim bench lint format

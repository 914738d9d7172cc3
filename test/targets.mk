# Tests, demos and benchmarks.  Each installs the packages that it lacks and runs
# in a sandbox, so the system's PostgreSQL is never written to.

export PG_CONFIG PG_MAJOR EPOCH_MS

NEED = test/support/install-packages.sh
SANDBOX = test/support/sandbox.sh
BUILD_PACKAGES = gcc libc6-dev procps postgres
TAP_PACKAGES = $(BUILD_PACKAGES) libipc-run-perl
TEST_PACKAGES = $(TAP_PACKAGES) openssl pgbouncer
LINT_PACKAGES = $(BUILD_PACKAGES) clang-format clang-tidy shellcheck libperl-critic-perl

# Programs built from test/ and the parts of src/ that know no server.
TEST_CFLAGS = -std=c11 -D_GNU_SOURCE -g -O2 -Wall -Wextra -Wno-unused-parameter $(COPT) \
	-pthread $(IDGEN_CPPFLAGS) -Itest -I$(includedir)
TEST_HEADERS = $(IDGEN_HEADERS) $(wildcard test/*/*.h) build/epoch_ms
SANITIZE_asan = -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_tsan = -fsanitize=thread
UNITS = $(patsubst test/unit/%.c,%,$(wildcard test/unit/*.c))
UNIT_PROGRAMS = $(UNITS:%=build/asan/%) build/tsan/threads

# build/FLAVOUR/libcore.a holds the core and the registry client, sanitized.
define sanitized_rules
build/$(1)/%.o: %.c $$(TEST_HEADERS)
	@mkdir -p $$(@D)
	$$(CC) $$(TEST_CFLAGS) $$(SANITIZE_$(1)) -c $$< -o $$@
build/$(1)/libcore.a: $$(patsubst %.c,build/$(1)/%.o,$$(CORE_SOURCES) $$(REGISTRY_SOURCES))
	$$(AR) rcs $$@ $$^
$$(UNITS:%=build/$(1)/%): build/$(1)/%: build/$(1)/test/unit/%.o build/$(1)/libcore.a
	$$(CC) $$(TEST_CFLAGS) $$(SANITIZE_$(1)) $$^ $$(LIBPQ) -o $$@
endef
$(foreach flavour,asan tsan,$(eval $(call sanitized_rules,$(flavour))))
LIBPQ = -L$(libdir) -Wl,-rpath,$(libdir) -lpq

build/fake_clock.so: test/support/fake_clock.c | build/epoch_ms
	$(CC) $(TEST_CFLAGS) -shared -fPIC $< -o $@

SIM_SOURCES = $(CORE_SOURCES) $(filter-out %/conform.c,$(wildcard test/sim/*.c))

build/sim: $(SIM_SOURCES) $(TEST_HEADERS)
	$(CC) $(TEST_CFLAGS) -flto $(SIM_SOURCES) -o $@

build/asan/sim: $(SIM_SOURCES:%.c=build/asan/%.o)
	$(CC) $(TEST_CFLAGS) $(SANITIZE_asan) $^ -o $@

build/conform: build/asan/test/sim/conform.o build/asan/test/sim/model.o build/asan/libcore.a
	$(CC) $(TEST_CFLAGS) $(SANITIZE_asan) $^ $(LIBPQ) -o $@

TESTS = $(UNIT_PROGRAMS) $(wildcard test/t/*.pl)
TEST_PROGRAMS = $(UNIT_PROGRAMS) build/fake_clock.so build/sim build/asan/sim build/conform

test: ## run every test, or those in TESTS; PG_MAJOR=18 takes that server from conda-forge
	@$(NEED) $(TEST_PACKAGES)
	@$(SANDBOX) "$(TEST_PROGRAMS)" test/support/run-tests.pl $(TESTS)

SEEDS = 1000000

sim: build/sim ## simulate SEEDS fleets under faults; build/sim N replays seed N
	build/sim 1 $(SEEDS)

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

.PHONY: test sim bench lint format

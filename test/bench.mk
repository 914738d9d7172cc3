# The benchmarks, which need an idle machine.  BENCHMARKS holds their names, or their files.

ALL_BENCHMARKS = $(basename $(notdir $(wildcard test/bench/*.pl test/bench/*/*.pl)))
BENCHMARKS = $(ALL_BENCHMARKS)
BENCHMARK_NAMES = $(basename $(notdir $(BENCHMARKS)))

# These have a rule each.  The rest share a sandbox.
SEPARATE_BENCHMARKS = bindings partitions migration
SHARED_BENCHMARKS = $(filter-out $(SEPARATE_BENCHMARKS),$(BENCHMARK_NAMES))

ifneq ($(call are_among,$(BENCHMARK_NAMES),$(ALL_BENCHMARKS)),)
bench:
	@rm -f $(BENCHMARK_NAMES:%=build/results/%.tsv)
	@$(MAKE) -s -j 1 $(if $(SHARED_BENCHMARKS),bench-shared) \
		$(addprefix bench-,$(filter $(SEPARATE_BENCHMARKS),$(BENCHMARK_NAMES)))
else
bench:
	@echo 'Set BENCHMARKS to one or more of these names:' >&2
	@printf '  %s\n' $(sort $(ALL_BENCHMARKS)) >&2; exit 1
endif

bench-shared:
	@$(NEED) $(TAP_PACKAGES) nginx wrk
	@$(SANDBOX) "idgend build/bench/library build/bench/probes.so" \
		sh -ec 'for name; do perl test/bench/$$name.pl; done' sh $(SHARED_BENCHMARKS)

# Needs micromamba.
bench-bindings:
	@$(NEED) $(BINDING_PACKAGES) golang-github-google-uuid-dev
	@$(WITH_TOOLS) conda '$(BINDING_TOOLS)' $(SANDBOX) lib perl test/bench/bindings/bindings.pl

# Needs Debian's PostgreSQL, for pg_partman.
bench-partitions:
	@$(NEED) $(TAP_PACKAGES)
	@$(NEED) $(call extension_package,partman)
	@PG_MAJOR= $(SANDBOX) "build/bench/probes.so build/fake_clock.so" perl test/bench/partitions.pl

# test/bench/migration.pl explains these.
export MIGRATION_PARTS = ways copy lock swap referrers
export MIGRATION_MILLIONS = 2 20
export MIGRATION_UPDATE_MILLIONS = $(MIGRATION_MILLIONS)
export MIGRATION_ROUNDS = 3
export MIGRATION_REFERRERS = 10 30 100

# Needs 30 GB of disk.  It measures pg_rewrite too, if that is installed.
bench-migration:
	@$(NEED) $(TAP_PACKAGES)
	@TEST_TIMEOUT=3600 $(SANDBOX) build/bench/probes.so perl test/bench/migration.pl

chart:
	test/support/chart.pl build/results/extension.tsv >docs/cost.svg

.PHONY: bench bench-shared $(SEPARATE_BENCHMARKS:%=bench-%) chart

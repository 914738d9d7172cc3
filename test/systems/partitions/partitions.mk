# Partition maintenance and migration beside other extensions, and over a long time.

# Debian's package of an extension, for the PostgreSQL of PG_CONFIG
extension_package = postgresql-$$($(PG_CONFIG) --version | grep -Eo '[0-9]+' | head -n 1)-$(1)

test-partition-tools: ## run maintenance from pg_cron, and migrate tables of pg_partman; needs Debian's PostgreSQL
	@$(NEED) $(TAP_PACKAGES)
	@$(NEED) $(call extension_package,cron) $(call extension_package,partman)
	@PG_MAJOR= $(SANDBOX) build/fake_clock.so test/support/run-tests.pl test/systems/partitions/cron.pl test/systems/partitions/partman.pl

test-hypertable-migration: ## migrate TimescaleDB's tables, on a PostgreSQL 18 that is unpacked from Debian
	@$(NEED) $(TAP_PACKAGES)
	@PG_CONFIG=$$(test/support/debian-postgres.sh 18 postgresql-18-partman postgresql-18-timescaledb) && export PG_CONFIG && \
		PG_MAJOR= $(SANDBOX) "" test/support/run-tests.pl test/systems/partitions/timescaledb.pl

YEAR_EDITION = C
YEAR_SEED = 1
YEAR_DAYS = 365

partition-year: ## YEAR_DAYS of daily partitions under load, with missed runs, long readers and kills (YEAR_EDITION=portable)
	@$(NEED) $(TAP_PACKAGES)
	@YEAR_EDITION=$(YEAR_EDITION) YEAR_SEED=$(YEAR_SEED) YEAR_DAYS=$(YEAR_DAYS) \
		$(SANDBOX) build/fake_clock.so test/support/run-tests.pl test/systems/partitions/year.pl

bench-partitions: ## measure migration and partition maintenance, beside pg_partman; needs Debian's PostgreSQL
	@$(NEED) $(TAP_PACKAGES)
	@$(NEED) $(call extension_package,partman)
	@rm -f build/results/partitions.tsv
	@PG_MAJOR= $(SANDBOX) build/bench/probes.so perl src/bench/partitions.pl

# Unless only some benchmarks were asked for
ifeq ($(origin BENCHMARKS),file)
bench: bench-partitions
endif

.PHONY: test-partition-tools test-hypertable-migration partition-year bench-partitions

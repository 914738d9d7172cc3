# The manual's recipes for other partitioning extensions, on PostgreSQL 18 and those
# extensions from Debian's unstable suite.

PARTITIONERS_POSTGRES = test/support/debian-postgres.sh 18 postgresql-18-partman postgresql-18-timescaledb

test-timescaledb: ## run the recipe for TimescaleDB, and queries by time on a hypertable
test-partman: ## run the recipe for pg_partman

test-timescaledb test-partman: test-%:
	@$(NEED) $(TAP_PACKAGES)
	@pg_config=$$($(PARTITIONERS_POSTGRES)) && \
		PG_MAJOR= PG_CONFIG=$$pg_config $(SANDBOX) "" test/support/run-tests.pl test/systems/queries/$*.pl

.PHONY: test-timescaledb test-partman

# idgen on a real Citus cluster.  Debian has no package of Citus, so this target
# needs a PostgreSQL that already has it.

CITUS_TESTS = $(wildcard test/systems/citus/*.pl)

test-citus: ## run a Citus cluster; needs a PG_CONFIG that has Citus installed
	@test -f "$$($(PG_CONFIG) --sharedir)/extension/citus.control" || \
		{ echo 'Citus is not installed in the PostgreSQL of "$(PG_CONFIG)": set PG_CONFIG to one that has it.' >&2; exit 1; }
	@$(NEED) $(TAP_PACKAGES)
	@PG_MAJOR= TEST_JOBS=1 $(SANDBOX) "" test/support/run-tests.pl $(CITUS_TESTS)

.PHONY: test-citus

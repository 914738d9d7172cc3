# What .ci/run does after "make lint" and "make test", the longest first.

REGRESS = test/t/001_regress.pl
PLANNER = $(wildcard test/t/17?_pruning_*.pl)
CAMPAIGNS = $(addprefix test/t/,124_partition_campaign.pl 096_migration_campaign.pl 146_consumer_ledger.pl)

SYSTEMS = installcheck partition-tools bindings npm
STAGES = postgresql-18 $(SYSTEMS) upgrade postgresql-19 postgresql-17 postgresql-16

all: $(STAGES)

postgresql-16 postgresql-17: postgresql-%:
	$(MAKE) -s test PG_MAJOR=$* TESTS=$(REGRESS) TEST_PROGRAMS=

postgresql-18:
	$(MAKE) -s test PG_MAJOR=18 TESTS='$(CAMPAIGNS) $(REGRESS) $(PLANNER)' TEST_PROGRAMS=build/fake_clock.so

postgresql-19:
	$(MAKE) -s test PG_MAJOR=19 TESTS='$(REGRESS) $(PLANNER)' TEST_PROGRAMS=

upgrade:
	$(MAKE) -s test-upgrade

$(SYSTEMS):
	$(MAKE) -s test-with SYSTEM=$@

.PHONY: all $(STAGES)

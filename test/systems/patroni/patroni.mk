# idgen on a real Patroni cluster, with etcd, all on the loopback address.

PATRONI_TESTS = $(wildcard test/systems/patroni/*.pl)
PATRONI_JOBS = 1

test-patroni: ## fail a Patroni cluster over under load; takes ten minutes
	@$(NEED) $(TAP_PACKAGES) etcd-server patroni python3-etcd
	@TEST_JOBS=$(PATRONI_JOBS) TEST_TIMEOUT=300 $(SANDBOX) build/count test/support/run-tests.pl $(PATRONI_TESTS)

.PHONY: test-patroni

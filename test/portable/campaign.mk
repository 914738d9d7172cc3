# The portable generator's test under load, at full size.

PORTABLE_IDS = 100000000

portable-campaign: ## PORTABLE_IDS IDs from the portable edition, under cancels and clock steps; needs 2 GB of disk and memory
	@$(NEED) $(TAP_PACKAGES)
	@PORTABLE_IDS=$(PORTABLE_IDS) $(SANDBOX) "build/count build/fake_clock.so" \
		test/support/run-tests.pl test/t/082_portable_load.pl

.PHONY: portable-campaign

# The recipes of docs/clients.md, each with a fresh copy of its client.

# This one needs no client, so it runs with the other tests.
TESTS += test/clients/sharding.pl

test-django: ## run the Django recipe; needs micromamba
test-sqlalchemy: ## run the SQLAlchemy recipe; needs micromamba
test-node: ## run the node-postgres recipe

test-django test-sqlalchemy test-node: test-%:
	@$(NEED) $(TAP_PACKAGES)
	@test/clients/with-client.sh $* $(SANDBOX) "" test/support/run-tests.pl test/clients/$*.pl

.PHONY: test-django test-sqlalchemy test-node

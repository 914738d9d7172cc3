# The recipes of docs/clients.md, each with a fresh copy of its client.

# This one needs no client, so it runs with the other tests.
TESTS += test/systems/clients/sharding.pl

WITH_TOOLS = test/support/with-tools.sh
RECIPE_TESTS = $(addprefix test-,django sqlalchemy rails drizzle node jdbc)
DJANGO = django>=5

test-recipes: $(RECIPE_TESTS) ## run all six recipes for applications
test-django: ## run the Django recipe (DJANGO=django=5.2); needs micromamba
test-sqlalchemy: ## run the SQLAlchemy recipe; needs micromamba
test-rails: ## run the Rails recipe
test-drizzle: ## run the Drizzle recipe
test-node: ## run the node-postgres recipe
test-jdbc: ## run the JDBC recipe

test-django: WITH_CLIENT = $(WITH_TOOLS) conda '$(DJANGO) psycopg>=3'
test-sqlalchemy: WITH_CLIENT = $(WITH_TOOLS) conda 'sqlalchemy>=2.1,<3 alembic psycopg>=3'
test-rails: CLIENT_PACKAGES = ruby-railties ruby-activerecord ruby-pg rake
test-drizzle: WITH_CLIENT = $(WITH_TOOLS) npm 'pg@8 drizzle-orm@0 drizzle-kit@0'
test-node: WITH_CLIENT = $(WITH_TOOLS) npm pg@8
test-jdbc: CLIENT_PACKAGES = default-jdk-headless libpostgresql-jdbc-java

$(RECIPE_TESTS): test-%:
	@$(NEED) $(TAP_PACKAGES) $(CLIENT_PACKAGES)
	@$(WITH_CLIENT) $(SANDBOX) "" test/support/run-tests.pl test/systems/clients/$*.pl

.PHONY: test-recipes $(RECIPE_TESTS)

# The tests that drive other people's software, from test/systems.
#
# "make test-with SYSTEM=citus" makes with-citus; SYSTEM may hold several names.
# A name counts, and is listed, if its rule has a comment after "##".

SYSTEM_LIST = sed -n 's/^with-\([a-z0-9-]*\):.*\#\# /\1\t/p' test/systems.mk
SYSTEMS := $(shell $(SYSTEM_LIST) | cut -f 1)

# $(call are_among,NAMES,KNOWN) is empty unless there are names, and all are known.
are_among = $(if $(filter-out $(2),$(1)),,$(strip $(1)))

ifneq ($(call are_among,$(SYSTEM),$(SYSTEMS)),)
test-with: $(SYSTEM:%=with-%)
else
test-with:
	@echo 'Set SYSTEM to one or more of these names:' >&2
	@$(SYSTEM_LIST) | expand -t 23 | sed 's/^/  /' >&2; exit 1
endif

.PHONY: test-with $(SYSTEMS:%=with-%) lint-bindings

WITH_TOOLS = test/support/with-tools.sh

# Fails unless the PostgreSQL of PG_CONFIG has an extension that Debian does not package.
need_extension = test -f "$$($(PG_CONFIG) --sharedir)/extension/$(1).control" || \
	{ echo '$(1) is not installed in the PostgreSQL of "$(PG_CONFIG)": set PG_CONFIG to one that has it.' >&2; exit 1; }

# The Python, Go and Java libraries: their tests and linters.

BINDING_TOOLS = python>=3.11 pip setuptools gunicorn>=25.1 go-nocgo openjdk>=22
BINDING_LINTERS = ruff mypy staticcheck biome

# The descriptions of Debian's Maven plugins import one from junit5.
BINDING_PACKAGES = $(TAP_PACKAGES) openssl maven junit5 libmaven-compiler-plugin-java libmaven-install-plugin-java \
	libmaven-jar-plugin-java libmaven-resources-plugin-java

BINDING_TESTS = $(wildcard test/systems/bindings/*.pl)

with-bindings: ## install and test the Python, Go and Java libraries; needs micromamba
	@$(NEED) $(BINDING_PACKAGES)
	@$(WITH_TOOLS) conda '$(BINDING_TOOLS)' \
		$(SANDBOX) "lib build/fake_clock.so" $(RUN_TESTS) $(BINDING_TESTS)

lint-bindings:
	@$(NEED) $(LINT_PACKAGES) checkstyle golang-github-google-uuid-dev rubocop
	@$(WITH_TOOLS) conda '$(BINDING_TOOLS) $(BINDING_LINTERS)' test/systems/bindings/lint.sh

lint: lint-bindings

with-npm: ## install the archive of "make npm", and test it in Node and Chromium
	@$(NEED) $(TAP_PACKAGES) chromium
	@command -v npm >/dev/null || $(NEED) nodejs npm
	@$(MAKE) -s npm
	@$(WITH_TOOLS) npm '$(abspath build/idgen-$(IDGEN_VERSION).tgz) @electric-sql/pglite@0 typescript' \
		$(SANDBOX) "" $(RUN_TESTS) test/systems/npm/archive.pl

# The recipes of examples/clients, each with a fresh copy of its client.

RECIPE_TESTS = $(addprefix with-,django sqlalchemy rails drizzle orms node jdbc)
DJANGO = django>=5

with-recipes: $(RECIPE_TESTS) ## run the seven recipes below; needs micromamba
with-django: ## run the Django recipe (DJANGO=django=5.2); needs micromamba
with-sqlalchemy: ## run the SQLAlchemy recipe; needs micromamba
with-rails: ## run the Rails recipe
with-drizzle: ## run the Drizzle recipe
with-orms: ## run the recipes for TypeORM, Sequelize, MikroORM, Kysely and PostGraphile
with-node: ## run the node-postgres recipe
with-jdbc: ## run the JDBC recipe

with-django: WITH_CLIENT = $(WITH_TOOLS) conda '$(DJANGO) psycopg>=3'
with-sqlalchemy: WITH_CLIENT = $(WITH_TOOLS) conda 'sqlalchemy>=2.1,<3 alembic psycopg>=3'
with-rails: CLIENT_PACKAGES = ruby-railties ruby-activerecord ruby-pg rake
with-drizzle: WITH_CLIENT = $(WITH_TOOLS) npm 'pg@8 drizzle-orm@0 drizzle-kit@0'
with-orms: WITH_CLIENT = $(WITH_TOOLS) npm 'pg@8 typeorm@0.3 sequelize@6 @mikro-orm/postgresql@6 kysely@0.28 postgraphile@4'
with-node: WITH_CLIENT = $(WITH_TOOLS) npm pg@8
with-jdbc: CLIENT_PACKAGES = default-jdk-headless libpostgresql-jdbc-java

$(RECIPE_TESTS): with-%:
	@$(NEED) $(TAP_PACKAGES) $(CLIENT_PACKAGES)
	@$(WITH_CLIENT) $(SANDBOX) "" $(RUN_TESTS) test/systems/clients/$*.pl

# Real applications, adopted while they run, in both editions.

APPLICATION_TESTS = $(addprefix with-adopt-,redmine redmine53 django graphile-worker)
export APPLICATION_EDITIONS = C portable

with-applications: $(APPLICATION_TESTS) ## adopt the four below, in ten minutes; needs micromamba
with-adopt-redmine: ## adopt Redmine
with-adopt-redmine53: ## adopt Redmine with 53-bit IDs
with-adopt-django: ## adopt Debian's Django and a current one (DJANGO); needs micromamba
with-adopt-graphile-worker: ## adopt graphile-worker

# These keep Redmine's package from setting up a database of its own.
with-adopt-redmine with-adopt-redmine53: CLIENT_PACKAGES = dbconfig-no-thanks redmine-sqlite redmine ruby-pg ruby-webrick nodejs
with-adopt-redmine53: WITH_CLIENT = IDGEN_KIND=idgen53
with-adopt-django: CLIENT_PACKAGES = python3-django python3-psycopg2
with-adopt-django: WITH_CLIENT = $(WITH_TOOLS) conda '$(DJANGO) psycopg>=3'
with-adopt-graphile-worker: WITH_CLIENT = $(WITH_TOOLS) npm 'graphile-worker@0.16 graphile-worker-0.13@npm:graphile-worker@0.13'

$(APPLICATION_TESTS): with-adopt-%:
	@$(NEED) $(TAP_PACKAGES) $(CLIENT_PACKAGES)
	@$(WITH_CLIENT) $(SANDBOX) "" $(RUN_TESTS) test/systems/applications/$(*:53=).pl

# Partition maintenance and migration beside other extensions, and on other people's schemas.

# Debian's package of an extension, for the PostgreSQL of PG_CONFIG
extension_package = postgresql-$$($(PG_CONFIG) --version | grep -Eo '[0-9]+' | head -n 1)-$(1)

with-partition-tools: ## maintain from pg_cron, and adopt pg_partman's tables; needs Debian's server
	@$(NEED) $(TAP_PACKAGES)
	@$(NEED) $(call extension_package,cron) $(call extension_package,partman)
	@PG_MAJOR= $(SANDBOX) build/fake_clock.so $(RUN_TESTS) test/systems/partitions/cron.pl test/systems/partitions/partman.pl

with-adopt-timescaledb: ## adopt TimescaleDB's tables, on a PostgreSQL 18 unpacked from Debian
	@$(NEED) $(TAP_PACKAGES)
	@PG_CONFIG=$$(test/support/debian-postgres.sh 18 postgresql-18-partman postgresql-18-timescaledb) && export PG_CONFIG && \
		PG_MAJOR= $(SANDBOX) "" $(RUN_TESTS) test/systems/partitions/timescaledb.pl

with-schemas: ## adopt every table of the SQL files in SCHEMAS, such as Pagila
	@$(NEED) $(TAP_PACKAGES)
	@SCHEMAS='$(abspath $(SCHEMAS))' $(SANDBOX) build/fake_clock.so $(RUN_TESTS) test/systems/postgres/schemas.pl

# The manual's recipes for other partitioning extensions, on PostgreSQL 18 and those
# extensions from Debian's unstable suite.

PARTITIONERS_POSTGRES = test/support/debian-postgres.sh 18 postgresql-18-partman postgresql-18-timescaledb

with-timescaledb: ## run the recipe for TimescaleDB, and queries by time on a hypertable
with-partman: ## run the recipe for pg_partman

with-timescaledb with-partman: with-%:
	@$(NEED) $(TAP_PACKAGES)
	@pg_config=$$($(PARTITIONERS_POSTGRES)) && \
		PG_MAJOR= PG_CONFIG=$$pg_config $(SANDBOX) "" $(RUN_TESTS) test/systems/queries/$*.pl

# idgen on a real Patroni cluster, with etcd, all on the loopback address.

PATRONI_TESTS = $(wildcard test/systems/patroni/*.pl)
PATRONI_JOBS = 1

with-patroni: ## fail a Patroni cluster over under load; takes ten minutes
	@$(NEED) $(TAP_PACKAGES) etcd-server patroni python3-etcd
	@TEST_JOBS=$(PATRONI_JOBS) TEST_TIMEOUT=300 $(SANDBOX) build/count $(RUN_TESTS) $(PATRONI_TESTS)

# idgen on a real Citus cluster.  Debian has no package of Citus, so this target
# needs a PostgreSQL that already has it.

CITUS_TESTS = $(wildcard test/systems/citus/*.pl)

with-citus: ## run a Citus cluster; needs a PG_CONFIG that has Citus installed
	@$(call need_extension,citus)
	@$(NEED) $(TAP_PACKAGES)
	@PG_MAJOR= TEST_JOBS=1 $(SANDBOX) "" $(RUN_TESTS) $(CITUS_TESTS)

# Other platforms: managed services, processors and C libraries.

with-pg-tle: ## install the portable edition through pg_tle; needs a PG_CONFIG with it
	@$(call need_extension,pg_tle)
	@$(NEED) $(TAP_PACKAGES)
	@PG_MAJOR= $(SANDBOX) "" $(RUN_TESTS) test/systems/platforms/pg_tle.pl

with-arm: ## run the regress tests on an ARM PostgreSQL under emulation
	@$(NEED) $(TAP_PACKAGES)
	@pg_config=$$(test/support/arm-postgres.sh) && PG_MAJOR= PG_CONFIG=$$pg_config TEST_TIMEOUT=600 \
		$(SANDBOX) "" $(RUN_TESTS) test/t/001_regress.pl test/systems/platforms/arm.pl

with-musl: ## build the library against musl, and run its tests there
	@$(NEED) $(TAP_PACKAGES)
	@prefix=$$(test/support/musl-libraries.sh) && MUSL_PREFIX=$$prefix \
		$(SANDBOX) "" $(RUN_TESTS) test/systems/platforms/musl.pl

# The packages, as their users install them.

with-packages: dist ## install from the .debs, the archive and a clone, and use each
	@$(NEED) $(TAP_PACKAGES) $(DEB_PACKAGES) git
	@test/systems/packages/with-sources.sh $(ARCHIVE) \
		$(SANDBOX) "" $(RUN_TESTS) $(wildcard test/systems/packages/*.pl)

with-installcheck: ## run "make installcheck" against a throwaway server
	@$(NEED) $(TAP_PACKAGES)
	@$(SANDBOX) "" $(RUN_TESTS) test/systems/postgres/installcheck.pl

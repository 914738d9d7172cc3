# The tests and benchmarks that drive other people's software, from test/systems.

## Tests with other software

WITH_TOOLS = test/support/with-tools.sh

# Fails unless the PostgreSQL of PG_CONFIG has an extension that Debian does not package.
need_extension = test -f "$$($(PG_CONFIG) --sharedir)/extension/$(1).control" || \
	{ echo '$(1) is not installed in the PostgreSQL of "$(PG_CONFIG)": set PG_CONFIG to one that has it.' >&2; exit 1; }

# The Python, Go and Java libraries: their linters, tests and benchmark.

BINDING_TOOLS = python>=3.11 pip setuptools gunicorn>=25.1 go-nocgo openjdk>=22
BINDING_LINTERS = ruff mypy staticcheck biome

# The descriptions of Debian's Maven plugins import one from junit5.
BINDING_PACKAGES = $(TAP_PACKAGES) openssl maven junit5 libmaven-compiler-plugin-java libmaven-install-plugin-java \
	libmaven-jar-plugin-java libmaven-resources-plugin-java

BINDING_TESTS = $(wildcard test/systems/bindings/*.pl)

test-bindings: ## install and test the Python, Go and Java libraries; needs micromamba
	@$(NEED) $(BINDING_PACKAGES)
	@$(WITH_TOOLS) conda '$(BINDING_TOOLS)' \
		$(SANDBOX) "lib build/fake_clock.so" $(RUN_TESTS) $(BINDING_TESTS)

bench-bindings: ## measure those libraries against random UUIDs; needs micromamba
	@$(NEED) $(BINDING_PACKAGES) golang-github-google-uuid-dev
	@rm -f build/results/bindings.tsv
	@$(WITH_TOOLS) conda '$(BINDING_TOOLS)' $(SANDBOX) lib perl test/bench/bindings/bindings.pl

lint-bindings: ## lint the code in Python, Go, Java, JavaScript and Ruby; needs micromamba
	@$(NEED) $(LINT_PACKAGES) checkstyle golang-github-google-uuid-dev rubocop
	@$(WITH_TOOLS) conda '$(BINDING_TOOLS) $(BINDING_LINTERS)' test/systems/bindings/lint.sh

lint: lint-bindings

.PHONY: test-bindings bench-bindings lint-bindings

test-npm: ## install the archive of "make npm", and test it in Node and Chromium
	@$(NEED) $(TAP_PACKAGES) chromium
	@command -v npm >/dev/null || $(NEED) nodejs npm
	@$(MAKE) -s npm
	@$(WITH_TOOLS) npm '$(abspath build/idgen-$(IDGEN_VERSION).tgz) @electric-sql/pglite@0 typescript' \
		$(SANDBOX) "" $(RUN_TESTS) test/systems/npm/archive.pl

.PHONY: test-npm

# The recipes of examples/clients, each with a fresh copy of its client.

RECIPE_TESTS = $(addprefix test-,django sqlalchemy rails drizzle orms node jdbc)
DJANGO = django>=5

test-recipes: $(RECIPE_TESTS) ## run all the recipes for applications
test-django: ## run the Django recipe (DJANGO=django=5.2); needs micromamba
test-sqlalchemy: ## run the SQLAlchemy recipe; needs micromamba
test-rails: ## run the Rails recipe
test-drizzle: ## run the Drizzle recipe
test-orms: ## run the recipes for TypeORM, Sequelize, MikroORM, Kysely and PostGraphile
test-node: ## run the node-postgres recipe
test-jdbc: ## run the JDBC recipe

test-django: WITH_CLIENT = $(WITH_TOOLS) conda '$(DJANGO) psycopg>=3'
test-sqlalchemy: WITH_CLIENT = $(WITH_TOOLS) conda 'sqlalchemy>=2.1,<3 alembic psycopg>=3'
test-rails: CLIENT_PACKAGES = ruby-railties ruby-activerecord ruby-pg rake
test-drizzle: WITH_CLIENT = $(WITH_TOOLS) npm 'pg@8 drizzle-orm@0 drizzle-kit@0'
test-orms: WITH_CLIENT = $(WITH_TOOLS) npm 'pg@8 typeorm@0.3 sequelize@6 @mikro-orm/postgresql@6 kysely@0.28 postgraphile@4'
test-node: WITH_CLIENT = $(WITH_TOOLS) npm pg@8
test-jdbc: CLIENT_PACKAGES = default-jdk-headless libpostgresql-jdbc-java

$(RECIPE_TESTS): test-%:
	@$(NEED) $(TAP_PACKAGES) $(CLIENT_PACKAGES)
	@$(WITH_CLIENT) $(SANDBOX) "" $(RUN_TESTS) test/systems/clients/$*.pl

.PHONY: test-recipes $(RECIPE_TESTS)

# Real applications, adopted while they run, in both editions.

APPLICATION_TESTS = $(addprefix test-adopt-,redmine redmine53 django graphile-worker)
export APPLICATION_EDITIONS = C portable

test-applications: $(APPLICATION_TESTS) ## adopt Redmine, Django and graphile-worker; needs micromamba, and takes ten minutes
test-adopt-redmine: ## adopt Redmine
test-adopt-redmine53: ## adopt Redmine with 53-bit IDs
test-adopt-django: ## adopt Debian's Django and a current one (DJANGO=django=5.2); needs micromamba
test-adopt-graphile-worker: ## adopt graphile-worker

# These keep Redmine's package from setting up a database of its own.
test-adopt-redmine test-adopt-redmine53: CLIENT_PACKAGES = dbconfig-no-thanks redmine-sqlite redmine ruby-pg ruby-webrick nodejs
test-adopt-redmine53: WITH_CLIENT = IDGEN_KIND=idgen53
test-adopt-django: CLIENT_PACKAGES = python3-django python3-psycopg2
test-adopt-django: WITH_CLIENT = $(WITH_TOOLS) conda '$(DJANGO) psycopg>=3'
test-adopt-graphile-worker: WITH_CLIENT = $(WITH_TOOLS) npm 'graphile-worker@0.16 graphile-worker-0.13@npm:graphile-worker@0.13'

$(APPLICATION_TESTS): test-adopt-%:
	@$(NEED) $(TAP_PACKAGES) $(CLIENT_PACKAGES)
	@$(WITH_CLIENT) $(SANDBOX) "" $(RUN_TESTS) test/systems/applications/$(*:53=).pl

.PHONY: test-applications $(APPLICATION_TESTS)

# Partition maintenance and migration beside other extensions, and over a long time.

# Debian's package of an extension, for the PostgreSQL of PG_CONFIG
extension_package = postgresql-$$($(PG_CONFIG) --version | grep -Eo '[0-9]+' | head -n 1)-$(1)

test-partition-tools: ## run maintenance from pg_cron, and migrate tables of pg_partman; needs Debian's PostgreSQL
	@$(NEED) $(TAP_PACKAGES)
	@$(NEED) $(call extension_package,cron) $(call extension_package,partman)
	@PG_MAJOR= $(SANDBOX) build/fake_clock.so $(RUN_TESTS) test/systems/partitions/cron.pl test/systems/partitions/partman.pl

test-hypertable-migration: ## migrate TimescaleDB's tables, on a PostgreSQL 18 that is unpacked from Debian
	@$(NEED) $(TAP_PACKAGES)
	@PG_CONFIG=$$(test/support/debian-postgres.sh 18 postgresql-18-partman postgresql-18-timescaledb) && export PG_CONFIG && \
		PG_MAJOR= $(SANDBOX) "" $(RUN_TESTS) test/systems/partitions/timescaledb.pl

bench-partitions: ## measure partition maintenance, beside pg_partman; needs Debian's PostgreSQL
	@$(NEED) $(TAP_PACKAGES)
	@$(NEED) $(call extension_package,partman)
	@rm -f build/results/partitions.tsv
	@PG_MAJOR= $(SANDBOX) "build/bench/probes.so build/fake_clock.so" perl test/bench/partitions.pl

# test/bench/migration.pl explains these.
export MIGRATION_PARTS = ways copy lock swap referrers
export MIGRATION_MILLIONS = 2 20
export MIGRATION_UPDATE_MILLIONS = $(MIGRATION_MILLIONS)
export MIGRATION_ROUNDS = 3
export MIGRATION_REFERRERS = 10 30 100

bench-migration: ## measure idgen_migrate on MIGRATION_MILLIONS of rows, beside pg_rewrite if it is installed; needs 30 GB of disk
	@$(NEED) $(TAP_PACKAGES)
	@rm -f build/results/migration.tsv
	@TEST_TIMEOUT=3600 $(SANDBOX) build/bench/probes.so perl test/bench/migration.pl

test-schemas: ## migrate and partition every table of the SQL files in SCHEMAS, such as Pagila and Chinook
	@$(NEED) $(TAP_PACKAGES)
	@SCHEMAS='$(abspath $(SCHEMAS))' $(SANDBOX) build/fake_clock.so $(RUN_TESTS) test/systems/postgres/schemas.pl

.PHONY: test-partition-tools test-hypertable-migration bench-partitions bench-migration test-schemas

# The manual's recipes for other partitioning extensions, on PostgreSQL 18 and those
# extensions from Debian's unstable suite.

PARTITIONERS_POSTGRES = test/support/debian-postgres.sh 18 postgresql-18-partman postgresql-18-timescaledb

test-timescaledb: ## run the recipe for TimescaleDB, and queries by time on a hypertable
test-partman: ## run the recipe for pg_partman

test-timescaledb test-partman: test-%:
	@$(NEED) $(TAP_PACKAGES)
	@pg_config=$$($(PARTITIONERS_POSTGRES)) && \
		PG_MAJOR= PG_CONFIG=$$pg_config $(SANDBOX) "" $(RUN_TESTS) test/systems/queries/$*.pl

.PHONY: test-timescaledb test-partman

# idgen on a real Patroni cluster, with etcd, all on the loopback address.

PATRONI_TESTS = $(wildcard test/systems/patroni/*.pl)
PATRONI_JOBS = 1

test-patroni: ## fail a Patroni cluster over under load; takes ten minutes
	@$(NEED) $(TAP_PACKAGES) etcd-server patroni python3-etcd
	@TEST_JOBS=$(PATRONI_JOBS) TEST_TIMEOUT=300 $(SANDBOX) build/count $(RUN_TESTS) $(PATRONI_TESTS)

.PHONY: test-patroni

# idgen on a real Citus cluster.  Debian has no package of Citus, so this target
# needs a PostgreSQL that already has it.

CITUS_TESTS = $(wildcard test/systems/citus/*.pl)

test-citus: ## run a Citus cluster; needs a PG_CONFIG that has Citus installed
	@$(call need_extension,citus)
	@$(NEED) $(TAP_PACKAGES)
	@PG_MAJOR= TEST_JOBS=1 $(SANDBOX) "" $(RUN_TESTS) $(CITUS_TESTS)

.PHONY: test-citus

# Other platforms: managed services, processors and C libraries.

test-pg-tle: ## install the portable edition through pg_tle; needs a PG_CONFIG that has pg_tle installed
	@$(call need_extension,pg_tle)
	@$(NEED) $(TAP_PACKAGES)
	@PG_MAJOR= $(SANDBOX) "" $(RUN_TESTS) test/systems/platforms/pg_tle.pl

test-arm: ## run the regress tests on an ARM PostgreSQL under emulation
	@$(NEED) $(TAP_PACKAGES)
	@pg_config=$$(test/support/arm-postgres.sh) && PG_MAJOR= PG_CONFIG=$$pg_config TEST_TIMEOUT=600 \
		$(SANDBOX) "" $(RUN_TESTS) test/t/001_regress.pl test/systems/platforms/arm.pl

test-musl: ## build the library against musl, and run its tests there
	@$(NEED) $(TAP_PACKAGES)
	@prefix=$$(test/support/musl-libraries.sh) && MUSL_PREFIX=$$prefix \
		$(SANDBOX) "" $(RUN_TESTS) test/systems/platforms/musl.pl

.PHONY: test-pg-tle test-arm test-musl

# The packages, as their users install them.

test-packages: dist ## install from the .debs, the archive and a clone, and use each
	@$(NEED) $(TAP_PACKAGES) $(DEB_PACKAGES) git
	@test/systems/packages/with-sources.sh $(ARCHIVE) \
		$(SANDBOX) "" $(RUN_TESTS) $(wildcard test/systems/packages/*.pl)

.PHONY: test-packages

# Unless only some benchmarks were asked for
ifeq ($(origin BENCHMARKS),file)
bench: bench-bindings bench-partitions bench-migration
endif

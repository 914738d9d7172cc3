# The extension, built with PGXS.  "make help" lists the targets.

PG_CONFIG ?= pg_config

# The version stands in the control file alone.
EXTENSION_VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" idgen.control)
IDGEN_VERSION = $(EXTENSION_VERSION).0

# The registry's format, which format_version() in sql/registry/routines.sql returns too.
REGISTRY_FORMAT = 3

# The epoch of the IDs, in Unix milliseconds.  It is remembered until "make
# clean", so that "make install" cannot quietly rebuild with another.
EPOCH_MS := $(or $(shell cat build/epoch_ms 2>/dev/null),1577836800000)

# What the archive and the tests' copies of the tree hold.  Named, not asked of
# git, so that both can be made from an unpacked archive.
export TREE_FILES = Makefile README.md CHANGELOG.md idgen.control docs examples expected packaging sql src test

CORE_SOURCES = $(wildcard src/core/*.c)
CLIENT_SOURCES = $(wildcard src/client/*.c)
FORMS_SOURCES = $(wildcard src/forms/*.c)
EXTENSION_SOURCES = $(wildcard src/extension/*.c src/extension/*/*.c)
IDGEN_HEADERS = $(wildcard src/*/*.h src/*/*/*.h)
IDGEN_CPPFLAGS = -Isrc '-DIDGEN_EPOCH_MS=INT64_C($(EPOCH_MS))' \
	'-DIDGEN_VERSION="$(IDGEN_VERSION)"' -DIDGEN_REGISTRY_FORMAT=$(REGISTRY_FORMAT)

SQL_SOURCES = $(wildcard sql/*.* sql/*/*.sql sql/*/*/*.sql)
# The extensions of 64-bit and of 53-bit IDs.  A script's name starts with its kind.
KINDS = idgen idgen53
KIND = $(filter $(KINDS),$(subst -, ,$(basename $(@F))))
INLINE_SQL = awk -v kind=$(KIND) -f sql/inline.awk
INSTALL_SCRIPTS = $(KINDS:%=build/%--$(EXTENSION_VERSION).sql)
UPGRADE_SCRIPTS = $(patsubst sql/%,build/%,$(wildcard sql/idgen--*--*.sql))

# An extension loses its migration tools, and gets them back, by an update.
REMOVE_TOOLS = $(KINDS:%=%--$(EXTENSION_VERSION)--$(EXTENSION_VERSION)-without-tools.sql)
RESTORE_TOOLS = $(KINDS:%=%--$(EXTENSION_VERSION)-without-tools--$(EXTENSION_VERSION).sql)
REGISTRY_UPGRADE_SCRIPTS = $(patsubst sql/registry/%,build/%,$(wildcard sql/registry/idgen_registry--*--*.sql))

EXTENSION = idgen
MODULE_big = idgen
OBJS = $(patsubst %.c,%.o,$(CORE_SOURCES) $(CLIENT_SOURCES) $(FORMS_SOURCES) $(EXTENSION_SOURCES))
DATA = $(wildcard sql/extension/*.control)
DATA_built = build/idgen53.control $(INSTALL_SCRIPTS) $(UPGRADE_SCRIPTS) $(addprefix build/,$(REMOVE_TOOLS) $(RESTORE_TOOLS)) \
	build/idgen_registry.control build/idgen_registry--$(REGISTRY_FORMAT).sql $(REGISTRY_UPGRADE_SCRIPTS) \
	build/idgen-registry.sql build/idgen-registry-upgrade.sql $(KINDS:%=build/%-portable.sql)
REGRESS = $(sort $(patsubst test/sql/%.sql,%,$(wildcard test/sql/*.sql)))
REGRESS_OPTS = --inputdir=test

# For "make installcheck": the TAP tests that need only PostgreSQL and a compiler
TAP_TESTS = 1
PROVE_TESTS = $(wildcard $(patsubst %,test/t/%_*.pl,010 011 012 013 014 016 020 021 022 023 024 026 042 047 17?))
EXTRA_CLEAN = build

PG_CPPFLAGS = $(IDGEN_CPPFLAGS) -I$(libpq_srcdir)
SHLIB_LINK_INTERNAL = $(libpq) -pthread

# idgen_hide takes SHA-256 from OpenSSL, which the server and libpq load anyway.
SHLIB_LINK = -lcrypto

# Nothing here gains from being inlined by the JIT.
override with_llvm = no

# "make demo" and "make test" install PostgreSQL, so must start without it.
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))
ifdef PGXS
include $(PGXS)
else
all install installcheck:
	$(error "$(PG_CONFIG)" found no PGXS: install postgresql-server-dev-NN, or set PG_CONFIG)
clean:
	rm -rf build $(OBJS) idgen.so
endif

# libidgen exports idgen_next, idgen_next_batch, idgen_parts and idgen_timestamp
# too, and the server makes a module's symbols global.  Neither side can rename
# them without breaking old callers, so each gives its own a symbol version.
ifeq ($(PORTNAME),linux)
SHLIB_LINK += -Wl,--version-script=src/forms/extension.map
$(shlib): src/forms/extension.map
endif

# After PGXS, which overwrites the flags of prove.
PG_PROVE_FLAGS += -I test/support
installcheck: build/fake_clock.so build/fake_fsync.so build/idgen-registry.sql

$(OBJS): $(IDGEN_HEADERS) idgen.control build/epoch_ms

build/epoch_ms: FORCE
	@echo '$(EPOCH_MS)' | grep -Eqx '0|[1-9][0-9]*' || \
		{ echo 'EPOCH_MS must be a Unix time in milliseconds' >&2; exit 1; }
	@mkdir -p build
	@echo $(EPOCH_MS) | cmp -s - $@ || echo $(EPOCH_MS) >$@

# $(call extension_script,COMMAND,FILES) writes a script that psql will not run.
extension_script = { printf '%s\n\n' '\echo Use "$(1)" to load this file. \quit'; $(INLINE_SQL) $(2); } | \
	sed 's/@EPOCH_MS@/$(EPOCH_MS)/g' >$@

build/idgen53.control: idgen.control | build/epoch_ms
	sed 's/64-bit/53-bit/' $< >$@

$(INSTALL_SCRIPTS): $(SQL_SOURCES) build/epoch_ms
	$(call extension_script,CREATE EXTENSION $(KIND),sql/extension/idgen.sql)

$(REMOVE_TOOLS:%=build/%): $(SQL_SOURCES) build/epoch_ms
	$(call extension_script,CALL idgen_remove_tools(),sql/extension/without_tools.sql)

$(RESTORE_TOOLS:%=build/%): $(SQL_SOURCES) build/epoch_ms
	$(call extension_script,ALTER EXTENSION $(KIND) UPDATE,sql/extension/idgen.sql)

$(UPGRADE_SCRIPTS): build/%: sql/% $(SQL_SOURCES) build/epoch_ms
	$(call extension_script,ALTER EXTENSION idgen UPDATE,$<)

build/idgen_registry.control: sql/registry/idgen_registry.control.in Makefile | build/epoch_ms
	sed 's/@REGISTRY_FORMAT@/$(REGISTRY_FORMAT)/' $< >$@

build/idgen_registry--$(REGISTRY_FORMAT).sql: $(SQL_SOURCES) build/epoch_ms
	$(call extension_script,CREATE EXTENSION idgen_registry,sql/registry/idgen_registry.sql)

$(REGISTRY_UPGRADE_SCRIPTS): build/%: sql/registry/% $(SQL_SOURCES) build/epoch_ms
	$(call extension_script,ALTER EXTENSION idgen_registry UPDATE,$<)

build/idgen-registry.sql: $(SQL_SOURCES) | build/epoch_ms
	$(INLINE_SQL) sql/registry.sql >$@

build/idgen-registry-upgrade.sql: $(SQL_SOURCES) | build/epoch_ms
	$(INLINE_SQL) sql/registry--1--$(REGISTRY_FORMAT).sql >$@

# The portable edition, which needs no compiler: as one plain script, as an
# extension that has no library, and as a script that registers that with pg_tle.

PORTABLE_SCRIPTS = $(KINDS:%=build/%-portable.sql) $(KINDS:%=build/%-pg_tle.sql)
PORTABLE_CONTROLS = $(KINDS:%=build/portable/%.control)
PORTABLE_INSTALLS = $(KINDS:%=build/portable/%--$(EXTENSION_VERSION).sql)
PORTABLE_UPGRADES = $(patsubst sql/%,build/%,$(wildcard sql/portable/idgen--*--*.sql))
PORTABLE_EXTENSION = $(PORTABLE_CONTROLS) $(PORTABLE_INSTALLS) $(PORTABLE_UPGRADES) \
	$(addprefix build/portable/,$(REMOVE_TOOLS) $(RESTORE_TOOLS))
PORTABLE_DIRECTORY = $(DESTDIR)$(shell $(PG_CONFIG) --sharedir)/extension
FILL_IN = sed -e 's/@EPOCH_MS@/$(EPOCH_MS)/g' -e 's/@VERSION@/$(EXTENSION_VERSION)/g'

all: portable

portable: $(PORTABLE_SCRIPTS) $(PORTABLE_EXTENSION)

build/%-portable.sql: SCRIPT = sql/portable/script.sql
build/%-pg_tle.sql: SCRIPT = sql/portable/pg_tle.sql
$(PORTABLE_SCRIPTS): $(SQL_SOURCES) idgen.control build/epoch_ms
	$(INLINE_SQL) $(SCRIPT) >$@.in
	$(FILL_IN) $@.in >$@ && rm $@.in

$(PORTABLE_INSTALLS): $(SQL_SOURCES) build/epoch_ms
	@mkdir -p $(@D)
	$(call extension_script,CREATE EXTENSION $(KIND),sql/portable/extension.sql | $(FILL_IN))

$(REMOVE_TOOLS:%=build/portable/%): $(SQL_SOURCES) build/epoch_ms
	@mkdir -p $(@D)
	$(call extension_script,CALL idgen_remove_tools(),sql/portable/without_tools.sql)

$(RESTORE_TOOLS:%=build/portable/%): $(SQL_SOURCES) build/epoch_ms
	@mkdir -p $(@D)
	$(call extension_script,ALTER EXTENSION $(KIND) UPDATE,sql/portable/extension.sql | $(FILL_IN))

$(PORTABLE_UPGRADES): build/%: sql/% $(SQL_SOURCES) build/epoch_ms
	@mkdir -p $(@D)
	$(call extension_script,ALTER EXTENSION idgen UPDATE,$< | $(FILL_IN))

$(PORTABLE_CONTROLS): sql/portable/idgen.control.in idgen.control sql/layout.txt
	@mkdir -p $(@D)
	$(INLINE_SQL) $< | $(FILL_IN) >$@

install-portable: $(PORTABLE_EXTENSION)
	@$(PG_CONFIG) --sharedir >/dev/null
	@! grep -qs module_pathname '$(PORTABLE_DIRECTORY)/idgen.control' || \
		{ echo 'This PostgreSQL has the C edition of idgen, and can hold only one.' >&2; exit 1; }
	install -d '$(PORTABLE_DIRECTORY)'
	install -m 644 $^ '$(PORTABLE_DIRECTORY)'

# Packages

ARCHIVE = build/idgen-$(IDGEN_VERSION).tar.gz

DIST_FILES = $(TREE_FILES) $(wildcard .ci .clang-format .clang-tidy .gitignore .perlcriticrc)

DEB_PACKAGES = build-essential debhelper postgresql-server-dev-all libpq-dev libssl-dev \
	libmicrohttpd-dev libjansson-dev pkgconf

dist:
	@packaging/dist.sh $(IDGEN_VERSION) $(DIST_FILES)

npm: $(KINDS:%=build/%-portable.sql)
	@packaging/npm.sh $(IDGEN_VERSION) $(EPOCH_MS) $^

deb: dist build/epoch_ms
	@$(NEED) $(DEB_PACKAGES)
	@packaging/deb.sh $(IDGEN_VERSION) $(ARCHIVE)

include src/programs.mk test/programs.mk test/tests.mk test/systems.mk test/bench.mk

define HELP
Build and install (PG_CONFIG, EPOCH_MS, PREFIX, DESTDIR):
  all, install, uninstall     the extension
  portable, install-portable  the edition that needs no C, as scripts in build/ or as an extension
  lib, install-libidgen       the C library
  idgend, install-idgend      the HTTP service
  dist, deb, npm              pack the source, the Debian packages or the TypeScript library
  clean                       remove what was built
Try it on throwaway servers:
  demo                        one server
  demo-fleet, demo-service    a fleet whose registry is killed; the HTTP service
Test:
  test                        the unit, regress and TAP tests, or TESTS, on one PostgreSQL
                              (PG_MAJOR=18), with short campaigns; not test-upgrade or test-with
  test-all, test-assert       the same on PostgreSQL 15 to 19; on a server built with assertions
  test-idgen53                the tests of queries, partitions, adoption and polling, on 53-bit IDs
  test-valgrind               the main tests of the extension, with the servers under Valgrind
  test-upgrade                upgrade from each release, built from the git history
  test-with SYSTEM=citus      test with other software; without SYSTEM, list the names
  installcheck                the regress and plain TAP tests, on a server that preloads idgen
Long runs (test/tests.mk has their sizes and seeds):
  sim, chaos, fuzz            simulated fleets; real servers under faults; the parsers
  portable-campaign, polling-campaign, partition-campaign, migration-campaign
                              random work under faults, checked for repeated IDs and lost rows
  bench, chart                every benchmark, or those named in BENCHMARKS; redraw docs/cost.svg
Upkeep:
  lint, lint-sql, format      run every linter; only those of the SQL; lay out the C
  release-snapshot            keep this release's scripts and data, for the tests of later ones
endef

help:
	@: $(info $(HELP))

.DELETE_ON_ERROR:
.PHONY: portable install-portable dist npm deb help FORCE

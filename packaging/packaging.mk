# The source archive and the Debian packages, and the test of both.

ARCHIVE = build/idgen-$(IDGEN_VERSION).tar.gz

DIST_FILES = $(TREE_FILES) $(wildcard .ci .clang-format .clang-tidy .gitignore .perlcriticrc)

DEB_PACKAGES = build-essential debhelper postgresql-server-dev-all libpq-dev libssl-dev \
	libmicrohttpd-dev libjansson-dev pkgconf

dist: ## pack the source, with the portable edition and PGXN metadata, into build/
	@packaging/dist.sh $(IDGEN_VERSION) $(DIST_FILES)

deb: dist build/epoch_ms ## build the Debian packages into build/ (EPOCH_MS)
	@$(NEED) $(DEB_PACKAGES)
	@packaging/deb.sh $(IDGEN_VERSION) $(ARCHIVE)

test-packages: dist ## install from the .debs, the archive and a clone, and use each
	@$(NEED) $(TAP_PACKAGES) $(DEB_PACKAGES) git
	@test/systems/packages/with-sources.sh $(ARCHIVE) \
		$(SANDBOX) "" test/support/run-tests.pl $(wildcard test/systems/packages/*.pl)

.PHONY: dist deb test-packages

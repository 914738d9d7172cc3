# The portable edition, which needs no compiler: as one plain script, and as an
# extension that has no library.

PORTABLE_SCRIPT = build/idgen-portable.sql
PORTABLE_UPGRADES = $(patsubst sql/%,build/%,$(wildcard sql/portable/idgen--*--*.sql))
PORTABLE_EXTENSION = build/portable/idgen.control build/portable/idgen--$(EXTENSION_VERSION).sql $(PORTABLE_UPGRADES)
PORTABLE_DIRECTORY = $(DESTDIR)$(shell $(PG_CONFIG) --sharedir)/extension
FILL_IN = sed -e 's/@EPOCH_MS@/$(EPOCH_MS)/g' -e 's/@VERSION@/$(EXTENSION_VERSION)/g'

DATA_built += $(PORTABLE_SCRIPT)
all: $(PORTABLE_SCRIPT) $(PORTABLE_EXTENSION)

portable: $(PORTABLE_SCRIPT) $(PORTABLE_EXTENSION) ## write build/idgen-portable.sql, the edition that needs no C (EPOCH_MS)

$(PORTABLE_SCRIPT): $(SQL_SOURCES) idgen.control build/epoch_ms
	$(INLINE_SQL) sql/portable/script.sql >$@.in
	$(FILL_IN) $@.in >$@ && rm $@.in

build/portable/idgen--$(EXTENSION_VERSION).sql: $(SQL_SOURCES) build/epoch_ms
	@mkdir -p $(@D)
	$(call extension_script,CREATE EXTENSION idgen,sql/portable/extension.sql | $(FILL_IN))

$(PORTABLE_UPGRADES): build/%: sql/% $(SQL_SOURCES) build/epoch_ms
	@mkdir -p $(@D)
	$(call extension_script,ALTER EXTENSION idgen UPDATE,$< | $(FILL_IN))

build/portable/idgen.control: sql/portable/idgen.control.in idgen.control
	@mkdir -p $(@D)
	$(FILL_IN) $< >$@

install-portable: $(PORTABLE_EXTENSION) ## install that edition as the extension idgen (PG_CONFIG, DESTDIR)
	@$(PG_CONFIG) --sharedir >/dev/null
	@! grep -qs module_pathname '$(PORTABLE_DIRECTORY)/idgen.control' || \
		{ echo 'This PostgreSQL has the C edition of idgen, and can hold only one.' >&2; exit 1; }
	install -d '$(PORTABLE_DIRECTORY)'
	install -m 644 $^ '$(PORTABLE_DIRECTORY)'

.PHONY: portable install-portable

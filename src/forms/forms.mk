# idgen_hide takes SHA-256 from OpenSSL, which the server and libpq load anyway.
SHLIB_LINK += -lcrypto

# libidgen exports idgen_next, idgen_next_batch, idgen_parts and idgen_timestamp
# too, and the server makes a module's symbols global.  Neither side can rename
# them without breaking old callers, so each gives its own a symbol version.
ifeq ($(PORTNAME),linux)
SHLIB_LINK += -Wl,--version-script=src/forms/extension.map
$(shlib): src/forms/extension.map
endif

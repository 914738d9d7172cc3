# libidgen and idgend.  They need libpq, but no PostgreSQL server headers, and
# so take nothing from PGXS: set their flags with PROGRAM_CFLAGS and
# PROGRAM_LDFLAGS, and where they go with PREFIX and LIBDIR.

PREFIX = /usr/local
LIBDIR = $(PREFIX)/lib
PROGRAM_CFLAGS = -g -O2
SONAME = libidgen.so.1

LIB_SOURCES = $(CORE_SOURCES) $(CLIENT_SOURCES) $(FORMS_SOURCES) $(wildcard src/lib/*.c)
SERVICE_SOURCES = $(wildcard src/service/*.c)
LIB_OBJECTS = $(LIB_SOURCES:%.c=build/obj/%.o)

PROGRAM_CC = $(CC) -std=c11 -D_GNU_SOURCE -pthread -Wall -Wextra -Wno-unused-parameter $(COPT) \
	$(PROGRAM_CFLAGS) $(IDGEN_CPPFLAGS) $(shell pkg-config --cflags libpq libcrypto)
LIB_LIBS = $(shell pkg-config --libs libpq libcrypto)
SERVICE_LIBS = $(LIB_LIBS) $(shell pkg-config --libs libmicrohttpd jansson)

build/obj/%.o: %.c $(IDGEN_HEADERS) build/epoch_ms
	@mkdir -p $(@D)
	$(PROGRAM_CC) -fPIC -fvisibility=hidden -c $< -o $@

# A host name lookup can outlive its handle, so the library is never unloaded.
build/$(SONAME): $(LIB_OBJECTS) src/lib/idgen.map
	$(PROGRAM_CC) $(PROGRAM_LDFLAGS) -shared -Wl,-soname,$(SONAME) -Wl,-z,defs,-z,nodelete \
		-Wl,--version-script=src/lib/idgen.map $(LIB_OBJECTS) $(LIB_LIBS) -o $@
	ln -sf $(SONAME) build/libidgen.so

# As one object, the archive too can keep all but the API to itself.
build/libidgen.a: $(LIB_OBJECTS)
	$(CC) -r -nostdlib $^ -o build/obj/libidgen.o
	objcopy --localize-hidden build/obj/libidgen.o
	$(AR) rcs $@ build/obj/libidgen.o

WRITE_PC_FILE = sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@VERSION@|$(IDGEN_VERSION)|' src/lib/idgen.pc.in

build/idgen.pc: FORCE | build/epoch_ms
	$(WRITE_PC_FILE) >$@

# Linked against the archive, the service can reach nothing but the API.
build/idgend: $(SERVICE_SOURCES:%.c=build/obj/%.o) build/libidgen.a
	$(PROGRAM_CC) $(PROGRAM_LDFLAGS) $^ $(SERVICE_LIBS) -o $@

# The library and the service

lib: build/$(SONAME) build/libidgen.a build/idgen.pc

idgend: build/idgend

# The pkg-config file names the prefix, so installs do not share the one in build.
install-libidgen: build/$(SONAME) build/libidgen.a
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' src/lib/idgen.h
	$(WRITE_PC_FILE) | install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/pkgconfig/idgen.pc'
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' build/libidgen.a build/$(SONAME)
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libidgen.so'

install-idgend: idgend
	install -D -t '$(DESTDIR)$(PREFIX)/bin' build/idgend

.PHONY: lib idgend install-libidgen install-idgend

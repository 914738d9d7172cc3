# The programs that the tests, campaigns and benchmarks run.

TEST_CFLAGS = -std=c11 -D_GNU_SOURCE -g -O2 -pthread -Wall -Wextra -Wno-unused-parameter $(COPT) \
	$(IDGEN_CPPFLAGS) -Itest $(shell pkg-config --cflags libpq)
TEST_CC = $(CC) $(TEST_CFLAGS)
TEST_HEADERS = $(IDGEN_HEADERS) $(wildcard test/*/*.h) build/epoch_ms
SIM_SOURCES = $(CORE_SOURCES) $(filter-out %/conform.c,$(wildcard test/sim/*.c))
UNITS = $(patsubst test/unit/%.c,%,$(wildcard test/unit/*.c))

SANITIZE_asan = -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_tsan = -fsanitize=thread
SANITIZE_plain =

define sanitized_rules
build/$(1)/%.o: %.c $$(TEST_HEADERS)
	@mkdir -p $$(@D)
	$$(TEST_CC) $$(SANITIZE_$(1)) -c $$< -o $$@

$$(UNITS:%=build/$(1)/%): build/$(1)/%: build/$(1)/test/unit/%.o
build/$(1)/api: build/$(1)/test/support/programs/api.o
build/$(1)/public_forms: build/$(1)/test/support/programs/forms.o
build/$(1)/sim: $$(SIM_SOURCES:%.c=build/$(1)/%.o)
build/$(1)/conform: build/$(1)/test/sim/conform.o
build/$(1)/conform build/$(1)/long_uptime: build/$(1)/test/sim/model.o build/$(1)/test/sim/model_embedded.o
build/$(1)/idgend: $$(SERVICE_SOURCES:%.c=build/$(1)/%.o)

$$(addprefix build/$(1)/,$$(UNITS) api public_forms sim conform idgend): $$(LIB_SOURCES:%.c=build/$(1)/%.o)
	$$(TEST_CC) $$(SANITIZE_$(1)) $$^ $$(SERVICE_LIBS) -o $$@
endef
$(foreach sanitizer,asan tsan plain,$(eval $(call sanitized_rules,$(sanitizer))))

build/sim: $(SIM_SOURCES) $(TEST_HEADERS)
	$(TEST_CC) -flto $(SIM_SOURCES) -o $@

build/fake_%.so: test/support/programs/fake_%.c | build/epoch_ms
	$(CC) -D_GNU_SOURCE -O2 -Wall -shared -fPIC $< -o $@

build/api build/draw: build/%: test/support/programs/%.c build/libidgen.a
	$(TEST_CC) $^ $(LIB_LIBS) -o $@

build/count build/runs: build/%: test/support/programs/%.c $(TEST_HEADERS)
	$(TEST_CC) $< -o $@

build/copies: test/support/programs/copies.c $(LIB_OBJECTS)
	$(TEST_CC) $^ $(LIB_LIBS) -o $@

build/bench/probes.so: test/bench/probes.c $(TEST_HEADERS)
build/stalled_commit.so: test/support/programs/stalled_commit.c
build/bench/probes.so build/stalled_commit.so:
	@mkdir -p $(@D)
	$(TEST_CC) -isystem $(includedir) -isystem $(includedir_server) -shared -fPIC $< -o $@

build/bench/library: test/bench/library.c build/$(SONAME)
	@mkdir -p $(@D)
	$(TEST_CC) $< -Lbuild -lidgen -Wl,-rpath,$(CURDIR)/build -o $@

build/fuzz/list: src/client/registry_list.c src/core/notice.c
build/fuzz/query: src/service/query.c
build/fuzz/forms: src/forms/base32.c
build/fuzz/%: test/fuzz/%.c $(TEST_HEADERS)
	@mkdir -p $(@D)
	clang $(TEST_CFLAGS) $(SANITIZE_asan) -fsanitize=fuzzer \
		$(filter %.c,$^) $(SERVICE_LIBS) -o $@

build/library_module.so: test/support/programs/module.c build/$(SONAME)
	$(TEST_CC) -isystem $(includedir) -isystem $(includedir_server) -shared -fPIC $< \
		-Lbuild -lidgen -Wl,-rpath,$(CURDIR)/build -o $@

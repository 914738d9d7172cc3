# The programs that test libidgen's public forms and its binary interface.

TEST_PROGRAMS += build/asan/public_forms build/library_module.so

build/asan/public_forms: build/asan/test/support/programs/forms.o $(LIB_SOURCES:%.c=build/asan/%.o)
	$(TEST_CC) $(SANITIZE_asan) $^ $(LIB_LIBS) -o $@

build/library_module.so: test/support/programs/module.c build/$(SONAME)
	$(TEST_CC) -isystem $(includedir) -isystem $(includedir_server) -shared -fPIC $< \
		-Lbuild -lidgen -Wl,-rpath,$(CURDIR)/build -o $@

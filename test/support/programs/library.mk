# The programs that test libidgen's public forms and its binary interface.

TEST_PROGRAMS += build/asan/public_forms build/old_program build/library_module.so

build/asan/public_forms: build/asan/test/support/programs/forms.o $(LIB_SOURCES:%.c=build/asan/%.o)
	$(TEST_CC) $(SANITIZE_asan) $^ $(LIB_LIBS) -o $@

# Linked against a library without symbol versions, as 1.0 was.
build/old_program: test/support/programs/old_program.c $(LIB_OBJECTS) | build/$(SONAME)
	$(TEST_CC) -shared -Wl,-soname,$(SONAME) $(LIB_OBJECTS) $(LIB_LIBS) -o build/obj/unversioned.so
	$(TEST_CC) $< build/obj/unversioned.so -Wl,-rpath,$(CURDIR)/build -o $@

build/library_module.so: test/support/programs/module.c build/$(SONAME)
	$(TEST_CC) -isystem $(includedir) -isystem $(includedir_server) -shared -fPIC $< \
		-Lbuild -lidgen -Wl,-rpath,$(CURDIR)/build -o $@

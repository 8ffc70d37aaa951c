# libcluster and its unit tests.

CLUSTER_SONAME := libcluster.so.0
CLUSTER_FILE := libcluster.so.$(VERSION)
CLUSTER_PYTHON := $(wildcard lib/cluster/ray/*.py)
CLUSTER_SOURCES := $(wildcard lib/cluster/*.c lib/cluster/*/*.c) \
	$(addprefix lib/util/,clock.c elf_file.c event_loop.c io.c listener.c oom.c random.c secret_listener.c verbs.c)
CLUSTER_OBJECTS := $(call objects,$(CLUSTER_SOURCES)) $(CLUSTER_PYTHON:%.py=$(BUILD)/%.o)
CLUSTER_LIBS = $(foreach name,hwloc jansson libibverbs,$(call package_libs,$(name))) -lm -pthread
SHIPPED_PYTHON += $(CLUSTER_PYTHON)

# The version script hides all but the public calls, so none of the rest can be interposed.
$(BUILD)/lib/cluster/%.o: ALL_CFLAGS += -fno-semantic-interposition

# runtimes.h says why.
$(BUILD)/lib/cluster/worker/guard.o: ALL_CFLAGS += -fno-asynchronous-unwind-tables \
	-fno-unwind-tables -fno-exceptions -fno-lto

# Each Python file becomes the string python_NAME, so the library needs no file beside itself.
$(BUILD)/lib/cluster/ray/%.o: lib/cluster/ray/%.py
	@mkdir -p $(@D)
	{ echo 'const unsigned char python_$*[] = {'; od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g'; \
		echo '0};'; } | $(CC) $(ALL_CFLAGS) -x c -c -o $@ -

# It stays loaded, since its fork handler cannot be taken back.
$(BUILD)/$(CLUSTER_FILE): $(CLUSTER_OBJECTS) lib/cluster/libcluster.map
	$(CC) -shared $(ALL_LDFLAGS) -Wl,-soname,$(CLUSTER_SONAME),-z,defs,-z,nodelete,--build-id \
		-Wl,--version-script,lib/cluster/libcluster.map -o $@ $(CLUSTER_OBJECTS) $(CLUSTER_LIBS)
	ln -sf $(CLUSTER_FILE) $(BUILD)/$(CLUSTER_SONAME)
	ln -sf $(CLUSTER_SONAME) $(BUILD)/libcluster.so
all: $(BUILD)/$(CLUSTER_FILE)

# Outside the system's folders, a program would otherwise link and then not find the library.
CLUSTER_RPATH = $(if $(filter /usr/lib% /lib%,$(LIBDIR)),,$(CLUSTER_LINK_FLAG) )
CLUSTER_LINK_FLAG = -Wl,-rpath,$${libdir}

CLUSTER_CMAKE := cluster-config.cmake cluster-config-version.cmake

.PHONY: install-cluster uninstall-cluster
install: install-cluster
install-cluster: $(BUILD)/$(CLUSTER_FILE)
	$(call install_file,755,$<,$(LIBDIR)/$(CLUSTER_FILE))
	ln -sf $(CLUSTER_FILE) "$(DESTDIR)$(LIBDIR)/$(CLUSTER_SONAME)"
	ln -sf $(CLUSTER_SONAME) "$(DESTDIR)$(LIBDIR)/libcluster.so"
	$(call install_file,644,include/cluster.h,$(INCLUDEDIR)/cluster.h)
	sed -e 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
		-e 's|@RPATH@|$(CLUSTER_RPATH)|' \
		lib/cluster/cluster.pc.in | $(call install_file,644,/dev/stdin,$(LIBDIR)/pkgconfig/cluster.pc)
	$(call install_file,644,include/cluster.f90,$(INCLUDEDIR)/cluster.f90)
	set -e; for name in $(CLUSTER_CMAKE); do \
		sed 's|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' \
			lib/cluster/$$name.in | $(call install_file,644,/dev/stdin,$(LIBDIR)/cmake/cluster/$$name); \
	done

uninstall: uninstall-cluster
uninstall-cluster:
	rm -f $(foreach file,$(CLUSTER_FILE) $(CLUSTER_SONAME) libcluster.so pkgconfig/cluster.pc \
		$(CLUSTER_CMAKE:%=cmake/cluster/%),"$(DESTDIR)$(LIBDIR)/$(file)") \
		"$(DESTDIR)$(INCLUDEDIR)/cluster.h" "$(DESTDIR)$(INCLUDEDIR)/cluster.f90"
	[ ! -d "$(DESTDIR)$(LIBDIR)/cmake/cluster" ] || rmdir "$(DESTDIR)$(LIBDIR)/cmake/cluster"

# The tests of the public calls also run on a Ray cluster: see tests/cluster/test_libcluster.py.
CLUSTER_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/cluster/test_*.c))
unit-programs: $(CLUSTER_TESTS)
$(CLUSTER_TESTS): %: %.o $(BUILD)/tests/unit/cluster/suite.o $(CLUSTER_OBJECTS)
	$(CC) $(ALL_LDFLAGS) $(WRAP) -o $@ $^ $(CLUSTER_LIBS) $(CMOCKA_LIBS)
$(BUILD)/tests/unit/cluster/test_read_ahead: \
	$(call objects,$(addprefix lib/util/,env.c files.c memory.c message.c parse.c procfs.c strv.c))
$(BUILD)/tests/unit/cluster/test_memory: WRAP := -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc

.PHONY: cluster-tests thread-sanitized
cluster-tests: $(CLUSTER_TESTS)
sanitized: thread-sanitized
thread-sanitized:
	$(MAKE) cluster-tests BUILD=$(BUILD)/tsan CFLAGS='-O1 -g' SANITIZE=-fsanitize=thread

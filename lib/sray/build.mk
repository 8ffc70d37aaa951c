# The sray command.

SRAY_SOURCES := $(filter-out %/main.c,$(wildcard lib/sray/*/*.c lib/sray/*/*/*.c lib/util/*.c spank/*.c))
SRAY_LIBS = $(foreach name,hwloc jansson munge nettle libibverbs,$(call package_libs,$(name))) -lm
SRAY_PYTHON := $(wildcard lib/sray/*/*.py)
HOOK_PYTHON := $(wildcard lib/sray/ray/hook/*.py)
HOOK_FOLDER = $(DATADIR)/sray/hook
SHIPPED_PYTHON += $(SRAY_PYTHON) $(HOOK_PYTHON)

HELPER_FOLDER = $(LIBDIR)/sray

PRELOADED := meminfo sigterm

all: $(BUILD)/sray $(PRELOADED:%=$(BUILD)/%.so)

$(BUILD)/meminfo.so: $(BUILD)/lib/meminfo/meminfo.o
	$(CC) -shared $(ALL_LDFLAGS) -o $@ $^

$(BUILD)/sigterm.so: $(BUILD)/lib/sigterm/sigterm.o
	$(CC) -shared $(ALL_LDFLAGS) -o $@ $^ -ldl

$(BUILD)/lib/sray/ray/scripts.o $(BUILD)/lib/sray/check/allreduce.o: $(SRAY_PYTHON)

# All of sray but main, for the unit tests to link too.
$(BUILD)/sray.a: $(call objects,$(SRAY_SOURCES))
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/sray: $(BUILD)/lib/sray/cli/main.o $(BUILD)/sray.a
	$(CC) -pie $(ALL_LDFLAGS) -o $@ $^ $(SRAY_LIBS)

SRAY_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/sray/test_*.c))
unit-programs: $(SRAY_TESTS)
$(SRAY_TESTS): %: %.o $(BUILD)/sray.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(SRAY_LIBS) $(CMOCKA_LIBS)

COMPLETION = $(DATADIR)/bash-completion/completions/sray
.PHONY: install-sray uninstall-sray
install: install-sray
install-sray: $(BUILD)/sray $(PRELOADED:%=$(BUILD)/%.so)
	install -D -m 644 -t "$(DESTDIR)$(HELPER_FOLDER)" $(PRELOADED:%=$(BUILD)/%.so)
	ln -sf "$(abspath $(BINDIR))/sray" "$(DESTDIR)$(HELPER_FOLDER)/ray-workers"
	$(call install_file,755,$(BUILD)/sray,$(BINDIR)/sray)
	$(call install_file,644,scripts/completion.bash,$(COMPLETION))
	install -D -m 644 -t "$(DESTDIR)$(HOOK_FOLDER)" $(HOOK_PYTHON)
	$(call install_file,644,lib/sray/ray/hook/sitecustomize.py,$(HOOK_FOLDER)/usercustomize.py)
	$(call install_file,644,lib/sray/ray/hook/sitecustomize.py,$(HOOK_FOLDER)/ray.py)
	$(if $(DESTDIR),,scripts/packaging/compile-hook "$(HOOK_FOLDER)")

uninstall: uninstall-sray
uninstall-sray:
	rm -f "$(DESTDIR)$(BINDIR)/sray" "$(DESTDIR)$(COMPLETION)"
	rm -rf "$(DESTDIR)$(HOOK_FOLDER)"
	rm -f $(PRELOADED:%="$(DESTDIR)$(HELPER_FOLDER)/%.so") "$(DESTDIR)$(HELPER_FOLDER)/ray-workers"

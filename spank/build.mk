# The plugin and the sray command.

PLUGIN_SOURCES := $(wildcard spank/plugin/*.c spank/*.c) lib/common/io.c
SRAY_SOURCES := $(wildcard spank/sray/*/*.c spank/*.c) $(COMMON_SOURCES)
SRAY_LIBS = $(foreach name,hwloc jansson munge libibverbs,$(call package_libs,$(name)))
SRAY_PYTHON := $(wildcard spank/sray/*/*.py)
HOOK_PYTHON := $(wildcard spank/hook/*.py)
HOOK_FOLDER = $(DATADIR)/sray/hook
SHIPPED_PYTHON += $(SRAY_PYTHON) $(HOOK_PYTHON)

all: $(BUILD)/spank_ray.so $(BUILD)/sray

SLURM_BINDIR ?= $(patsubst %/srun,%,$(shell command -v srun || echo /usr/bin/srun))

# A Slurm outside /usr has its headers beside its commands.
SLURM_INCLUDE = $(filter-out /usr/include /include,$(abspath $(SLURM_BINDIR)/../include))
ALL_CPPFLAGS += $(if $(wildcard $(SLURM_INCLUDE:=/slurm/spank.h)),-isystem $(SLURM_INCLUDE))

# These two files change only when their text does, so that `make && make install PREFIX=DIR`
# rebuilds just what it must.
replace_if_changed = if cmp -s $@.new $@; then rm $@.new; else mv -f $@.new $@; fi

# An upgrade of Slurm must rebuild the plugin, though its headers may keep their old dates.
$(BUILD)/generated/slurm-release: FORCE
	@mkdir -p $(@D)
	@echo SLURM_VERSION_NUMBER | $(CC) $(ALL_CPPFLAGS) -include slurm/slurm_version.h -E -P - >$@.new
	@$(replace_if_changed)
$(call objects,$(wildcard spank/plugin/*.c)): $(BUILD)/generated/slurm-release

# Where sray and Slurm are installed.
ALL_CPPFLAGS += -I$(BUILD)/generated
$(BUILD)/generated/paths.h: FORCE
	@mkdir -p $(@D)
	@printf '#define %s "%s"\n' SRAY_PATH '$(abspath $(BINDIR))/sray' \
		HOOK_FOLDER '$(abspath $(HOOK_FOLDER))' SLURM_BINDIR '$(SLURM_BINDIR)' >$@.new
	@$(replace_if_changed)
PATH_USERS := spank/plugin/task.c spank/plugin/sweep.c spank/sray/slurm/commands.c \
	spank/sray/ray/hook.c
$(call objects,$(PATH_USERS)) $(addprefix tidy/,$(PATH_USERS)): $(BUILD)/generated/paths.h

$(BUILD)/spank_ray.so: $(call objects,$(PLUGIN_SOURCES)) spank/plugin/exports.map
	$(CC) -shared $(ALL_LDFLAGS) -Wl,--version-script=spank/plugin/exports.map -o $@ \
		$(filter %.o,$^)

$(BUILD)/spank/sray/ray/scripts.o $(BUILD)/spank/sray/check/allreduce.o: $(SRAY_PYTHON)

# All of sray but main, for the unit tests to link too.
$(BUILD)/sray.a: $(call objects,$(SRAY_SOURCES))
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/sray: $(BUILD)/spank/sray/main.o $(BUILD)/sray.a
	$(CC) -pie $(ALL_LDFLAGS) -o $@ $^ $(SRAY_LIBS)

SRAY_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/sray/test_*.c))
unit-programs: $(SRAY_TESTS)
$(SRAY_TESTS): %: %.o $(BUILD)/sray.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(SRAY_LIBS) $(CMOCKA_LIBS)

COMPLETION = $(DATADIR)/bash-completion/completions/sray
.PHONY: install-sray uninstall-sray
install: install-sray
install-sray: $(BUILD)/spank_ray.so $(BUILD)/sray
	$(call install_file,755,$(BUILD)/sray,$(BINDIR)/sray)
	$(call install_file,644,$(BUILD)/spank_ray.so,$(LIBDIR)/slurm/spank_ray.so)
	$(call install_file,644,scripts/completion.bash,$(COMPLETION))
	install -D -m 644 -t "$(DESTDIR)$(HOOK_FOLDER)" $(HOOK_PYTHON)
	$(call install_file,644,spank/hook/sitecustomize.py,$(HOOK_FOLDER)/usercustomize.py)
	$(call install_file,644,spank/hook/sitecustomize.py,$(HOOK_FOLDER)/ray.py)

uninstall: uninstall-sray
uninstall-sray:
	rm -f "$(DESTDIR)$(BINDIR)/sray" "$(DESTDIR)$(LIBDIR)/slurm/spank_ray.so" \
		"$(DESTDIR)$(COMPLETION)"
	rm -rf "$(DESTDIR)$(HOOK_FOLDER)"

# The plugin. It takes from lib/util only what needs libc alone.

PLUGIN_SOURCES := $(wildcard spank/plugin/*.c spank/*.c) lib/util/io.c lib/util/parse.c \
	lib/util/random.c

all: $(BUILD)/spank_ray.so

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
		HOOK_FOLDER '$(abspath $(HOOK_FOLDER))' SLURM_BINDIR '$(SLURM_BINDIR)' \
		HELPER_FOLDER '$(abspath $(HELPER_FOLDER))' >$@.new
	@$(replace_if_changed)
PATH_USERS := $(shell grep -rl --include='*.c' '"paths.h"' lib spank)
$(call objects,$(PATH_USERS)) $(addprefix tidy/,$(PATH_USERS)): $(BUILD)/generated/paths.h

$(BUILD)/spank_ray.so: $(call objects,$(PLUGIN_SOURCES)) spank/plugin/exports.map
	$(CC) -shared $(ALL_LDFLAGS) -Wl,--version-script=spank/plugin/exports.map -o $@ \
		$(filter %.o,$^)

.PHONY: install-plugin uninstall-plugin
install: install-plugin
install-plugin: $(BUILD)/spank_ray.so
	$(call install_file,644,$<,$(LIBDIR)/slurm/spank_ray.so)

uninstall: uninstall-plugin
uninstall-plugin:
	rm -f "$(DESTDIR)$(LIBDIR)/slurm/spank_ray.so"

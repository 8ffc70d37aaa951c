# `make` and `make install` need neither root nor a network. The targets that set a machine up
# (demo, test, lint) are in scripts/develop.mk.

VERSION := 0.2.0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
BUILD ?= build
PKG_CONFIG ?= pkg-config

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	$(if $(WERROR),-Werror)
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
ALL_CPPFLAGS = -D_GNU_SOURCE -DSRAY_VERSION='"$(VERSION)"' -Iinclude -Ilib -Ilib/sray -Ispank \
	$(PACKAGE_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -fPIC $(WARNINGS) $(if $(SANITIZE),$(SANITIZE),$(HARDENING)) $(CFLAGS)
ALL_LDFLAGS = -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(SANITIZE) $(LDFLAGS)

# Not every distribution ships a .pc file for each library.
package_libs = $(shell $(PKG_CONFIG) --libs $1 2>/dev/null || echo -l$(patsubst lib%,%,$1))
PACKAGE_CFLAGS := $(foreach name,hwloc jansson munge nettle libibverbs slurm, \
	$(shell $(PKG_CONFIG) --cflags $(name) 2>/dev/null))

objects = $(patsubst %.c,$(BUILD)/%.o,$1)
install_file = install -D -m $1 $2 "$(DESTDIR)$3"

.PHONY: all install uninstall clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:
all:

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# Each part adds prerequisites to all, install, uninstall and unit-programs, and its shipped
# Python to SHIPPED_PYTHON.
include $(wildcard lib/cluster/build.mk lib/sray/build.mk spank/build.mk man/build.mk \
	scripts/develop.mk tests/bench/build.mk scripts/packaging/build.mk tests/fuzz/build.mk tests/sim/build.mk)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/lib $(BUILD)/spank $(BUILD)/tests -name '*.d' 2>/dev/null)

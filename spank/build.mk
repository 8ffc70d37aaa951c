# The plugin and the sray command.

SHARED_SOURCES := $(wildcard spank/*.c) $(COMMON_SOURCES)
SRAY_SOURCES := $(wildcard spank/sray/*/*.c) $(SHARED_SOURCES)
SRAY_LIBS = $(foreach name,hwloc jansson munge libibverbs,$(call package_libs,$(name)))

# All of sray but main, for the unit tests to link too.
$(BUILD)/sray.a: $(call objects,$(SRAY_SOURCES))
	rm -f $@
	$(AR) qcs $@ $^

SRAY_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/sray/test_*.c))
unit-programs: $(SRAY_TESTS)
$(SRAY_TESTS): %: %.o $(BUILD)/sray.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(SRAY_LIBS) $(CMOCKA_LIBS)

all: $(BUILD)/sray.a

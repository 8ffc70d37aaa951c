# `make sim SEEDS=N` runs the first N seeds of the simulator, and `make sim SEED=S` replays one.

SEEDS ?= 10000
SIM_SOURCES := $(filter-out tests/sim/main.c tests/sim/test_%.c,$(wildcard tests/sim/*.c)) \
	$(wildcard lib/sray/core/*.c) $(patsubst %,lib/util/%.c,hostlist io memory message parse strv units)

.PHONY: sim
sim: $(BUILD)/sim
	@$< $(if $(SEED),--seed $(SEED),--seeds $(SEEDS))

$(BUILD)/sim: $(call objects,tests/sim/main.c $(SIM_SOURCES))
	$(CC) $(ALL_LDFLAGS) -o $@ $^

$(BUILD)/tests/sim/test_scenarios: $(call objects,tests/sim/test_scenarios.c $(SIM_SOURCES))
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(CMOCKA_LIBS)

# The tests run many seeds at full speed, and fewer under the sanitizers.
sanitized: $(BUILD)/sim
unit-programs: $(BUILD)/sim $(BUILD)/tests/sim/test_scenarios

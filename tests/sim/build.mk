# `make sim SEEDS=N` runs the first N seeds of sray's simulator, and `make sim SEED=S` replays one.
# `make cluster-sim` does the same for libcluster's.

SEEDS ?= 10000
SIM_SOURCES := $(filter-out tests/sim/main.c tests/sim/test_%.c,$(wildcard tests/sim/*.c)) \
	$(wildcard lib/sray/core/*.c) $(patsubst %,lib/util/%.c,hostlist io memory message parse strv units)

# It links no part of libcluster that does I/O, which shows that the scheduler needs none.
CLUSTER_SIM_SOURCES := $(wildcard tests/sim/cluster/*.c lib/cluster/sched/*.c) tests/sim/runner.c \
	$(patsubst %,lib/cluster/%.c,error program registry resources store/blob table) \
	$(patsubst %,lib/util/%.c,io memory message)

.PHONY: sim cluster-sim
sim cluster-sim: %: $(BUILD)/%
	@$< $(if $(SEED),--seed $(SEED),--seeds $(SEEDS))

$(BUILD)/sim: $(call objects,tests/sim/main.c $(SIM_SOURCES))
	$(CC) $(ALL_LDFLAGS) -o $@ $^

$(BUILD)/cluster-sim: $(call objects,$(CLUSTER_SIM_SOURCES))
	$(CC) $(ALL_LDFLAGS) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free -o $@ $^ -lm

$(BUILD)/tests/sim/test_scenarios: $(call objects,tests/sim/test_scenarios.c $(SIM_SOURCES))
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(CMOCKA_LIBS)

# The tests run many seeds at full speed, and fewer under the sanitizers.
sanitized: $(BUILD)/sim $(BUILD)/cluster-sim
unit-programs: $(BUILD)/sim $(BUILD)/cluster-sim $(BUILD)/tests/sim/test_scenarios

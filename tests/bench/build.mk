# The benchmarks. REPEATS is how often each runs, and BENCH picks among those in run.py.

$(BUILD)/tests/bench/agents $(BUILD)/tests/bench/history: %: %.o $(BUILD)/sray.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(SRAY_LIBS)
$(BUILD)/tests/bench/workers: %: %.o $(CLUSTER_OBJECTS)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(CLUSTER_LIBS)

FUSE_CPPFLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags fuse3))
$(BUILD)/tests/bench/slow_files: tests/bench/slow_files.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(FUSE_CPPFLAGS) $(ALL_CFLAGS) -o $@ $< $(call package_libs,fuse3)

tidy/tests/bench/slow_files.c: TIDY_CPPFLAGS += $(FUSE_CPPFLAGS)
tidy/tests/bench/tasks/%: TIDY_CPPFLAGS += \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags ompi-c starpumpi-1.3))

.PHONY: bench
bench:
	@scripts/setup --bench
	$(MAKE) all $(addprefix $(BUILD)/tests/bench/,agents history slow_files workers)
	@$(AS_ROOT) env PYTHONPATH=tests/cluster BUILD=$(BUILD) REPEATS=$(or $(REPEATS),5) \
		$(VENV)/bin/python -B tests/bench/run.py $(BENCH)

# sray's benchmarks. REPEATS is how often each runs, and BENCH picks among those in run.py.

$(BUILD)/tests/bench/agents: %: %.o $(BUILD)/sray.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(SRAY_LIBS)

.PHONY: bench bench-sray
bench: bench-sray
bench-sray: setup all $(BUILD)/tests/bench/agents
	$(AS_ROOT) env PYTHONPATH=tests/cluster BUILD=$(BUILD) REPEATS=$(or $(REPEATS),5) \
		$(VENV)/bin/python -B tests/bench/run.py $(BENCH)

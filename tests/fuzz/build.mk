# `make fuzz` gives each libFuzzer target FUZZ_SECONDS; FUZZERS picks some. What they learn, and any
# input that crashes one, stays in $(BUILD)/fuzz. A file seeds/NAME is NAME's first input.

FUZZERS ?= $(basename $(notdir $(wildcard tests/fuzz/sray_*.c tests/fuzz/cluster_*.c)))
FUZZ_SECONDS ?= 10

.PHONY: fuzz
fuzz: setup
	$(MAKE) $(FUZZERS:%=run-fuzzer/%) CC=clang BUILD=$(BUILD)/fuzz CFLAGS='-O1 -g' \
		SANITIZE='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'

$(BUILD)/sray_%: $(BUILD)/tests/fuzz/sray_%.o $(BUILD)/sray.a
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(SRAY_LIBS)

$(BUILD)/cluster_%: $(BUILD)/tests/fuzz/cluster_%.o $(CLUSTER_OBJECTS)
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer $(WRAP) -o $@ $^ $(CLUSTER_LIBS)
$(BUILD)/cluster_stream: WRAP := -Wl,--wrap=contact_dial

run-fuzzer/%: $(BUILD)/% FORCE
	@mkdir -p $<.corpus
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=$<. \
		$(addprefix -seed_inputs=,$(wildcard tests/fuzz/seeds/$*)) $<.corpus 2>$<.log || \
		{ tail -n 60 $<.log; exit 1; }
	@echo "$*: $$(tail -n 1 $<.log)"

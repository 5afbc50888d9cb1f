# `make fuzz` builds the libFuzzer targets of tests/fuzz with clang, under ASan and UBSan, and runs
# each for FUZZ_SECONDS. FUZZ_TARGETS picks some, and FUZZ_MODELS names more small ONNX files to
# start from. Corpora and findings stay in build/fuzz.

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZ_MAKE = $(MAKE) $(SUBMAKE_FLAGS) -s BUILD=build/fuzz CC='$(FUZZ_CC)' CUDA=0 SANITIZE=1 \
            CFLAGS='-O1 -g1 -fsanitize=fuzzer-no-link'
FUZZ_SUPPORT := $(BUILD)/tests/fuzz/support
FUZZ_HELPERS := $(filter-out %/seeds.c,$(wildcard tests/fuzz/support/*.c))
CORPUS := build/fuzz/corpus

.PHONY: fuzz fuzz-programs fuzz-corpus
fuzz:
	@scripts/install-packages build test fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) -s fuzz-programs
	@for target in $(FUZZ_TARGETS); do \
	    echo "Fuzzing $$target for $(FUZZ_SECONDS) s; the log is build/fuzz/$$target.log"; \
	    CASTOR_THREADS=1 build/fuzz/fuzz-$$target -max_total_time=$(FUZZ_SECONDS) -timeout=20 \
	        -rss_limit_mb=2048 -artifact_prefix=build/fuzz/$$target- $(CORPUS)/$$target \
	        >build/fuzz/$$target.log 2>&1 || { tail -n 50 build/fuzz/$$target.log; exit 1; }; \
	    tail -n 1 build/fuzz/$$target.log; \
	done

fuzz-programs:
	@$(FUZZ_MAKE) fuzz-corpus $(FUZZ_TARGETS:%=build/fuzz/fuzz-%)

fuzz-corpus: $(BUILD)/seeds
	mkdir -p $(addprefix $(CORPUS)/,models $(basename $(notdir $(wildcard tests/fuzz/*.c))))
	$(PYTHON) -B tests/fuzz/support/first_inputs.py $(CORPUS)
	$< $(CORPUS) $(CORPUS)/models/*.onnx docs/demo/model.onnx $(FUZZ_MODELS)

$(addprefix $(BUILD)/,fuzz-graph fuzz-onnx seeds): $(FUZZ_SUPPORT)/lower.o

# These loops take longest to compile, and no input steers them but by sizes, which ASan watches.
build/fuzz/kernels/cpu/loops/%.o: private ALL_CFLAGS += -fno-sanitize=undefined,fuzzer-no-link

# With the tape's stream already there, the library's is not linked.
.SECONDARY: $(call objects,$(call sources,tests/fuzz))
$(BUILD)/fuzz-%: $(BUILD)/tests/fuzz/%.o $(FUZZ_SUPPORT)/tape.o $(BUILD)/internal.a
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(BUILD)/internal.a $(LIBS)

$(BUILD)/seeds: $(FUZZ_SUPPORT)/seeds.o $(BUILD)/internal.a
	$(CC) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(BUILD)/internal.a $(LIBS)

# The usual build links each target too, with no fuzzer and so no main, so that none goes stale.
$(BUILD)/fuzz-%.linked: $(BUILD)/tests/fuzz/%.o $(call objects,$(FUZZ_HELPERS)) $(BUILD)/internal.a
	$(CC) $(ALL_LDFLAGS) -Wl,--defsym,main=LLVMFuzzerTestOneInput -Wl,-s -o $@ $^ $(LIBS)
	@truncate -s 0 $@
test-programs: $(FUZZ_TARGETS:%=$(BUILD)/fuzz-%.linked) $(BUILD)/seeds

# What scripts/gpu-check runs on a real GPU, and `make bundle`, which packs all of that.

# The comparison of tests/unit/cuda, on CUDA itself in place of its double.
$(BUILD)/gpu-compare: $(BUILD)/tests/unit/cuda/compare.o $(BUILD)/support.a $(BUILD)/internal.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) -lcriterion

$(BUILD)/castor-gpu.tar.gz: $(BUILD)/castor $(BUILD)/gpu-compare scripts/gpu-check \
                            scripts/package/bundle docs/gpu.md
	scripts/package/bundle $@ $(BUILD)/castor $(BUILD)/gpu-compare
test-programs: $(BUILD)/castor-gpu.tar.gz

.PHONY: bundle
bundle:
	@scripts/install-packages build bundle
	@$(MAKE) $(SUBMAKE_FLAGS) -s CUDA=1 $(BUILD)/castor-gpu.tar.gz

# What scripts/gpu-check runs on a real GPU, and `make bundle`, which packs all of that.

# The comparison of tests/unit/cuda, on CUDA itself in place of its double.
$(BUILD)/gpu-compare: $(BUILD)/tests/unit/cuda/compare.o $(BUILD)/support.a $(BUILD)/internal.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) -lcriterion

MODEL_MAKER := $(call objects,$(call sources,scripts/models))
$(BUILD)/make-model: $(MODEL_MAKER) $(BUILD)/internal.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)
-include $(MODEL_MAKER:.o=.d)

GPU_PROGRAMS := $(BUILD)/castor $(BUILD)/gpu-compare $(BUILD)/make-model
$(BUILD)/castor-gpu.tar.gz: $(GPU_PROGRAMS) scripts/gpu-check scripts/package/bundle docs/gpu.md
	scripts/package/bundle $@ $(GPU_PROGRAMS)
test-programs: $(BUILD)/castor-gpu.tar.gz

.PHONY: bundle
bundle:
	@scripts/install-packages build bundle
	@$(MAKE) $(SUBMAKE_FLAGS) -s CUDA=1 $(BUILD)/castor-gpu.tar.gz

# The library with kernels/cuda built for the host, on the test double of tests/cuda_double.
# It needs no toolkit. $(BUILD)/castor-double is the whole program built that way.

# In these folders of tests/unit, the double provides "cuda:0" and "cuda:1".
DOUBLE_SUITES += cuda tensor

DOUBLE_CPPFLAGS := -Itests/cuda_double/include
DOUBLE_BACKEND := $(patsubst %,$(BUILD)/double/%.o,$(CUDA_HOST_SOURCES) $(CUDA_KERNEL_SOURCES))
DOUBLE_RUNTIME := $(call objects,$(call sources,tests/cuda_double))

$(BUILD)/double/%.o $(BUILD)/tests/cuda_double/%.o $(BUILD)/tests/unit/cuda/%.o: \
    private ALL_CPPFLAGS += $(DOUBLE_CPPFLAGS)
# It makes 36 int8 products for each in the ring, within bounds that it has checked itself.
$(BUILD)/tests/cuda_double/matmul.o: private ALL_CFLAGS += -O3 -fno-sanitize=all

$(BUILD)/double/%.c.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/double/%.cu.o: %.cu
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(filter-out -std=%,$(ALL_CFLAGS)) -std=c++17 -fno-exceptions -fno-rtti \
	    -Wno-unknown-pragmas -MMD -MP -c -o $@ -x c++ $<

$(BUILD)/double.a: $(filter-out $(CUDA_OBJECTS),$(LIB_OBJECTS)) $(DOUBLE_BACKEND) $(DOUBLE_RUNTIME)
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/castor-double: $(call objects,$(CLI_SOURCES)) $(BUILD)/double.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

-include $(DOUBLE_BACKEND:.o=.d)

# Only these two files may use wider instructions: they run after the processor has been asked.
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null || true)),)
$(BUILD)/kernels/cpu/loops/avx2.o: private ALL_CFLAGS += -mavx2
$(BUILD)/kernels/cpu/loops/avx512.o: private ALL_CFLAGS += -mavx512f -mavx512dq -mavx512vl -mavx512bw
endif

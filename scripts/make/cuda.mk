# The CUDA backend is built when there is an nvcc that knows Hopper. `make CUDA=0` leaves it out,
# and `make NVCC=/path/to/nvcc` picks a toolkit.

NVCC ?= $(or $(shell command -v nvcc),$(wildcard /usr/local/cuda/bin/nvcc))
NVCC := $(NVCC)
CUDA ?= $(if $(NVCC),$(if $(filter sm_90,$(shell $(NVCC) --list-gpu-code 2>/dev/null)),1,0),0)
CUDA := $(CUDA)

CUDA_ABSENT := kernels/cuda/absent.c
CUDA_HOST_SOURCES := $(filter-out $(CUDA_ABSENT),$(call sources,kernels/cuda))
CUDA_KERNEL_SOURCES := $(wildcard kernels/cuda/*.cu kernels/cuda/*/*.cu)

ifeq ($(CUDA),1)
ifeq ($(NVCC),)
$(error CUDA=1, but nvcc was not found)
endif
CUDA_ROOT := $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
CUDA_OBJECTS := $(call objects,$(CUDA_HOST_SOURCES)) $(CUDA_KERNEL_SOURCES:%=$(BUILD)/%.o)
# The static runtime looks for the driver only when it is first called.
LIBS += -L$(CUDA_ROOT)/lib64 -lcudart_static -lrt
$(call objects,$(CUDA_HOST_SOURCES)): private ALL_CPPFLAGS += -isystem $(CUDA_ROOT)/include
else
CUDA_OBJECTS := $(call objects,$(CUDA_ABSENT))
endif
LIB_OBJECTS := $(filter-out $(BUILD)/kernels/cuda/%,$(LIB_OBJECTS)) $(CUDA_OBJECTS)

# Machine code for Ampere and Hopper, and PTX that later GPUs compile. The host side needs nothing
# of libstdc++.
NVCCFLAGS ?= -O2 -gencode 'arch=compute_80,code=[sm_80,sm_90,compute_80]'
ALL_NVCCFLAGS = -std=c++17 $(if $(WERROR),-Werror all-warnings) $(NVCCFLAGS) \
                -Xcompiler -Wall,-Wextra,-fPIC,-fvisibility=hidden,-fstack-protector-strong \
                -Xcompiler -fno-exceptions,-fno-threadsafe-statics

# Each kernel's registers and spills are printed as it is built. `make kernel-usage` lists them all.
$(BUILD)/%.cu.o: %.cu
	@mkdir -p $(@D)
	$(NVCC) $(ALL_CPPFLAGS) $(ALL_NVCCFLAGS) --resource-usage -MMD -MP -c -o $@ $< 2>$@.log || \
	    { cat $@.log >&2; false; }
	@scripts/kernel-usage $@.log

.PHONY: kernel-usage
kernel-usage: $(CUDA_KERNEL_SOURCES:%=$(BUILD)/%.o)
	@scripts/kernel-usage $(^:=.log)

# Changing CUDA remakes one small object, and with it everything that holds the library.
$(firstword $(CUDA_OBJECTS)): $(BUILD)/cuda-is-$(CUDA)
$(BUILD)/cuda-is-$(CUDA):
	@mkdir -p $(@D)
	@rm -f $(BUILD)/cuda-is-*
	@touch $@

-include $(CUDA_KERNEL_SOURCES:%=$(BUILD)/%.d)

# `make` builds build/castor. `make SANITIZE=1` builds under ASan and UBSan in build/sanitize.
# The parts in scripts/make/ add their own objects, flags and targets.

VERSION := 0.2.0
BUILD ?= build$(if $(SANITIZE),/sanitize)
PACKAGES := libsodium libcrypto libprotobuf-c inih jansson

CFLAGS ?= -O2 -g
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
# Parties must derive the same plan from the same graph, so floating point is never contracted.
ALL_CFLAGS = -std=c11 -Wall -Wextra $(if $(WERROR),-Werror) -fPIC -fvisibility=hidden -pthread \
             -ffp-contract=off -fstack-protector-strong $(SANITIZERS) $(CFLAGS)
ALL_CPPFLAGS = -D_GNU_SOURCE -DCASTOR_VERSION='"$(VERSION)"' -Iinclude -Isrc -I. -I$(BUILD) \
               $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null) $(CPPFLAGS)
# Binding at the start keeps the loader from saving registers, which may hold secrets, on a stack.
ALL_LDFLAGS = -pthread -Wl,-z,relro,-z,now $(SANITIZERS) $(LDFLAGS)
LIBS = $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -lnng -lcsv -lm -ldl

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))

PROTOS := $(wildcard proto/*.proto)
GENERATED := $(PROTOS:%.proto=$(BUILD)/%.pb-c.h)
CLI_SOURCES := $(call sources,src/cli)
LIB_SOURCES := $(filter-out $(CLI_SOURCES),$(call sources,src kernels))
LIB_OBJECTS := $(call objects,$(LIB_SOURCES)) $(GENERATED:.h=.o)

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY: $(GENERATED) $(GENERATED:.h=.c)
all: $(BUILD)/castor

include $(sort $(wildcard scripts/make/*.mk))

$(BUILD)/castor: $(call objects,$(CLI_SOURCES)) $(BUILD)/internal.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

# Every symbol of the library, for the programs and tests of this tree.
$(BUILD)/internal.a: $(LIB_OBJECTS)
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# The only object that holds the version.
$(BUILD)/src/base/status.o: Makefile

$(BUILD)/proto/%.pb-c.c $(BUILD)/proto/%.pb-c.h: proto/%.proto
	@mkdir -p $(@D)
	protoc-c --c_out=$(BUILD) $<

$(BUILD)/proto/%.o: $(BUILD)/proto/%.c | $(GENERATED)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $<

clean:
	rm -rf build

-include $(patsubst %.c,$(BUILD)/%.d,$(call sources,src kernels tests bench))

# Each folder of tests/unit is one Criterion program: `make unit-runtime` runs tests/unit/runtime.
# All of them link the helpers in tests/support.

UNIT_SUITES := $(notdir $(wildcard tests/unit/*))
SUPPORT_OBJECTS := $(call objects,$(call sources,tests/support))
# Without abort_on_error, a leak is printed and the test still passes.
TEST_ENV := ASAN_OPTIONS=abort_on_error=1 CASTOR=$(abspath $(BUILD)/castor)

$(BUILD)/support.a: $(SUPPORT_OBJECTS)
	rm -f $@
	$(AR) qcs $@ $^

define unit_suite
$(BUILD)/unit-$(1): $(call objects,$(call sources,tests/unit/$(1))) $(BUILD)/support.a \
                    $(BUILD)/$(if $(filter $(1),$(DOUBLE_SUITES)),double,internal).a
	$$(CC) $$(ALL_LDFLAGS) -o $$@ $$^ $$(LIBS) -lcriterion

# One test at a time, since Criterion loses time limits when it runs several.
.PHONY: unit-$(1)
unit-$(1): $(BUILD)/unit-$(1)
	$$(TEST_ENV) timeout 900 $$< -j1 $$(TEST_FLAGS)
endef
$(foreach suite,$(UNIT_SUITES),$(eval $(call unit_suite,$(suite))))

.PHONY: unit
unit: $(UNIT_SUITES:%=unit-%)

# The program, with a search of its own memory as it exits.
$(BUILD)/castor-searching: $(call objects,$(CLI_SOURCES) tests/e2e/cli/search_at_exit.c) \
                           $(BUILD)/support.a $(BUILD)/internal.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)
test-programs: $(BUILD)/castor-searching

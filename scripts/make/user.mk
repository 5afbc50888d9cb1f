# `make demo` and `make test`, which work on a bare Debian or Ubuntu machine. Each installs what is
# missing and then calls make again, so that the new compiler and libraries are found.

PYTHON ?= /usr/bin/python3
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# Those that wait longest come first.
TESTS ?= tests/e2e/cluster $(UNIT_SUITES:%=$(BUILD)/unit-%) tests/e2e

.PHONY: demo test test-programs
demo:
	@scripts/install-packages build
	@echo "Building $(BUILD)/castor"
	@$(MAKE) $(SUBMAKE_FLAGS) -s all
	@scripts/demo $(BUILD)/castor

test:
	@scripts/install-packages build test
	@echo "Building the tests in $(BUILD)"
	@$(MAKE) $(SUBMAKE_FLAGS) -s test-programs
	@$(TEST_ENV) $(PYTHON) scripts/run_tests.py $(TESTS)

# Other parts add whatever else their tests need.
test-programs: $(BUILD)/castor $(BUILD)/castor-double $(UNIT_SUITES:%=$(BUILD)/unit-%)

# Everything waits for the generated headers, so a plain `make` stops here with advice.
$(GENERATED) $(GENERATED:.h=.c): | $(BUILD)/tools-found
$(BUILD)/tools-found:
	@{ command -v protoc-c && pkg-config --exists $(PACKAGES) && \
	   $(CC) $(CPPFLAGS) -E -include nng/nng.h -include csv.h -x c /dev/null; } >/dev/null 2>&1 || \
	 { echo "A compiler or a library is missing. Run scripts/install-packages, then make again."; \
	   exit 1; } >&2
	@mkdir -p $(@D) && touch $@

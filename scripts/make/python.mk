# `make wheel` builds the Python package. `make test-python` runs the tests that need packages from
# PyPI. Each has an environment of its own.

PYTHON_TOOLS ?= build/python-tools
WHEEL_TOOLS ?= build/wheel-tools
# The last auditwheel that takes Debian 12's patchelf.
WHEEL_VERSIONS := auditwheel==6.4.2
PYTHON_TESTS ?= tests/python
PYTHON_PACKAGE := $(BUILD)/python/castor_mpc
PYTHON_NATIVE := $(PYTHON_PACKAGE)/_native
# The wheel's build back end names its own.
CFFI_PYTHON ?= $(PYTHON_TOOLS)/bin/python

.PHONY: wheel test-python test-installs test-partitions python-bench trees-bench python-package python-native
wheel: $(WHEEL_TOOLS)/bin/auditwheel
	@scripts/install-packages build wheel
	@rm -rf $(BUILD)/wheel $(BUILD)/castor_mpc-*.whl
	@CASTOR_BUILD=$(BUILD) $(<D)/pip wheel --quiet --disable-pip-version-check --no-deps \
	    --wheel-dir $(BUILD)/wheel .
	@$< repair --wheel-dir $(BUILD) $(BUILD)/wheel/*.whl 2>$(BUILD)/wheel/log || \
	    { cat $(BUILD)/wheel/log >&2; false; }
	@echo "Wrote $$(ls $(BUILD)/castor_mpc-*.whl)"

test-python: $(BUILD)/castor python-package $(PYTHON_TOOLS)/requirements.txt
	@$(if $(filter tests/python %/test_wheel.py,$(PYTHON_TESTS)),$(MAKE) $(SUBMAKE_FLAGS) -s wheel)
	@$(TEST_ENV) PYTHONPATH=$(abspath $(BUILD)/python) \
	    $(PYTHON_TOOLS)/bin/python scripts/run_tests.py $(PYTHON_TESTS)

test-installs: wheel
	@scripts/install-packages root
	@$(MAKE) $(SUBMAKE_FLAGS) -s test-python PYTHON_TESTS=tests/python/slow_installs.py

test-partitions:
	@$(MAKE) $(SUBMAKE_FLAGS) -s test-python PYTHON_TESTS=tests/python/slow_partitions.py

python-bench: python-package
	@PYTHONPATH=$(BUILD)/python $(PYTHON_TOOLS)/bin/python -B bench/python_calls.py "$(MODEL)"

trees-bench: $(BUILD)/castor $(PYTHON_TOOLS)/requirements.txt
	@$(PYTHON_TOOLS)/bin/python -B bench/trees.py $< $(OTHER)

# The package as links to its sources, for PYTHONPATH=build/python.
python-package: python-native
	@ln -sfr -t $(PYTHON_PACKAGE) $(wildcard src/python/castor_mpc/*.py)

python-native: $(addprefix $(PYTHON_NATIVE)/,castor libcastor.so.0 declarations.py)

$(PYTHON_NATIVE)/$(SONAME): $(BUILD)/$(SHARED)
	@mkdir -p $(@D)
	$(OBJCOPY) --strip-debug $< $@

$(PYTHON_NATIVE)/castor: $(call objects,$(CLI_SOURCES)) $(PYTHON_NATIVE)/$(SONAME)
	$(CC) $(ALL_LDFLAGS) -Wl,--as-needed,--strip-debug,-rpath,'$$ORIGIN' -o $@ $^ $(LIBS)

$(PYTHON_NATIVE)/declarations.py: scripts/package/cffi_declarations.py $(HEADERS) \
                                  | $(if $(filter file,$(origin CFFI_PYTHON)),$(PYTHON_TOOLS)/requirements.txt)
	@mkdir -p $(@D)
	$(CC) -std=c11 -E -dD -Iinclude include/castor/castor.h | $(CFFI_PYTHON) $< $@ >/dev/null

$(PYTHON_TOOLS)/requirements.txt: tests/python/requirements.txt
	@cmp -s $< $@ || { scripts/install-packages wheel && echo "Installing $< into $(@D)" && \
	    $(PYTHON) -m venv $(@D) && $(@D)/bin/pip install --quiet --disable-pip-version-check -r $<; }
	@cp $< $@

$(WHEEL_TOOLS)/bin/auditwheel:
	@scripts/install-packages wheel
	@echo "Installing $(WHEEL_VERSIONS) into $(WHEEL_TOOLS)"
	@$(PYTHON) -m venv $(WHEEL_TOOLS)
	@$(WHEEL_TOOLS)/bin/pip install --quiet --disable-pip-version-check $(WHEEL_VERSIONS)

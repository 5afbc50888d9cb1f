# `make test-python` runs the tests that need packages from PyPI, in an environment of their own.

PYTHON_TOOLS ?= build/python-tools
PYTHON_TESTS ?= tests/python

.PHONY: test-python
test-python: $(BUILD)/castor $(PYTHON_TOOLS)/requirements.txt
	@$(TEST_ENV) $(PYTHON_TOOLS)/bin/python scripts/run_tests.py $(PYTHON_TESTS)

$(PYTHON_TOOLS)/requirements.txt: tests/python/requirements.txt
	@cmp -s $< $@ || { echo "Installing $< into $(@D)" && $(PYTHON) -m venv $(@D) && \
	    $(@D)/bin/pip install --quiet --disable-pip-version-check -r $<; }
	@cp $< $@

# `make lint` installs the linters and runs them on all the code. `make format` mends the layout.

LINT_TOOLS ?= build/lint-tools
LINT_VERSIONS := ruff==0.17.8 mypy==2.5.0 numpy
CODE_FOLDERS = $(wildcard include src kernels tests bench scripts docs .ci)

code = $(sort $(shell find $(CODE_FOLDERS) -type f -name '$(1)'))
C_CODE = $(call code,*.[ch]) $(call code,*.cu) $(call code,*.cuh) $(call code,*.cpp)
SHELL_CODE = $(shell grep -rlIE '^.!/.*\b(ba)?sh$$' $(CODE_FOLDERS))
TYPED_PYTHON = $(filter-out tests/%,$(call code,*.py))
TIDY_TARGETS := $(addprefix tidy/,$(call sources,$(CODE_FOLDERS)))

.PHONY: lint format lint-c lint-layout lint-shell lint-python $(TIDY_TARGETS)
lint:
	@scripts/install-packages build lint
	@$(MAKE) $(SUBMAKE_FLAGS) -k -Otarget lint-c lint-layout lint-shell lint-python $(TIDY_TARGETS)

format: $(LINT_TOOLS)/bin/ruff
	@clang-format -i $(C_CODE)
	@$< format -q $(CODE_FOLDERS)

lint-c:
	@clang-format --dry-run --Werror $(C_CODE)

lint-layout:
	@$(PYTHON) scripts/check_layout.py

lint-shell:
	@shellcheck $(SHELL_CODE)

lint-python: $(LINT_TOOLS)/bin/ruff
	@$< check -q --no-cache $(CODE_FOLDERS)
	@$< format -q --no-cache --check $(CODE_FOLDERS)
	@$(LINT_TOOLS)/bin/mypy --no-error-summary --cache-dir build/mypy $(TYPED_PYTHON)

$(LINT_TOOLS)/bin/ruff:
	@echo "Installing $(LINT_VERSIONS) into $(LINT_TOOLS)"
	@$(PYTHON) -m venv $(LINT_TOOLS)
	@$(LINT_TOOLS)/bin/pip install --quiet --disable-pip-version-check $(LINT_VERSIONS)

# `make tidy/src/io/npy.c` checks one file.
tidy/kernels/cpu/loops/avx%: TIDY_FLAGS = -march=skylake-avx512
$(TIDY_TARGETS): tidy/%: | $(GENERATED)
	@clang-tidy --quiet $* -- -std=c11 -Wall -Wextra -fno-caret-diagnostics $(TIDY_FLAGS) \
	    $(ALL_CPPFLAGS) $(DOUBLE_CPPFLAGS)

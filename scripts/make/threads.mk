# `make test-threads` runs the tests of clusters on daemons and clients built with ThreadSanitizer.
# Criterion cannot run under it. Reports go to files, so that those of a killed daemon count too.

THREADS_BUILD := build/threads
THREADS_TESTS ?= $(patsubst %,tests/e2e/cluster/test_%.py,jobs links store roles status) \
                 tests/e2e/joint/test_refusals.py
RACES := $(abspath $(THREADS_BUILD))/races
THREADS_OPTIONS := log_path="$(RACES)/report" atexit_sleep_ms=0 \
                   suppressions="$(abspath scripts/make/threads.suppressions)"

.PHONY: test-threads threads-programs
threads-programs:
	@$(MAKE) $(SUBMAKE_FLAGS) -s BUILD=$(THREADS_BUILD) CUDA=0 SANITIZERS=-fsanitize=thread \
	    CFLAGS='-O1 -g1' all

test-threads:
	@scripts/install-packages build test
	@$(MAKE) $(SUBMAKE_FLAGS) -s threads-programs
	@rm -rf '$(RACES)' && mkdir '$(RACES)'
	@TSAN_OPTIONS='$(THREADS_OPTIONS)' CASTOR=$(THREADS_BUILD)/castor \
	    $(PYTHON) scripts/run_tests.py $(THREADS_TESTS); status=$$?; \
	! grep -rh '' '$(RACES)' && exit $$status

# The arithmetic's loops only touch what their callers hand them, and are most of the time.
$(THREADS_BUILD)/kernels/cpu/loops/%.o: private ALL_CFLAGS += -O2 -fno-sanitize=thread
# A function's clones are chosen before the sanitizer has started, which would crash it.
$(THREADS_BUILD)/%.o: private ALL_CPPFLAGS += '-Dtarget_clones(...)='

# The tests of the matching keep each side's keys (private_id.c).
$(BUILD)/unit-protocol: private ALL_LDFLAGS += -Wl,--wrap=crypto_core_ristretto255_scalar_random

JOINT_WRAPPED := channel_write channel_write_some client_ports_share client_ports_collect \
	private_id_match castor_model_runs_alone policy_find_user
$(BUILD)/unit-joint: private ALL_LDFLAGS += $(JOINT_WRAPPED:%=-Wl,--wrap=%)

# `make joint-bench ROWS='100000 1000000'` matches and scores two tables of each size. It takes minutes.
.PHONY: joint-bench
joint-bench: $(BUILD)/castor
	@scripts/install-packages build test
	@$(TEST_ENV) PYTHONPATH=tests/e2e $(PYTHON) -B tests/e2e/joint/measure.py $(ROWS)

# `make test-joint` runs 120 random graphs by id, and eight providers on replicas.
.PHONY: test-joint
test-joint: $(BUILD)/castor
	@scripts/install-packages build test
	@$(TEST_ENV) $(PYTHON) scripts/run_tests.py tests/e2e/joint/slow_jobs.py

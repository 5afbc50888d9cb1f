# `make soak` has 16 clients run 2,000 jobs, and checks that no daemon grows. It takes minutes.
.PHONY: soak
soak: $(BUILD)/castor
	@scripts/install-packages build test
	@$(TEST_ENV) $(PYTHON) -B tests/e2e/soak.py

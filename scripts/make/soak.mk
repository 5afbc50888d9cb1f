# `make soak` runs 100,000 small jobs, and checks that no daemon grows. `make SANITIZE=1 stress`
# sends bursts of clients, and times one user beside another who floods. Each takes minutes.
.PHONY: soak stress
soak stress: $(BUILD)/castor
	@scripts/install-packages build test
	@$(TEST_ENV) $(PYTHON) -B tests/e2e/$@.py

# `make random-graphs` runs 1,000 random graphs on a cluster, and counts those that are right,
# warned, refused and wrong in silence. It takes minutes.
.PHONY: random-graphs
random-graphs: $(BUILD)/castor
	@scripts/install-packages build test
	@$(TEST_ENV) $(PYTHON) -B tests/e2e/random_graphs.py

# `make random-pipelines` does the same with 500 fitted pipelines, beside onnxruntime.
.PHONY: random-pipelines
random-pipelines: $(BUILD)/castor $(PYTHON_TOOLS)/requirements.txt
	@$(TEST_ENV) $(PYTHON_TOOLS)/bin/python -B tests/python/random_pipelines.py

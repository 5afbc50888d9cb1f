# `make chat-demo` asks a language model a question privately. `make chat-bench` then compares its
# tokens and their time with onnxruntime's. The exporter has an environment of its own.

CHAT_TOOLS ?= build/chat-tools
CHAT_MODEL ?= build/chat/smollm2
CHAT_VERSIONS := 'optimum-onnx[onnxruntime]==0.1.0' 'transformers==4.57.*' 'torch==2.10.*'
QUESTION ?= Why is the sky blue?

.PHONY: chat-demo chat-bench
chat-demo: export CHAT_QUESTION := $(value QUESTION)
chat-demo: $(CHAT_TOOLS)/bin/optimum-cli
	@scripts/install-packages build
	@echo "Building $(BUILD)/castor"
	@$(MAKE) $(SUBMAKE_FLAGS) -s all
	@$(<D)/python scripts/generation/chat_demo.py -- $(BUILD)/castor $(CHAT_MODEL) "$$CHAT_QUESTION"

chat-bench: chat-demo
	@$(CHAT_TOOLS)/bin/python scripts/generation/compare_tokens.py $(CHAT_MODEL) -- \
	    $(BUILD)/castor generate $(CHAT_MODEL)/model.onnx --calibrate

$(CHAT_TOOLS)/bin/optimum-cli:
	@scripts/install-packages wheel
	@echo "Installing Hugging Face's exporter, with PyTorch, into $(CHAT_TOOLS)"
	@$(PYTHON) -m venv $(CHAT_TOOLS)
	@$(CHAT_TOOLS)/bin/pip install --quiet --disable-pip-version-check $(CHAT_VERSIONS)

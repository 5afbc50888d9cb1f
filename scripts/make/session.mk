# The examples of docs/c-api.md, `make train-demo`, and `make train-bench`, which adds CrypTen.

DOUBLE_SUITES += session

EXAMPLES := $(patsubst docs/%.c,$(BUILD)/%,$(wildcard docs/examples/*.c))
FASHION := $(addprefix build/fashion/,$(foreach part,train t10k,$(part)-images-idx3-ubyte \
                                                                $(part)-labels-idx1-ubyte))
TRAIN = scripts/run_parties.py --castor $(BUILD)/castor $(BUILD)/train-demo build/fashion

.PHONY: examples train-demo train-bench
examples: $(BUILD)/castor $(EXAMPLES)
test-programs: examples $(BUILD)/train-demo

# These link the library that users get, so they can use nothing but the public API.
$(EXAMPLES): $(BUILD)/examples/%: $(BUILD)/docs/examples/%.o $(BUILD)/libcastor.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/train-demo: $(call objects,$(call sources,bench/training)) $(BUILD)/libcastor.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)
$(BUILD)/bench/training/plain.o: private ALL_CFLAGS += -O3

build/fashion/%: /usr/share/datasets/fashion-mnist/%.gz
	@mkdir -p $(@D)
	gzip -dc $< >$@

train-demo:
	@scripts/install-packages build fashion
	@echo "Building $(BUILD)/train-demo"
	@$(MAKE) $(SUBMAKE_FLAGS) -s all $(BUILD)/train-demo $(FASHION)
	@echo "Two parties, each with half of every Fashion-MNIST image, train a 784-128-10 network."
	@$(TRAIN)

# bench/run installs this Python.
CRYPTEN_PYTHON ?= build/bench/crypten/bin/python
train-bench: train-demo
	@echo "The same epoch on CrypTen, with its dealer."
	@$(CRYPTEN_PYTHON) bench/run_crypten_training.py build/fashion

-include $(EXAMPLES:$(BUILD)/%=$(BUILD)/docs/%.d)

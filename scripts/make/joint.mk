# The tests of the matching keep each side's keys (private_id.c).
$(BUILD)/unit-protocol: private ALL_LDFLAGS += -Wl,--wrap=crypto_core_ristretto255_scalar_random

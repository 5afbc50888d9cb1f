# The network's tests choose which cipher each end finds faster (cipher.c).
$(BUILD)/unit-net: private ALL_LDFLAGS += -Wl,--wrap=cipher_fastest

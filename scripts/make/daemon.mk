# The store's tests stand between it and the disk, and the daemons' tests watch what they send.
STORE_WRAPPED := pwrite fallocate fsync renameat unlinkat
DAEMON_WRAPPED := job_create model_lower plan_unpack channel_write channel_write_some \
	message_send store_read_header upload_header_free
$(BUILD)/unit-store: private ALL_LDFLAGS += $(STORE_WRAPPED:%=-Wl,--wrap=%)
$(BUILD)/unit-daemon: private ALL_LDFLAGS += $(DAEMON_WRAPPED:%=-Wl,--wrap=%)

# `make jobs-bench MODEL=FILE.onnx` times one-row jobs over kept connections and over new ones.
.PHONY: jobs-bench
test-programs: $(BUILD)/jobs-bench
$(BUILD)/jobs-bench: $(BUILD)/bench/jobs.o $(BUILD)/libcastor.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

jobs-bench: $(BUILD)/castor $(BUILD)/jobs-bench
	@$(BUILD)/jobs-bench $(BUILD)/castor "$(MODEL)"

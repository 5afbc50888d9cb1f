# The daemons' tests stand between them and the disk (disk.c), and watch what they send (views.c).
DAEMON_WRAPPED := pwrite fallocate fsync renameat unlinkat \
                job_create channel_write channel_write_some channel_send
$(BUILD)/unit-daemon: private ALL_LDFLAGS += $(DAEMON_WRAPPED:%=-Wl,--wrap=%)

/* Stops one daemon's disk, or all three, at each operation of a change in turn. After a restart the
 * cluster must hold the model as it was or as it should become, and no file besides. */
#include <errno.h>
#include <unistd.h>

#include "base/util.h"
#include "disk.h"
#include "tests/support/rig.h"

SCRATCH_SUITE(crash);

enum { WIDTH = 3, ABSENT = 0, OLD = 2, NEW = 3, FEWEST_OPERATIONS = 2 };

typedef struct {
    int before, after; /* the model's factor */
    const char *victims;
    int operation;
    disk_loss loss;
} accident;

#define ACCIDENT_FORMAT "disks %s stopped at operation %d, with loss %d"
#define ACCIDENT_FIELDS(self) (self)->victims, (self)->operation, (self)->loss

static castor_status change_to(rig *cluster, int factor) {
    return factor == ABSENT ? castor_client_remove(cluster->client, "m")
                            : rig_put(cluster, "m", WIDTH, factor);
}

static int stored_factor(rig *cluster, const accident *self) {
    double factor = 0;
    if (rig_factor(&factor, cluster, "m", WIDTH) == CASTOR_OK)
        return (int)factor;
    cr_assert(strstr(castor_error(), "no model named m"), ACCIDENT_FORMAT ": %s",
              ACCIDENT_FIELDS(self), castor_error());
    return ABSENT;
}

static void expect_tidy(const accident *self, const char *names) {
    double deadline = clock_seconds() + 30;
    for (const char *folder = "012"; *folder; folder++) {
        while (strcmp(disk_names(*folder), names) != 0) {
            cr_assert(clock_seconds() < deadline, ACCIDENT_FORMAT ": store %c holds '%s'",
                      ACCIDENT_FIELDS(self), *folder, disk_names(*folder));
            usleep(1000);
        }
    }
}

static disk_stop survive(rig *cluster, const accident *self) {
    disk_stop_after(self->victims, self->operation, EIO);
    castor_status status = change_to(cluster, self->after);
    rig_stop(cluster);
    disk_stop reached = disk_restart();
    for (const char *folder = self->victims; *folder; folder++)
        disk_cut_power(*folder, self->loss);

    rig_start(cluster);
    int found = stored_factor(cluster, self);
    cr_assert(found == self->after || (found == self->before && status != CASTOR_OK),
              ACCIDENT_FORMAT ": the factor is %d", ACCIDENT_FIELDS(self), found);
    expect_tidy(self, found == ABSENT ? "" : "m.model");
    if (found != self->before)
        MUST(change_to(cluster, self->before));
    return reached;
}

static void crash_everywhere(int before, int after, const char *victims) {
    rig cluster;
    rig_create(&cluster, 2);
    rig_start(&cluster);
    if (before != ABSENT)
        MUST(change_to(&cluster, before));
    accident next = {before, after, victims, 0, LOSE_NOTHING};
    for (disk_stop reached = STOPPED_AT_WRITE; reached != NEVER_STOPPED; next.operation++) {
        next.loss = LOSE_NOTHING;
        reached = survive(&cluster, &next);
        /* A power cut in a write leaves what one in the sync after it does. */
        while (reached != STOPPED_AT_WRITE && ++next.loss < LOSS_KINDS)
            survive(&cluster, &next);
    }
    cr_expect_gt(next.operation, FEWEST_OPERATIONS, "the test's disk saw too little");
    rig_stop(&cluster);
    for (const char *const *folder = (const char *[]){"0", "1", "2", NULL}; *folder; folder++)
        folder_remove(*folder);
}

Test(crash, of_a_first_upload) {
    crash_everywhere(ABSENT, NEW, "0");
    crash_everywhere(ABSENT, NEW, "1");
}

Test(crash, of_a_replacement) {
    crash_everywhere(OLD, NEW, "0");
    crash_everywhere(OLD, NEW, "1");
}

Test(crash, of_a_replacement_on_every_host_at_once) {
    crash_everywhere(OLD, NEW, "012");
}

Test(crash, of_a_removal) {
    crash_everywhere(OLD, ABSENT, "0");
    crash_everywhere(OLD, ABSENT, "1");
}

Test(crash, a_full_disk_is_named_and_harms_no_model) {
    rig cluster;
    double factor = 0;
    rig_create(&cluster, 2);
    rig_start(&cluster);
    MUST(rig_put(&cluster, "m", WIDTH, OLD));
    for (int operation = 0; operation < 8; operation += 7) {
        disk_stop_after("1", operation, ENOSPC);
        FAILS(rig_put(&cluster, "m", WIDTH, NEW), CASTOR_IO, "No space left");
        cr_expect(strncmp(castor_error(), "party 1: ", 9) == 0, "%s", castor_error());
        MUST(rig_factor(&factor, &cluster, "m", WIDTH));
        cr_expect_eq(factor, OLD);
        disk_restart();
    }
    MUST(rig_put(&cluster, "m", WIDTH, NEW));
    MUST(rig_factor(&factor, &cluster, "m", WIDTH));
    cr_expect_eq(factor, NEW);
    rig_stop(&cluster);
}

#include <stdlib.h>
#include <string.h>

#include "cli/commands/devices.h"
#include "cli/options.h"
#include "cli/output/bench_report.h"
#include "cli/remote.h"

enum { MAX_DEVICES = 32, USUAL_REPEATS = 5 };

static const option option_devices = {.name = "device",
                                      .value = "DEV[,DEV...]",
                                      .help = "the devices to compare (default: all that work)",
                                      .choices = "auto cpu cuda"};
static const option option_repeats = {
    .name = "repeats", .value = "N", .help = "timed runs of each operation (default 5)"};

typedef struct {
    const call *call;
    int parties, repeats;
    table *rows; /* NULL until there is one */
    bool host_done;

    /* The device in hand. A deployment has only a client. */
    const char *name;
    castor_device *device;
    castor_local *cluster;
    castor_client *client;
    castor_measurement *peak;
} session;

/* Past the end, NULL. */
static const char *operation_at(const session *self, int index) {
    if (self->call->operand_count == 0)
        return castor_bench_name((size_t)index);
    return index < self->call->operand_count ? self->call->operands[index] : NULL;
}

static int check_operations(const call *given, bool deployed) {
    for (int i = 0; i < given->operand_count; i++) {
        castor_bench_kind kind;
        if (castor_bench_classify(&kind, given->operands[i]) != CASTOR_OK)
            return refuse("%s; see 'castor bench --help'", castor_error());
        if (deployed && kind != CASTOR_BENCH_SHARES)
            return refuse("%s runs on this host, and not on a cluster: give --device in place of "
                          "--cluster",
                          given->operands[i]);
    }
    return 0;
}

static int find_peak(session *self) {
    if (self->peak || !self->device)
        return 0;
    return checked(castor_bench_device(&self->peak, self->device, "peak", self->repeats));
}

static int connect_cluster(session *self) {
    if (self->client)
        return 0;
    STEP(checked(
        castor_local_start(&self->cluster, "/proc/self/exe", self->parties, &self->name, 1)));
    return remote_open_local(&self->client, self->cluster);
}

static int show(session *self, const char *operation, castor_bench_kind kind,
                const castor_measurement *result) {
    if (result->multiply_adds > 0)
        STEP(find_peak(self));
    bench_row row = {operation, self->device ? self->name : result->device, result,
                     self->peak ? self->peak->amount / self->peak->seconds : 0};
    if (kind == CASTOR_BENCH_HOST)
        row.device = "cpu";
    if (*result->fallback)
        note("%s on %s: %s", operation, row.device, result->fallback);
    if (call_has(self->call, &option_json)) {
        print_json(bench_json(&row));
        return 0;
    }
    self->rows = self->rows ? self->rows : bench_table_new();
    bench_table_add(self->rows, &row);
    return 0;
}

static int measure(session *self, const char *operation) {
    castor_bench_kind kind;
    STEP(checked(castor_bench_classify(&kind, operation)));
    if ((!self->device && kind != CASTOR_BENCH_SHARES) ||
        (kind == CASTOR_BENCH_HOST && self->host_done))
        return 0;
    progress("timing %s", operation);
    if (strcmp(operation, "peak") == 0) {
        STEP(find_peak(self));
        return show(self, operation, kind, self->peak);
    }
    castor_measurement *result = NULL;
    if (kind == CASTOR_BENCH_SHARES) {
        STEP(connect_cluster(self));
        castor_client_keep_connections(self->client, true);
        STEP(checked(castor_bench_shares(&result, self->client, operation, self->repeats)));
    } else {
        STEP(checked(castor_bench_device(&result, self->device, operation, self->repeats)));
    }
    int status = show(self, operation, kind, result);
    free(result);
    return status;
}

static int measure_all(session *self) {
    int status = 0;
    for (int i = 0; status == 0 && operation_at(self, i); i++)
        status = remote_interrupted() ? give_up("cancelled") : measure(self, operation_at(self, i));
    remote_close(self->client);
    castor_local_stop(self->cluster);
    free(self->peak);
    *self = (session){self->call, self->parties, self->repeats, self->rows, .host_done = true};
    return status;
}

typedef struct {
    castor_device *open[MAX_DEVICES];
    const char *names[MAX_DEVICES];
    int count;
    char *storage;
} device_list;

/* All are opened first, so that a mistake in the last does not come a minute late. */
static int open_devices(device_list *out, const call *given) {
    STEP(call_list(out->names, &out->count, &out->storage, MAX_DEVICES, given, &option_devices));
    for (int i = 0; i < out->count; i++) {
        STEP(checked(castor_device_open(&out->open[i], out->names[i])));
        if (strncmp(out->names[i], "cpu:", strlen("cpu:")) != 0)
            out->names[i] = castor_device_name(out->open[i]);
    }
    int present = out->count ? 0 : 1 + castor_cuda_device_count();
    for (int number = 0; number < present && out->count < MAX_DEVICES; number++) {
        if (castor_device_open(&out->open[out->count], device_name_at(number).text) == CASTOR_OK) {
            out->names[out->count] = castor_device_name(out->open[out->count]);
            out->count++;
        } else {
            note("left out: %s", castor_error());
        }
    }
    return 0;
}

static int compare_devices(session *self) {
    device_list devices = {0};
    int status = open_devices(&devices, self->call);
    for (int i = 0; status == 0 && i < devices.count; i++) {
        note("%s: %s", devices.names[i], castor_device_description(devices.open[i]));
        self->name = devices.names[i];
        self->device = devices.open[i];
        status = measure_all(self);
    }
    for (int i = 0; i < devices.count; i++)
        castor_device_close(devices.open[i]);
    free(devices.storage);
    return status;
}

static int measure_deployment(session *self) {
    STEP(remote_open(&self->client, self->call));
    return measure_all(self);
}

static int run_bench(const call *given) {
    session self = {given, CASTOR_MIN_PARTIES, .repeats = USUAL_REPEATS};
    bool local = call_has(given, &option_devices) || call_has(given, &option_parties);
    bool deployed = !local && call_text(given, &option_cluster);
    if (local && call_has(given, &option_cluster))
        return refuse("--device and --parties are for this host: a cluster decides both");
    STEP(
        call_number(&self.parties, given, &option_parties, CASTOR_MIN_PARTIES, CASTOR_MAX_PARTIES));
    STEP(call_number(&self.repeats, given, &option_repeats, 1, CASTOR_MAX_REPEATS));
    STEP(check_operations(given, deployed));
    int status = deployed ? measure_deployment(&self) : compare_devices(&self);
    progress_clear();
    if (self.rows)
        table_print(self.rows, stdout);
    return status;
}

const command bench_command = {
    .name = "bench",
    .operands = "[OP[:SIZE]...]",
    .most = ANY_NUMBER,
    .summary = "Time operations on each device, or on a cluster",
    .details = "Each result is checked before its time is shown. With no OP, it runs them all.\n"
               "On shares among real daemons, with the dealer's work and without the client's:\n"
               "  mul relu sigmoid exp reciprocal   SIZE is the elements\n"
               "  softmax                           SIZE is the rows of 128\n"
               "  matmul conv maxpool               SIZE is the side of the matrix or image\n"
               "  matmul512 matmul1024\n"
               "On one device:\n"
               "  peak ring_gemm                    SIZE is the side of the matrix\n"
               "  prg set_ replace upload download  SIZE is the 64-bit words\n"
               "  aead loopback                     likewise, but always on the host\n"
               "  link                              SIZE is the lanes of an encrypted link\n"
               "A cluster runs only those on shares, with the key of an owner who is a client.",
    .example = "castor bench\n"
               "castor bench relu:100000 matmul:768 --parties 3 --json\n"
               "castor bench --cluster cluster.ini --key admin.key",
    .options = {&option_devices, &option_parties, &option_repeats, &option_cluster, &option_key,
                &option_json},
    .run = run_bench,
};

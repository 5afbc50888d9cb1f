/* Timing one operation on data of its own. Each result is checked, and a wrong one is an error.
 *
 * An operation is written NAME or NAME:SIZE, as in "relu:50000" or "ring_gemm:4096". After one
 * run to warm up, it is timed `repeats` times: from 1 to CASTOR_MAX_REPEATS. */
#ifndef CASTOR_BENCH_H
#define CASTOR_BENCH_H

#include "castor/client.h"
#include "castor/device.h"

#define CASTOR_MAX_REPEATS 1000

typedef enum castor_bench_kind {
    CASTOR_BENCH_SHARES, /* a protocol among the daemons of a cluster */
    CASTOR_BENCH_DEVICE, /* a kernel or a copy on one device of this process */
    CASTOR_BENCH_HOST    /* work that the host does whatever the device */
} castor_bench_kind;

/* The library allocates it, and later versions may add fields at the end. */
typedef struct castor_measurement {
    castor_shape shape;               /* of the first operand */
    double seconds, fastest, slowest; /* `seconds` is the median */
    double amount;                    /* the work of one run */
    const char *unit;                 /* "elements", "bytes" or "multiply-adds" */
    double multiply_adds;             /* in the ring, by all roles together; 0 if few */
    double cpu_seconds;               /* the median, of all threads of this process */

    /* These are for an operation on shares, and otherwise zero. It is timed as `time_shares`
     * says: with the dealer's work, and without sharing the inputs or opening the result. */
    int parties;
    uint64_t rounds, party_bytes[CASTOR_MAX_PARTIES], dealer_bytes;
    double max_error; /* against float64, in any run */
    char device[16];  /* the parties', or "mixed" */

    char fallback[256]; /* empty, or the first product that a GPU did in a slower way, and why */
} castor_measurement;

/* The operations' names. Past the end, NULL. */
CASTOR_API const char *castor_bench_name(size_t index);

/* Refuses an unknown name, or a size past that operation's limit. */
CASTOR_API castor_status castor_bench_classify(castor_bench_kind *out, const char *operation);

/* Stores a model of one operator under a random name, runs it and removes it, so the client must
 * be an owner too. The caller frees *out with free(). */
CASTOR_API castor_status castor_bench_shares(castor_measurement **out, castor_client *client,
                                             const char *operation, int repeats);

/* For the other two kinds. The caller frees *out with free(). */
CASTOR_API castor_status castor_bench_device(castor_measurement **out, castor_device *device,
                                             const char *operation, int repeats);

#endif

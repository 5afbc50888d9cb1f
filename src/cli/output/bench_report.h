/* Measurements on standard output: rows of one table, or lines of JSON. */
#ifndef CASTOR_CLI_OUTPUT_BENCH_REPORT_H
#define CASTOR_CLI_OUTPUT_BENCH_REPORT_H

#include "castor/bench.h"
#include "cli/output/table.h"

typedef struct {
    const char *operation, *device;
    const castor_measurement *result;
    double peak; /* the device's multiply-adds a second, or 0 if that is not known */
} bench_row;

table *bench_table_new(void);
void bench_table_add(table *rows, const bench_row *row);
json_t *bench_json(const bench_row *row);

#endif

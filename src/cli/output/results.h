/* A run's outputs on standard output. */
#ifndef CASTOR_CLI_OUTPUT_RESULTS_H
#define CASTOR_CLI_OUTPUT_RESULTS_H

#include <jansson.h>

#include "castor/client.h"
#include "castor/io.h"
#include "cli/command.h"

typedef enum { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON } result_format;

extern const option option_format;
int result_format_read(result_format *out, const call *given);

typedef struct {
    result_format format;
    int top;    /* the best classes to show for each sample; 0 shows the outputs as they are */
    bool brief; /* a table shows only its first rows */
    const char *labels_path;
    castor_lines *labels;
    const char *id_name;    /* or NULL */
    const char *const *ids; /* one for each sample */
    size_t id_count;
    bool joint; /* some outputs may be totals, which have no rows */
} presentation;

/* NULL if there are no ids. */
json_t *ids_json(const presentation *how);

/* Refuses outputs that do not have one row for each id. */
int ids_check(const presentation *how, const castor_result *result);

/* Every value of every output. */
void values_print(const presentation *how, const castor_result *result);

/* Refuses a model that gives no scores for classes, or not as many as there are labels. `outputs`
 * is NULL before the run, when only the declared shapes are known. */
int ranking_check(const presentation *how, const castor_model *model, const castor_array *outputs);

/* The best classes of each sample, from a result that ranking_check has accepted. */
void ranking_print(const presentation *how, const castor_result *result);

#endif

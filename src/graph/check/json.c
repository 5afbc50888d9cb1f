#include "graph/check/json.h"

#include <math.h>
#include <stdlib.h>

#include "base/status.h"

json_t *json_name(const char *name) {
    json_t *text = json_string(name);
    return text ? text : json_string("(not UTF-8)");
}

json_t *json_any_number(double number) {
    if (isfinite(number))
        return json_real(number);
    if (isnan(number))
        return json_string("nan");
    return json_string(number < 0 ? "-inf" : "inf");
}

json_t *json_node(const graph_node *node) {
    return json_pack("{s:o, s:o}", "name", json_name(node->name), "operator",
                     json_name(node->type));
}

/* A report's numbers tell of outputs and weights, and jansson's allocator is the program's to set.
 */
static void wipe_numbers(json_t *value) {
    const char *key = NULL;
    size_t index = 0;
    json_t *inner = NULL;
    json_object_foreach(value, key, inner) {
        wipe_numbers(inner);
    }
    json_array_foreach(value, index, inner) {
        wipe_numbers(inner);
    }
    json_real_set(value, 0);
}

/* Not json_dumps, which leaves copies in the blocks that it outgrows. */
castor_status json_finish(char **out, json_t *report) {
    size_t size = report ? json_dumpb(report, NULL, 0, 0) : 0;
    *out = size ? calloc(size + 1, 1) : NULL;
    if (*out && json_dumpb(report, *out, size, 0) != size) {
        free(*out);
        *out = NULL;
    }
    wipe_numbers(report);
    json_decref(report);
    return *out ? CASTOR_OK : FAIL_NO_MEMORY();
}

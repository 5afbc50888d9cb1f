#include "graph/check/json.h"

#include <math.h>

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

castor_status json_finish(char **out, json_t *report) {
    *out = report ? json_dumps(report, 0) : NULL;
    json_decref(report);
    return *out ? CASTOR_OK : FAIL_NO_MEMORY();
}

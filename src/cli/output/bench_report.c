#include "cli/output/bench_report.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum { PROTOCOL_COLUMNS = 4 };

static double share_of_peak(const bench_row *row) {
    return row->peak > 0 ? row->result->multiply_adds / row->result->seconds / row->peak : 0;
}

table *bench_table_new(void) {
    return table_new("operation|shape|device|>median|>spread|>a second||>of peak|>rounds|"
                     ">party sends|>dealer sends|>error");
}

static void add_rate(table *rows, const castor_measurement *m) {
    const char *prefix = " kMGT";
    double rate = m->amount / m->seconds;
    for (; prefix[1] && rate >= 999.95; prefix++)
        rate /= 1000;
    table_cell(rows, "%.1f %c", rate, *prefix);
    table_cell(rows, "%s", m->unit);
}

static void add_protocol(table *rows, const castor_measurement *m) {
    uint64_t most = 0;
    for (int i = 0; i < m->parties; i++)
        most = MAX(most, m->party_bytes[i]);
    table_cell(rows, "%" PRIu64, m->rounds);
    table_cell(rows, "%s", bytes_text(most).text);
    table_cell(rows, "%s", bytes_text(m->dealer_bytes).text);
    table_cell(rows, "%.1e", m->max_error);
}

void bench_table_add(table *rows, const bench_row *row) {
    const castor_measurement *m = row->result;
    table_cell(rows, "%.*s", (int)strcspn(row->operation, ":"), row->operation);
    table_cell(rows, "%s", m->shape.rank ? dims_text(&m->shape).text : "-");
    table_cell(rows, "%s", row->device);
    table_cell(rows, "%s", seconds_text(m->seconds).text);
    table_cell(rows, "%.0f%%", 100 * (m->slowest - m->fastest) / m->seconds);
    add_rate(rows, m);
    if (share_of_peak(row) > 0)
        table_cell(rows, "%.0f%%", 100 * share_of_peak(row));
    else
        table_cell(rows, "-");
    if (m->parties)
        add_protocol(rows, m);
    for (int column = 0; !m->parties && column < PROTOCOL_COLUMNS; column++)
        table_cell(rows, "-");
}

static json_t *real_if(bool known, double value) {
    return known ? json_real(value) : json_null();
}

json_t *bench_json(const bench_row *row) {
    const castor_measurement *m = row->result;
    json_t *sent = json_array();
    for (int i = 0; i < m->parties; i++)
        json_array_append_new(sent, json_integer((json_int_t)m->party_bytes[i]));
    return json_pack(
        "{s:s#, s:o, s:i, s:o, s:f, s:f, s:f, s:o, s:f, s:s, s:o, s:I, s:o, s:I, s:f, s:o}", "op",
        row->operation, (int)strcspn(row->operation, ":"), "device", text_json(row->device),
        "parties", m->parties, "shape", dims_json(&m->shape), "seconds", m->seconds,
        "fastest_seconds", m->fastest, "slowest_seconds", m->slowest, "cpu_seconds",
        real_if(!m->parties, m->cpu_seconds), "throughput", m->amount / m->seconds, "unit", m->unit,
        "share_of_peak", real_if(share_of_peak(row) > 0, share_of_peak(row)), "rounds",
        (json_int_t)m->rounds, "party_bytes", sent, "dealer_bytes", (json_int_t)m->dealer_bytes,
        "max_error", m->max_error, "fallback", text_json(*m->fallback ? m->fallback : NULL));
}

#include "cli/options.h"

const option option_help = {.name = "help", .letter = 'h', .help = "show this help"};
const option option_quiet = {
    .name = "quiet", .letter = 'q', .help = "write only errors and warnings to standard error"};
const option option_json = {.name = "json", .help = "print JSON, for scripts"};

const option option_cluster = {
    .name = "cluster", .value = "FILE", .help = "the cluster file", .variable = "CASTOR_CLUSTER"};
const option option_key = {
    .name = "key", .value = "FILE", .help = "your private key", .variable = "CASTOR_KEY"};

const option option_replica = {
    .name = "replica", .value = "K", .help = "use only this replica of the cluster"};

const option option_lanes = {.name = "lanes",
                             .value = "N",
                             .help =
                                 "connections that share a link's bulk data (default by cores)"};
const option option_parties = {
    .name = "parties", .value = "N", .help = "how many parties, from 2 (the default) to 8"};
const option option_frac_bits = {
    .name = "frac-bits", .value = "F", .help = "fractional bits to keep (12 to 22; default 16)"};
const option option_public_weights = {.name = "public-weights",
                                      .help = "let the parties see the weights, which is faster"};
const option option_output_bits = {.name = "output-bits",
                                   .value = "B",
                                   .help = "round float outputs to multiples of 2^-B (default 14)"};
const option option_public = {.name = "public",
                              .value = "CONSTANT",
                              .help = "let the parties see this constant; may be repeated",
                              .repeats = true};
const option option_strict = {.name = "strict",
                              .help = "fail a job that would warn about its ranges"};
const option option_calibrate = {.name = "calibrate",
                                 .help = "take each tensor's scale from the inputs given"};
const option option_columns = {
    .name = "columns", .value = "FILE", .help = "names of a wide input's columns, one a line"};
const option option_id = {
    .name = "id", .value = "COLUMN", .help = "a table's column that names its rows"};
const option option_keep = {.name = "keep",
                            .value = "OUTPUT=INPUT",
                            .help =
                                "in a stream, OUTPUT stays and is the next INPUT; may be repeated",
                            .repeats = true};

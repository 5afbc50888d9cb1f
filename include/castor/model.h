/* ONNX models: loading one, and asking what it will reveal, cost and compute. */
#ifndef CASTOR_MODEL_H
#define CASTOR_MODEL_H

#include <stdbool.h>

#include "castor/array.h"

/* A public graph and secret weights. Only calibration changes it, so threads may share it. */
typedef struct castor_model castor_model;

/* In a port's shape: a size, or a rank, that the model leaves open. */
#define CASTOR_FREE (-1)

/* An input or output as the model declares it. It belongs to the model, and later versions may
 * add fields at the end. A ZipMap output is a float32 matrix. */
typedef struct castor_port {
    const char *name;
    castor_dtype dtype;
    castor_shape shape;
    const char *dim_names[CASTOR_MAX_RANK]; /* of free sizes, such as "batch"; may be NULL */
} castor_port;

enum {
    /* The parties see the weights, so products with them need no triples. */
    CASTOR_PUBLIC_WEIGHTS = 1,
    /* Loads a model even if it has unsupported operators. It can then only be inspected. */
    CASTOR_ALLOW_UNSUPPORTED = 2,
    /* Loads a model even if a weight is beyond the default range, for castor_model_calibrate. */
    CASTOR_WILL_CALIBRATE = 4
};

/* As `output_bits`: no fractional bits at all, so that float outputs are whole numbers. */
#define CASTOR_WHOLE_OUTPUTS (-1)

/* An output that stays with the parties, and is that input at the next step: see castor/stream.h.
 */
typedef struct castor_kept {
    const char *output, *input;
} castor_kept;

/* Set `size` to the struct's size. A field left zero takes its default. */
typedef struct castor_model_options {
    size_t size;
    int frac_bits;   /* of activations, from 12 to 22; by default 16 */
    unsigned flags;  /* those above */
    int output_bits; /* float outputs are multiples of 2^-output_bits; up to 40, by default 14 */
    bool strict;     /* a job that would end with a warning about its ranges fails instead */
    /* Constants of the file that the parties may see, which makes a job cheaper. */
    const char *const *public_names;
    size_t public_name_count;
    const castor_kept *kept; /* a model that has any runs only in streams */
    size_t kept_count;
} castor_model_options;

/* Reads an ONNX file, with any external data from inside its folder. `options` may be NULL, and no
 * pointer into it is kept. The caller owns *out. */
CASTOR_API castor_status castor_model_load_with(castor_model **out, const char *path,
                                                const castor_model_options *options);

/* The same for a model in memory, which can have no external data. Keeps no pointer to `bytes`. */
CASTOR_API castor_status castor_model_parse_with(castor_model **out, const void *bytes, size_t size,
                                                 const castor_model_options *options);

/* Short forms of those two, with the other options at their defaults. */
CASTOR_API castor_status castor_model_load(castor_model **out, const char *path, int frac_bits,
                                           unsigned flags);
CASTOR_API castor_status castor_model_parse(castor_model **out, const void *bytes, size_t size,
                                            int frac_bits, unsigned flags);

/* Gives each tensor a scale that suits the samples, and makes the model strict. The scales become
 * public. `samples` has one array for each input, or several such sets, whose shapes may differ.
 * Call it once, before the model is used, and then castor_model_check to see that the samples come
 * out right. On failure the model stays uncalibrated. */
CASTOR_API castor_status castor_model_calibrate(castor_model *self, const castor_array *samples,
                                                size_t count);

/* Wipes the weights. Accepts NULL. */
CASTOR_API void castor_model_free(castor_model *self);

/* Initializers that the file lists as inputs are weights, and do not count. Past the end, NULL. */
CASTOR_API size_t castor_model_input_count(const castor_model *self);
CASTOR_API size_t castor_model_output_count(const castor_model *self);
CASTOR_API const castor_port *castor_model_input(const castor_model *self, size_t index);
CASTOR_API const castor_port *castor_model_output(const castor_model *self, size_t index);

/* The integers or texts that name the columns of a ZipMap output, which belong to the model. NULL
 * for any other output, and for a stored model, since the names of classes are secret. */
CASTOR_API const castor_array *castor_model_map_keys(const castor_model *self, size_t index);

/* A node's operator, such as "Conv", and its name, which in a stored model is only its number.
 * Past the end, NULL. */
CASTOR_API size_t castor_model_node_count(const castor_model *self);
CASTOR_API const char *castor_model_node_type(const castor_model *self, size_t index);
CASTOR_API const char *castor_model_node_name(const castor_model *self, size_t index);

/* Describes the model as a JSON object, which the caller frees: its inputs and outputs, its
 * unsupported operators, all that will be public, its scales, and the cost of each node among
 * `parties`. `shapes` has one shape for each input, or is NULL. Free sizes in either count as 1. */
CASTOR_API castor_status castor_model_inspect(char **json, const castor_model *self,
                                              const castor_shape *shapes, int parties);

/* Runs the plan's arithmetic in the clear beside float64, on one array for each input. Fails with
 * CASTOR_INVALID, naming the input or node at fault, on a wrong shape, a value out of range or too
 * much error. Unless `json` is NULL it gets each node's headroom and error as a JSON object, which
 * the caller frees: also on failure, when it is NULL if the check could not get that far. */
CASTOR_API castor_status castor_model_check(char **json, const castor_model *self,
                                            const castor_array *inputs, size_t input_count);

/* Holds the `outputs` of a job on those inputs, one array for each, against float64. It fails as
 * castor_model_check does, and is quicker, since it simulates only if it finds a fault. */
CASTOR_API castor_status castor_model_check_outputs(const castor_model *self,
                                                    const castor_array *inputs, size_t input_count,
                                                    const castor_array *outputs);

#endif

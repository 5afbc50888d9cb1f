/* A job whose inputs are the caller's own buffers, in any element type. */
#include <stdlib.h>

#include "base/options.h"
#include "base/shape.h"
#include "base/status.h"
#include "client/client.h"
#include "io/elements.h"

static castor_status convert(castor_array *out, const castor_buffer *given, size_t size) {
    castor_buffer input;
    if (given->size != size)
        return FAIL(CASTOR_INVALID, "its `size` is not that of the first input");
    TRY(options_read(&input, sizeof input, given));
    size_t element = element_format_of(input.dtype).size;
    int64_t count = castor_shape_count(&input.shape);
    if (element == 0)
        return FAIL(CASTOR_INVALID, "%d is not a castor_dtype", (int)input.dtype);
    if (count < 0)
        return FAIL(CASTOR_INVALID, "its shape is impossible");
    if (input.bytes != (size_t)count * element)
        return FAIL(CASTOR_INVALID, "%s %s takes %zu bytes, not %zu",
                    castor_dtype_name(input.dtype), shape_format(&input.shape).text,
                    (size_t)count * element, input.bytes);
    if (count > 0 && !input.data)
        return FAIL(CASTOR_INVALID, "its data is NULL");
    TRY(castor_array_zeros(out, input.dtype, &input.shape));
    if (count > 0)
        elements_decode(out->values, input.data, (size_t)count, input.dtype);
    return CASTOR_OK;
}

/* The caller's structs may be older or newer than ours, and so lie closer or further apart. */
static castor_status convert_all(castor_array *out, const castor_buffer *inputs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const void *given = (const char *)inputs + i * inputs->size;
        castor_status status = convert(&out[i], given, inputs->size);
        if (status != CASTOR_OK)
            return FAIL(status, "input %zu: %s", i, castor_error());
    }
    return CASTOR_OK;
}

castor_status castor_client_run_buffers(castor_result **out, castor_client *self, const char *name,
                                        const castor_buffer *inputs, size_t input_count,
                                        const castor_run_options *options) {
    REFUSE_NULL_OUT(out);
    TRY(client_begin_call(self));
    if (input_count > 0)
        REFUSE_NULL(inputs);
    castor_array *arrays = calloc(input_count + !input_count, sizeof *arrays);
    if (!arrays)
        return FAIL_NO_MEMORY();
    castor_status status = convert_all(arrays, inputs, input_count);
    if (status == CASTOR_OK)
        status = client_run(out, self, name, arrays, input_count, options);
    for (size_t i = 0; i < input_count; i++)
        castor_array_free(&arrays[i]);
    free(arrays);
    return status;
}

#include "io/fit.h"

#include <inttypes.h>
#include <string.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"
#include "io/elements.h"

static castor_status fit_type(castor_array *self, castor_dtype dtype) {
    int64_t count = castor_shape_count(&self->shape);
    bool exact = self->dtype == dtype && dtype != CASTOR_INT64 && dtype != CASTOR_UINT64;
    for (int64_t i = 0; !exact && i < count; i++) {
        if (element_fit(&self->values[i], dtype))
            continue;
        castor_shape index = self->shape;
        for (int axis = 0; axis < index.rank; axis++)
            index.dims[axis] =
                i / shape_span(&self->shape, axis + 1, index.rank) % self->shape.dims[axis];
        if (self->dtype == dtype)
            return FAIL(CASTOR_INVALID, "the value at %s is out of range",
                        shape_format(&index).text);
        return FAIL(CASTOR_INVALID, "expected %s, found %s with a value at %s that does not fit it",
                    castor_dtype_name(dtype), castor_dtype_name(self->dtype),
                    shape_format(&index).text);
    }
    self->dtype = dtype;
    return CASTOR_OK;
}

/* With a question mark for each free size. */
static shape_text declared_text(const castor_shape *declared) {
    shape_text out = shape_format(declared);
    for (char *minus; (minus = strchr(out.text, '-'));) {
        const char *rest = minus + strcspn(minus, ",]");
        *minus = '?';
        memmove(minus + 1, rest, strlen(rest) + 1);
    }
    return out;
}

static bool matches(const castor_shape *shape, const castor_shape *declared) {
    bool same = shape->rank == declared->rank;
    for (int i = 0; same && i < shape->rank; i++)
        same = declared->dims[i] < 0 || declared->dims[i] == shape->dims[i];
    return same;
}

static castor_status fit_shape(castor_shape *self, const castor_shape *declared) {
    if (matches(self, declared))
        return CASTOR_OK;
    if (self->rank + 1 == declared->rank) {
        castor_shape batch = {declared->rank, {1}};
        memcpy(batch.dims + 1, self->dims, (size_t)self->rank * sizeof *self->dims);
        if (matches(&batch, declared)) {
            *self = batch;
            return CASTOR_OK;
        }
    }
    bool transposed = self->rank == 2 && matches(SHAPE(self->dims[1], self->dims[0]), declared);
    return FAIL(CASTOR_INVALID, "expected shape %s, found %s%s", declared_text(declared).text,
                shape_format(self).text, transposed ? ", which looks transposed" : "");
}

castor_status fit_array(castor_array *self, castor_dtype dtype, const castor_shape *declared) {
    bool text = self->dtype == CASTOR_TEXT;
    if (dtype && text != (dtype == CASTOR_TEXT))
        return FAIL(CASTOR_INVALID, "expected an array of %s, found %s",
                    text ? "real numbers" : "text", castor_dtype_name(self->dtype));
    castor_shape shape = self->shape;
    shape.rank -= text;
    if (declared)
        TRY(fit_shape(&shape, declared));
    if (text && shape.rank == CASTOR_MAX_RANK)
        return FAIL(CASTOR_INVALID, "text has at most %d axes", CASTOR_MAX_RANK - 1);
    if (text)
        shape.dims[shape.rank++] = self->shape.dims[self->shape.rank - 1];
    self->shape = shape;
    return dtype && !text ? fit_type(self, dtype) : CASTOR_OK;
}

/* The elements of one sample, with each free axis as 1. It stops growing past the limit. */
static int64_t sample_size(int *free_axes, const castor_shape *declared) {
    int64_t size = 1;
    *free_axes = 0;
    for (int i = 1; i < declared->rank; i++) {
        if (declared->dims[i] < 0)
            ++*free_axes;
        else if (__builtin_mul_overflow(size, declared->dims[i], &size))
            size = INT64_MAX;
    }
    return size;
}

size_t fit_columns(const castor_shape *declared) {
    int free_axes = 0;
    int64_t size = sample_size(&free_axes, declared);
    return free_axes || declared->rank == 1 ? 0 : (size_t)size;
}

/* Gives the declared shape to `samples` runs of `size` elements, if that is possible. */
static bool reshape(castor_shape *out, int64_t samples, int64_t size,
                    const castor_shape *declared) {
    int free_axes = 0;
    int64_t unit = sample_size(&free_axes, declared);
    if (free_axes > 1 || !unit || (free_axes ? size % unit != 0 : size != unit))
        return false;
    if (declared->rank ? declared->dims[0] >= 0 && declared->dims[0] != samples : samples != 1)
        return false;
    *out = *declared;
    for (int i = 0; i < out->rank; i++)
        if (out->dims[i] < 0)
            out->dims[i] = i ? size / unit : samples;
    return true;
}

/* Whether the table is one sample laid out in its own shape, as an image or a column may be. */
static bool is_one_sample(const castor_shape *table, const castor_shape *declared) {
    castor_shape sample = {0};
    for (int i = 1; i < declared->rank; i++)
        if (declared->dims[i] != 1)
            sample.dims[sample.rank++] = declared->dims[i];
    if (sample.rank == 1)
        return table->dims[1] == 1 && sample.dims[0] == table->dims[0];
    return sample.rank == 2 && sample.dims[1] >= 0 && matches(table, &sample);
}

castor_status fit_table_shape(castor_shape *self, const castor_shape *declared) {
    int64_t rows = self->dims[0], columns = self->dims[1];
    if (is_one_sample(self, declared) && reshape(self, 1, rows * columns, declared))
        return CASTOR_OK;
    if (reshape(self, rows, columns, declared) ||
        (declared->rank == 1 && rows == 1 && reshape(self, columns, 1, declared)))
        return CASTOR_OK;

    int free_axes = 0;
    int64_t size = sample_size(&free_axes, declared);
    const char *hint = "";
    if (free_axes > 1)
        hint = "; a table cannot say how long each free axis is, so use a .npy file";
    else if (!free_axes && rows == size && columns != size)
        hint = "; it looks transposed, and each row must be one sample";
    else if (!free_axes && columns == size + 1)
        hint = "; is one of them an id or a label?";
    return FAIL(CASTOR_INVALID,
                "expected rows of %s%" PRId64 " column%s for shape %s, found %" PRId64
                " row%s of %" PRId64 " column%s%s",
                free_axes ? "a multiple of " : "", size, size == 1 ? "" : "s",
                declared_text(declared).text, rows, rows == 1 ? "" : "s", columns,
                columns == 1 ? "" : "s", hint);
}

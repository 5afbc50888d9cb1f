#include "io/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/shape.h"
#include "base/status.h"
#include "base/util.h"
#include "castor/io.h"
#include "io/elements.h"
#include "io/text.h"

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, HEADER_LIMIT = 1 << 16, HEADER_ALIGNMENT = 64, WORD_BYTES = 24 };

typedef struct {
    char type[WORD_BYTES]; /* as in "<f4" */
    bool column_major;
    castor_shape shape;
    castor_dtype dtype;
    size_t element_size; /* more than the dtype's for a long double */
} header;

/* The header is a Python dictionary. */
typedef struct {
    const unsigned char *next, *end;
} cursor;

static bool take(cursor *self, const char *token) {
    while (self->next < self->end && isspace(*self->next))
        self->next++;
    size_t length = strlen(token);
    if ((size_t)(self->end - self->next) < length || memcmp(self->next, token, length) != 0)
        return false;
    self->next += length;
    return true;
}

static bool take_string(char out[WORD_BYTES], cursor *self) {
    if (!take(self, "'") && !take(self, "\""))
        return false;
    const unsigned char *close =
        memchr(self->next, self->next[-1], MIN((size_t)(self->end - self->next), WORD_BYTES));
    if (!close)
        return false;
    memcpy(out, self->next, (size_t)(close - self->next));
    out[close - self->next] = '\0';
    self->next = close + 1;
    return true;
}

static castor_status damaged(void) {
    return FAIL(CASTOR_INVALID, "its .npy header is damaged");
}

static castor_status take_shape(castor_shape *out, cursor *self) {
    *out = (castor_shape){0};
    if (!take(self, "("))
        return damaged();
    for (bool more = true; !take(self, ")"); more = take(self, ",")) {
        if (!more || self->next == self->end || !isdigit(*self->next))
            return damaged();
        if (out->rank == CASTOR_MAX_RANK)
            return FAIL(CASTOR_INVALID, "it has more axes than the limit of %d", CASTOR_MAX_RANK);
        int64_t size = 0;
        for (; self->next < self->end && isdigit(*self->next); self->next++)
            size = size < INT64_MAX / 10 ? size * 10 + (*self->next - '0') : INT64_MAX;
        out->dims[out->rank++] = size;
        take(self, "L"); /* as Python 2 wrote it */
    }
    return CASTOR_OK;
}

static castor_status take_entry(header *out, unsigned *seen, cursor *self) {
    char key[WORD_BYTES];
    if (!take_string(key, self) || !take(self, ":"))
        return damaged();
    if (strcmp(key, "shape") == 0) {
        *seen |= 1;
        return take_shape(&out->shape, self);
    }
    if (strcmp(key, "fortran_order") == 0) {
        *seen |= 2;
        out->column_major = take(self, "True");
        return out->column_major || take(self, "False") ? CASTOR_OK : damaged();
    }
    *seen |= 4;
    if (take(self, "["))
        return FAIL(CASTOR_INVALID, "expected an array of numbers, found one of records");
    return strcmp(key, "descr") == 0 && take_string(out->type, self) ? CASTOR_OK : damaged();
}

static const char *kind_name(char kind) {
    switch (kind) {
    case 'c':
        return "complex numbers";
    case 'O':
        return "Python objects, which astype(float) or astype(str) converts";
    case 'S':
        return "bytes, which astype(str) turns into text";
    case 'M':
    case 'm':
        return "times";
    default:
        return "another type";
    }
}

static castor_status find_type(header *self) {
    const char *code = self->type + (self->type[0] && strchr("<>|=", self->type[0]));
    char *end = NULL;
    self->element_size = *code ? strtoul(code + 1, &end, 10) : 0;
    if (*code == 'U' && !*end && self->shape.rank < CASTOR_MAX_RANK &&
        self->element_size <= (size_t)CASTOR_MAX_INPUT_ELEMENTS) {
        self->shape.dims[self->shape.rank++] = (int64_t)self->element_size;
        self->dtype = CASTOR_TEXT;
        self->element_size = element_format_of(CASTOR_TEXT).size;
        return CASTOR_OK;
    }
    bool extended = *code == 'f' && self->element_size == sizeof(long double);
    for (castor_dtype dtype = CASTOR_FLOAT32; end && !*end && castor_dtype_name(dtype); dtype++) {
        element_format format = element_format_of(dtype);
        self->dtype = dtype;
        if (format.kind == *code && dtype != CASTOR_TEXT &&
            format.size == (extended ? sizeof(double) : self->element_size))
            return CASTOR_OK;
    }
    return FAIL(CASTOR_INVALID, "expected an array of real numbers or text, found %s ('%s')",
                kind_name(*code), self->type);
}

/* *start is where the data begins. */
static castor_status read_header(header *out, size_t *start, const unsigned char *bytes,
                                 size_t size) {
    if (!npy_has_magic(bytes, size))
        return FAIL(CASTOR_INVALID, "it is not a .npy file%s",
                    size > 2 && memcmp(bytes, "PK", 2) == 0 ? ", but an archive such as .npz" : "");
    if (size < MAGIC_BYTES + 6)
        return FAIL(CASTOR_INVALID, "it is cut off within its header");
    int version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return FAIL(CASTOR_INVALID, "version %d of the .npy format is not supported", version);
    size_t length = 0, length_bytes = version == 1 ? 2 : 4, first = MAGIC_BYTES + 2 + length_bytes;
    memcpy(&length, bytes + MAGIC_BYTES + 2, length_bytes);
    if (length > HEADER_LIMIT)
        return FAIL(CASTOR_INVALID, "its header is over the limit of %d bytes", HEADER_LIMIT);
    *start = first + length;
    if (*start > size)
        return FAIL(CASTOR_INVALID, "it is cut off within its header");

    cursor text = {bytes + first, bytes + *start};
    unsigned seen = 0;
    if (!take(&text, "{"))
        return damaged();
    for (bool more = true; !take(&text, "}"); more = take(&text, ","))
        TRY(more ? take_entry(out, &seen, &text) : damaged());
    return seen == 7 ? find_type(out) : damaged();
}

static double decode_one(const unsigned char *bytes, const header *about) {
    unsigned char ordered[sizeof(long double)] = {0};
    for (size_t i = 0; i < about->element_size; i++)
        ordered[i] = bytes[about->type[0] == '>' ? about->element_size - 1 - i : i];
    if (about->element_size > sizeof(double)) {
        long double extended = 0;
        memcpy(&extended, ordered, sizeof extended);
        return (double)extended;
    }
    double value = 0;
    elements_decode(&value, ordered, 1, about->dtype);
    return value;
}

/* Visits the elements in row-major order, wherever each is stored. */
static void gather(double *out, const unsigned char *data, size_t count, const header *about) {
    const castor_shape *shape = &about->shape;
    int64_t strides[CASTOR_MAX_RANK], index[CASTOR_MAX_RANK] = {0}, place = 0;
    shape_strides(strides, shape);
    /* A text's characters stay together in either order. */
    int axes = shape->rank - (about->dtype == CASTOR_TEXT);
    for (int axis = 0; about->column_major && axis < axes; axis++)
        strides[axis] = shape_span(shape, 0, axis) * shape_span(shape, axes, shape->rank);
    for (size_t i = 0; i < count; i++) {
        out[i] = decode_one(data + (size_t)place * about->element_size, about);
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            place += strides[axis];
            if (++index[axis] < shape->dims[axis])
                break;
            place -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
}

bool npy_has_magic(const unsigned char *bytes, size_t size) {
    return size >= MAGIC_BYTES && memcmp(bytes, MAGIC, MAGIC_BYTES) == 0;
}

castor_status npy_decode(castor_array *out, const unsigned char *bytes, size_t size) {
    *out = (castor_array){0};
    header about = {0};
    size_t start = 0;
    TRY(read_header(&about, &start, bytes, size));
    int64_t count = castor_shape_count(&about.shape);
    if (count < 0 || count > CASTOR_MAX_INPUT_ELEMENTS)
        return FAIL(CASTOR_INVALID, "its shape %s is over the limit of %" PRId64 " elements",
                    shape_format(&about.shape).text, CASTOR_MAX_INPUT_ELEMENTS);
    size_t needed = (size_t)count * about.element_size;
    if (size - start != needed)
        return FAIL(CASTOR_INVALID, "it %s: %s %s takes %zu bytes, but %zu follow the header",
                    size - start < needed ? "is cut off" : "holds more than one array's data",
                    castor_dtype_name(about.dtype), shape_format(&about.shape).text, needed,
                    size - start);
    TRY(castor_array_zeros(out, about.dtype, &about.shape));
    if (about.column_major || about.type[0] == '>' || about.element_size > sizeof(double))
        gather(out->values, bytes + start, (size_t)count, &about);
    else
        elements_decode(out->values, bytes + start, (size_t)count, about.dtype);
    return CASTOR_OK;
}

static void write_header(FILE *stream, char kind, size_t size, const castor_shape *shape) {
    shape_text dims = shape_format(shape);
    char text[sizeof dims + 100];
    int length = snprintf(text, sizeof text,
                          "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (%.*s%s), }",
                          size == 1 && kind != 'U' ? '|' : '<', kind, size,
                          (int)strlen(dims.text) - 2, dims.text + 1, shape->rank == 1 ? "," : "");
    int before = MAGIC_BYTES + 4;
    int padded = (int)round_up((size_t)before + (size_t)length + 1, HEADER_ALIGNMENT) - before;
    fprintf(stream, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 0xff, padded >> 8, padded - 1, text);
}

static void write_values(FILE *stream, const double *values, size_t count, castor_dtype dtype) {
    uint64_t buffer[512];
    for (size_t done = 0; done < count; done += COUNT_OF(buffer)) {
        size_t part = MIN(count - done, COUNT_OF(buffer));
        elements_encode(buffer, values + done, part, dtype);
        fwrite(buffer, element_format_of(dtype).size, part, stream);
    }
    sodium_memzero(buffer, sizeof buffer);
}

static void write_text(FILE *stream, const castor_array *array) {
    castor_shape shape = array->shape;
    size_t room = (size_t)shape.dims[--shape.rank], width = 1;
    size_t count = (size_t)castor_shape_count(&shape);
    for (size_t i = 0; i < count * room; i++)
        if (array->values[i] != 0)
            width = MAX(width, i % room + 1);
    write_header(stream, 'U', width, &shape);
    for (size_t i = 0; i < count; i++)
        write_values(stream, room ? array->values + i * room : &(double){0}, width, CASTOR_TEXT);
}

void npy_write_texts(FILE *stream, const char *const *texts, size_t count) {
    size_t width = 1;
    for (size_t i = 0; i < count; i++)
        width = MAX(width, utf8_decode(NULL, texts[i]));
    write_header(stream, 'U', width, SHAPE((int64_t)count));
    for (size_t i = 0; i < count; i++) {
        const char *rest = texts[i];
        for (size_t k = 0; k < width; k++)
            fwrite(&(uint32_t){*rest ? utf8_next(&rest) : 0}, sizeof(uint32_t), 1, stream);
    }
}

castor_status npy_write(FILE *stream, const castor_array *array) {
    element_format format = element_format_of(array->dtype);
    int64_t count = castor_shape_count(&array->shape);
    if (!format.size || count < 0 || (array->dtype == CASTOR_TEXT && array->shape.rank == 0))
        return FAIL(CASTOR_INVALID, "an array to be written has an invalid type or shape");
    if (array->dtype == CASTOR_TEXT) {
        write_text(stream, array);
        return CASTOR_OK;
    }
    write_header(stream, format.kind, format.size, &array->shape);
    write_values(stream, array->values, (size_t)count, array->dtype);
    return CASTOR_OK;
}

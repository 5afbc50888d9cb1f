#include "session/variable.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "session/session.h"

/* The pool may always hold this much. Tiny variables count as larger, which bounds their number. */
enum { POOL_BYTES = 256 << 20, LEAST_CHARGE = 16 << 10 };

static size_t charge(const variable *self) {
    return MAX(self->words->storage->bytes, LEAST_CHARGE);
}

static void pool_remove(variable_pool *self, variable *unused) {
    TAILQ_REMOVE(&self->idle, unused, link);
    self->idle_bytes -= charge(unused);
}

static void pool_trim(variable_pool *self, size_t bytes) {
    for (variable *oldest = TAILQ_LAST(&self->idle, variable_list), *next = NULL;
         oldest && self->idle_bytes > bytes; oldest = next) {
        next = TAILQ_PREV(oldest, variable_list, link);
        pool_remove(self, oldest);
        castor_tensor_free(oldest->words);
        free(oldest);
    }
}

void variable_pool_drain(variable_pool *self) {
    pool_trim(self, 0);
}

static variable *pool_take(variable_pool *self, castor_device *device, const castor_shape *shape) {
    size_t bytes = (size_t)MAX(castor_shape_count(shape), 1) * sizeof(uint64_t);
    variable *unused = NULL;
    TAILQ_FOREACH(unused, &self->idle, link) {
        if (unused->words->storage->bytes != bytes ||
            !castor_device_equal(variable_device(unused), device))
            continue;
        pool_remove(self, unused);
        unused->words->shape = *shape;
        shape_strides(unused->words->strides, shape);
        break;
    }
    return unused;
}

static castor_status allocate_words(castor_tensor **out, castor_session *session,
                                    castor_device *device, const castor_shape *shape) {
    pool_trim(&session->pool, MAX(session->pool.peak_bytes, POOL_BYTES));
    session->own.allocations++;
    castor_status status = castor_tensor_empty(out, shape, device);
    if (status != CASTOR_NO_MEMORY)
        return status;
    variable_pool_drain(&session->pool);
    return castor_tensor_empty(out, shape, device);
}

castor_status variable_create(variable **out, castor_session *session, castor_device *device,
                              const castor_shape *shape, number_format format, unsigned ordinal) {
    *out = NULL;
    TRY(device_check(device));
    TRY(tensor_check_shape(shape));
    variable *self = pool_take(&session->pool, device, shape);
    castor_tensor *words = self ? self->words : NULL;
    if (!self) {
        TRY(allocate_words(&words, session, device, shape));
        self = malloc(sizeof *self);
    }
    if (!self) {
        castor_tensor_free(words);
        return FAIL_NO_MEMORY();
    }
    *self = (variable){.session = session,
                       .words = words,
                       .format = format,
                       .id = 2 * session->calls + ordinal,
                       .references = 1};
    session->pool.used_bytes += charge(self);
    session->pool.peak_bytes = MAX(session->pool.peak_bytes, session->pool.used_bytes);
    *out = self;
    return CASTOR_OK;
}

castor_status variable_create_zeros(variable **out, castor_session *session, castor_device *device,
                                    const castor_shape *shape, number_format format) {
    TRY(variable_create(out, session, device, shape, format, 0));
    castor_status status = variable_fill(*out, NULL);
    if (status != CASTOR_OK) {
        variable_release(*out);
        *out = NULL;
    }
    return status;
}

void variable_release(variable *self) {
    for (; self && --self->references == 0; self = self->gradient) {
        variable_pool *pool = &self->session->pool;
        variable_forget_values(self);
        pool->used_bytes -= charge(self);
        pool->idle_bytes += charge(self);
        TAILQ_INSERT_HEAD(&pool->idle, self, link);
    }
}

void variable_forget_values(variable *self) {
    free(self->known);
    self->known = NULL;
}

void variable_changed(variable *self) {
    self->version++;
    variable_forget_values(self);
}

castor_status variable_fill(variable *self, const uint64_t *host) {
    device_queue *on = NULL;
    TRY(session_queue(&on, self->session, variable_device(self)));
    if (host)
        on->queue->ops->upload(on->queue, tensor_words(self->words), host,
                               tensor_bytes(self->words));
    else
        on->queue->ops->zero(on->queue, tensor_words(self->words), tensor_bytes(self->words));
    variable_changed(self);
    return session_commit(self->session, on->queue->ops->sync(on->queue));
}

castor_status variable_gradient(variable **out, variable *self) {
    if (!self->gradient) {
        TRY(variable_create_zeros(&self->gradient, self->session, variable_device(self),
                                  &self->words->shape,
                                  (number_format){CASTOR_FLOAT64, FINE_FRAC_BITS}));
        /* One party may ask for it earlier than another. */
        self->gradient->id = self->id + ((uint64_t)1 << 56);
    }
    *out = self->gradient;
    return CASTOR_OK;
}

castor_status variables_move(variable *const *variables, size_t count, castor_device *device) {
    castor_tensor **copies = calloc(MAX(count, 1), sizeof(castor_tensor *));
    if (!copies)
        return FAIL_NO_MEMORY();
    castor_status status = CASTOR_OK;
    for (size_t i = 0; status == CASTOR_OK && i < count; i++)
        if (variables[i] && !castor_device_equal(variable_device(variables[i]), device))
            status = castor_tensor_to(&copies[i], variables[i]->words, device);
    for (size_t i = 0; i < count; i++) {
        castor_tensor *unwanted = copies[i];
        if (status == CASTOR_OK && variables[i] && copies[i]) {
            unwanted = variables[i]->words;
            variables[i]->words = copies[i];
            variables[i]->session->own.allocations++;
        }
        castor_tensor_free(unwanted);
    }
    free((void *)copies);
    return status;
}

view view_whole(variable *whole) {
    return (view){whole, whole->version, *whole->words};
}

view view_now(const view *seen) {
    return (view){seen->variable, seen->variable->version, seen->layout};
}

castor_tensor view_tensor(const view *seen) {
    castor_tensor tensor = seen->layout;
    tensor.storage = seen->variable->words->storage;
    return tensor;
}

bool view_equal(const view *a, const view *b) {
    size_t stride_bytes = (size_t)a->layout.shape.rank * sizeof(int64_t);
    return a->variable == b->variable && a->version == b->version &&
           a->layout.offset == b->layout.offset &&
           shape_equal(&a->layout.shape, &b->layout.shape) &&
           memcmp(a->layout.strides, b->layout.strides, stride_bytes) == 0;
}

void view_hash_layout(crypto_generichash_state *state, const view *seen) {
    const castor_tensor *layout = &seen->layout;
    int64_t words[2 + 2 * CASTOR_MAX_RANK] = {layout->offset, layout->shape.rank};
    size_t count = 2;
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        words[count++] = layout->shape.dims[axis];
        words[count++] = layout->strides[axis];
    }
    crypto_generichash_update(state, (const uint8_t *)words, count * sizeof *words);
}

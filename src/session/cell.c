#include "session/cell.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "session/session.h"

/* The pool may always hold this much. Tiny cells count as larger, which bounds their number. */
enum { POOL_BYTES = 256 << 20, LEAST_CHARGE = 16 << 10 };

static size_t charge(const cell *self) {
    return MAX(self->words->storage->bytes, LEAST_CHARGE);
}

static void pool_remove(cell_pool *self, cell *spare) {
    TAILQ_REMOVE(&self->spares, spare, link);
    self->spare_bytes -= charge(spare);
}

static void pool_trim(cell_pool *self, size_t bytes) {
    for (cell *oldest = TAILQ_LAST(&self->spares, cell_list), *next = NULL;
         oldest && self->spare_bytes > bytes; oldest = next) {
        next = TAILQ_PREV(oldest, cell_list, link);
        pool_remove(self, oldest);
        castor_tensor_free(oldest->words);
        free(oldest);
    }
}

void cell_pool_drain(cell_pool *self) {
    pool_trim(self, 0);
}

static cell *pool_take(cell_pool *self, castor_device *device, const castor_shape *shape) {
    size_t bytes = (size_t)MAX(castor_shape_count(shape), 1) * sizeof(uint64_t);
    cell *spare = NULL;
    TAILQ_FOREACH(spare, &self->spares, link) {
        if (spare->words->storage->bytes != bytes ||
            !castor_device_equal(cell_device(spare), device))
            continue;
        pool_remove(self, spare);
        spare->words->shape = *shape;
        shape_strides(spare->words->strides, shape);
        break;
    }
    return spare;
}

static castor_status allocate_words(castor_tensor **out, castor_session *session,
                                    castor_device *device, const castor_shape *shape) {
    pool_trim(&session->pool, MAX(session->pool.peak_bytes, POOL_BYTES));
    session->own.allocations++;
    castor_status status = castor_tensor_empty(out, shape, device);
    if (status != CASTOR_NO_MEMORY)
        return status;
    cell_pool_drain(&session->pool);
    return castor_tensor_empty(out, shape, device);
}

castor_status cell_create(cell **out, castor_session *session, castor_device *device,
                          const castor_shape *shape, number_format format, unsigned ordinal) {
    *out = NULL;
    TRY(tensor_check_shape(shape));
    cell *self = pool_take(&session->pool, device, shape);
    castor_tensor *words = self ? self->words : NULL;
    if (!self) {
        TRY(allocate_words(&words, session, device, shape));
        self = malloc(sizeof *self);
    }
    if (!self) {
        castor_tensor_free(words);
        return FAIL_NO_MEMORY();
    }
    *self = (cell){.session = session,
                   .words = words,
                   .format = format,
                   .id = 2 * session->calls + ordinal,
                   .references = 1};
    session->pool.used_bytes += charge(self);
    session->pool.peak_bytes = MAX(session->pool.peak_bytes, session->pool.used_bytes);
    *out = self;
    return CASTOR_OK;
}

castor_status cell_create_zeros(cell **out, castor_session *session, castor_device *device,
                                const castor_shape *shape, number_format format) {
    TRY(cell_create(out, session, device, shape, format, 0));
    castor_status status = cell_fill(*out, NULL);
    if (status != CASTOR_OK) {
        cell_release(*out);
        *out = NULL;
    }
    return status;
}

void cell_release(cell *self) {
    for (; self && --self->references == 0; self = self->gradient) {
        cell_pool *pool = &self->session->pool;
        cell_forget_values(self);
        pool->used_bytes -= charge(self);
        pool->spare_bytes += charge(self);
        TAILQ_INSERT_HEAD(&pool->spares, self, link);
    }
}

void cell_forget_values(cell *self) {
    free(self->known);
    self->known = NULL;
}

void cell_touch(cell *self) {
    self->version++;
    cell_forget_values(self);
}

castor_status cell_fill(cell *self, const uint64_t *host) {
    lane *on = NULL;
    TRY(session_lane(&on, self->session, cell_device(self)));
    if (host)
        on->queue->ops->upload(on->queue, tensor_words(self->words), host,
                               tensor_bytes(self->words));
    else
        on->queue->ops->zero(on->queue, tensor_words(self->words), tensor_bytes(self->words));
    cell_touch(self);
    return session_commit(self->session, on->queue->ops->sync(on->queue));
}

castor_status cell_gradient(cell **out, cell *self) {
    if (!self->gradient) {
        TRY(cell_create_zeros(&self->gradient, self->session, cell_device(self),
                              &self->words->shape,
                              (number_format){CASTOR_FLOAT64, FINE_FRAC_BITS}));
        /* One party may ask for it earlier than another. */
        self->gradient->id = self->id + ((uint64_t)1 << 56);
    }
    *out = self->gradient;
    return CASTOR_OK;
}

castor_status cells_move(cell *const *cells, size_t count, castor_device *device) {
    castor_tensor **copies = calloc(MAX(count, 1), sizeof(castor_tensor *));
    if (!copies)
        return FAIL_NO_MEMORY();
    castor_status status = CASTOR_OK;
    for (size_t i = 0; status == CASTOR_OK && i < count; i++)
        if (cells[i] && !castor_device_equal(cell_device(cells[i]), device))
            status = castor_tensor_to(&copies[i], cells[i]->words, device);
    for (size_t i = 0; i < count; i++) {
        castor_tensor *unwanted = copies[i];
        if (status == CASTOR_OK && cells[i] && copies[i]) {
            unwanted = cells[i]->words;
            cells[i]->words = copies[i];
            cells[i]->session->own.allocations++;
        }
        castor_tensor_free(unwanted);
    }
    free((void *)copies);
    return status;
}

view view_whole(cell *whole) {
    return (view){whole, whole->version, *whole->words};
}

view view_now(const view *seen) {
    return (view){seen->cell, seen->cell->version, seen->layout};
}

castor_tensor view_tensor(const view *seen) {
    castor_tensor tensor = seen->layout;
    tensor.storage = seen->cell->words->storage;
    return tensor;
}

bool view_equal(const view *a, const view *b) {
    size_t stride_bytes = (size_t)a->layout.shape.rank * sizeof(int64_t);
    return a->cell == b->cell && a->version == b->version && a->layout.offset == b->layout.offset &&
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

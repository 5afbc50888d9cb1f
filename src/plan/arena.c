#include "plan/arena.h"

#include <string.h>

#include "base/status.h"
#include "base/util.h"
#include "plan/route.h"
#include "plan/sequence.h"
#include "protocol/product.h"

#define FOR_GOOD SIZE_MAX

bool role_holds(int role, int parties, holding held) {
    if (role == ROLE_DEALER)
        return held != HELD_OPENED && held != HELD_SHARE;
    if (held == HELD_SIDE_MASK)
        return !has_sides(parties);
    return held != HELD_DEALER || role == ROLE_SIMULATION;
}

typedef struct {
    size_t offset, bytes, last_step;
} block;

typedef struct {
    arena_layout *layout;
    block *blocks; /* in use, by offset */
    size_t count, live;
} packer;

/* Takes the smallest gap that fits, or else the end. */
static size_t place(packer *self, size_t bytes, size_t last_step) {
    size_t best = self->count, best_gap = SIZE_MAX, end = 0, offset = 0;
    for (size_t i = 0; i < self->count; i++) {
        size_t gap = self->blocks[i].offset - end;
        if (gap >= bytes && gap < best_gap) {
            best = i;
            best_gap = gap;
            offset = end;
        }
        end = self->blocks[i].offset + self->blocks[i].bytes;
    }
    if (best == self->count)
        offset = end;
    memmove(self->blocks + best + 1, self->blocks + best, (self->count++ - best) * sizeof(block));
    self->blocks[best] = (block){offset, bytes, last_step};
    self->live += bytes;
    self->layout->bytes = MAX(self->layout->bytes, offset + bytes);
    return offset;
}

static void release_before(packer *self, size_t at) {
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++)
        if (self->blocks[i].last_step >= at)
            self->blocks[kept++] = self->blocks[i];
        else
            self->live -= self->blocks[i].bytes;
    self->count = kept;
}

static size_t tensor_bytes(const plan_tensor *t) {
    return word_rows(t->count) * ROW_BYTES;
}

/* The buffers and the constants last for good, so they go first, as one block. */
static void place_fixed(packer *self, const plan *p, size_t chunk_bytes, int parties, int role) {
    arena_layout *out = self->layout;
    size_t longest = 0;
    for (size_t at = 0; at < p->step_count; at++)
        longest = MAX(longest, step_stream_bytes(&p->steps[at]));
    for (size_t i = 0; i < p->output_count; i++)
        longest = MAX(longest, tensor_bytes(&p->tensors[p->outputs[i].tensor]));
    out->buffers = role == ROLE_DEALER ? (size_t)parties : 2;
    out->buffer_bytes = round_up(MAX(MIN(longest, chunk_bytes), LARGEST_RECORD), ROW_BYTES);
    size_t end = out->buffers * out->buffer_bytes;
    for (size_t id = 1; id < p->tensor_count; id++)
        if (p->tensors[id].source == FROM_CONSTANT) {
            out->tensors[id] = end;
            end += tensor_bytes(&p->tensors[id]);
        }
    place(self, end, FOR_GOOD);
}

static void place_round(packer *self, const plan *p, const size_t *last_use, size_t first,
                        size_t end, int parties, int role) {
    arena_layout *out = self->layout;
    size_t area = 0;
    release_before(self, first);
    for (const step *s = p->steps + first; s < p->steps + end; s++) {
        for (const tensor_id *id = s->out; id < s->out + STEP_OUTPUTS; id++)
            if (*id && role_holds(role, parties, p->tensors[*id].held) && !step_extends_cache(p, s))
                out->tensors[*id] = place(self, tensor_bytes(&p->tensors[*id]), last_use[*id]);
        if (s->kind == STEP_OPEN && role != ROLE_DEALER)
            area += route_of(s, parties).area_bytes;
    }
    if (area)
        out->areas[first] = place(self, area, first);
    out->largest_area = MAX(out->largest_area, area);
    out->most_openings = MAX(out->most_openings, end - first);
    for (size_t at = first; at < end; at++)
        out->live[at] = self->live;
}

castor_status arena_lay_out(arena_layout *out, region *memory, const plan *p, size_t chunk_bytes,
                            int parties, int role) {
    *out = (arena_layout){
        .tensors = region_alloc(memory, p->tensor_count, sizeof(size_t)),
        .areas = region_alloc(memory, p->step_count, sizeof(size_t)),
        .live = region_alloc(memory, p->step_count, sizeof(size_t)),
    };
    packer self = {.layout = out,
                   .blocks = region_alloc(memory, p->tensor_count + 2, sizeof(block))};
    size_t *last_use = region_alloc(memory, p->tensor_count, sizeof *last_use);
    if (!out->tensors || !out->areas || !out->live || !self.blocks || !last_use)
        return CASTOR_NO_MEMORY;

    for (size_t at = 0; at < p->step_count; at++)
        for (int i = 0; i < STEP_INPUTS; i++)
            last_use[p->steps[at].in[i]] = at;
    for (size_t i = 0; i < p->output_count; i++)
        last_use[p->outputs[i].tensor] = FOR_GOOD;

    place_fixed(&self, p, chunk_bytes, parties, role);
    for (size_t id = 1; id < p->tensor_count; id++)
        if (p->tensors[id].source == FROM_INPUT && role != ROLE_DEALER)
            out->tensors[id] = place(&self, tensor_bytes(&p->tensors[id]), last_use[id]);
    for (size_t first = 0, end = 0; first < p->step_count; first = end) {
        end = round_end(p, first);
        place_round(&self, p, last_use, first, end, parties, role);
    }
    return CASTOR_OK;
}

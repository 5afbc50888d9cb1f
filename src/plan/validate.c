/* Plans arrive over the network, and kernels trust their arguments. This stands between the two. */
#include <stdlib.h>

#include "base/shape.h"
#include "base/status.h"
#include "plan/step.h"

static bool between(int64_t number, int64_t lowest, int64_t highest) {
    return lowest <= number && number <= highest;
}

static bool sized(const plan *p, tensor_id id, int64_t count) {
    return id == 0 || p->tensors[id].count == count;
}

/* Whether a strided walk over `shape` stays inside a tensor. */
static bool inside(const plan *p, tensor_id id, int64_t offset, const castor_shape *shape,
                   const int64_t *strides) {
    if (id == 0)
        return true;
    int64_t count = p->tensors[id].count, low = offset, high = offset;
    if (castor_shape_count(shape) <= 0 || !between(offset, 0, count - 1))
        return false;
    for (int i = 0; i < shape->rank; i++) {
        int64_t reach = count / (shape->dims[i] > 1 ? shape->dims[i] - 1 : 1);
        if (!between(strides[i], -reach, reach))
            return false;
        *(strides[i] < 0 ? &low : &high) += strides[i] * (shape->dims[i] - 1);
    }
    return low >= 0 && high < count;
}

/* The operands alternate between the layouts of a and of b. */
static bool operands_inside(const plan *p, const step *s, const castor_shape *a_shape,
                            const int64_t *a, const castor_shape *b_shape, const int64_t *b) {
    for (int i = 0; i < STEP_INPUTS; i += 2)
        if (!inside(p, s->in[i], s->params.a_offset, a_shape, a) ||
            !inside(p, s->in[i + 1], s->params.b_offset, b_shape, b))
            return false;
    return true;
}

static bool walk_is_sound(const plan *p, const step *s, const walk *w) {
    if (!between(w->rank, 0, CASTOR_MAX_RANK))
        return false;
    castor_shape shape = {.rank = (int)w->rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = w->dims[i];
    return sized(p, s->out[0], castor_shape_count(&shape)) &&
           inside(p, s->out[0], 0, &shape, w->out) &&
           operands_inside(p, s, &shape, w->a, &shape, w->b);
}

static bool gemm_is_sound(const plan *p, const step *s, const gemm_params *g) {
    return sized(p, s->out[0], castor_shape_count(SHAPE(g->batch[0], g->batch[1], g->m, g->n))) &&
           operands_inside(p, s, SHAPE(g->batch[0], g->batch[1], g->m, g->k), g->a,
                           SHAPE(g->batch[0], g->batch[1], g->k, g->n), g->b);
}

static bool conv_is_sound(const plan *p, const step *s, const conv_params *c) {
    enum { REACH = 1 << 24 };
    for (int i = 0; i < CONV_AXES; i++)
        if (!between(c->stride[i], 1, REACH) || !between(c->dilation[i], 1, REACH) ||
            !between(c->pad[i], -REACH, REACH))
            return false;
    if (c->groups < 1 || c->channels % c->groups || c->filters % c->groups)
        return false;
    int64_t images =
        castor_shape_count(SHAPE(c->images, c->channels, c->in[0], c->in[1], c->in[2]));
    int64_t filters = castor_shape_count(
        SHAPE(c->filters, c->channels / c->groups, c->window[0], c->window[1], c->window[2]));
    int64_t out = castor_shape_count(SHAPE(c->images, c->filters, c->out[0], c->out[1], c->out[2]));
    static const int64_t dense[] = {1};
    return sized(p, s->out[0], out) &&
           operands_inside(p, s, SHAPE(images), dense, SHAPE(filters), dense);
}

static bool axis_is_sound(const plan *p, const step *s, const axis_params *a) {
    if (castor_shape_count(SHAPE(a->outer, a->length, s->kind == STEP_JOIN ? 1 : a->inner)) <= 0 ||
        castor_shape_count(SHAPE(a->outer, a->inner)) <= 0 || s->params.a_offset ||
        s->params.b_offset)
        return false;
    if (s->kind == STEP_JOIN)
        return sized(p, s->in[0], a->outer * a->length) &&
               sized(p, s->in[1], a->outer * a->inner) &&
               sized(p, s->out[0], a->outer * (a->length + a->inner));
    int64_t taken = s->kind == STEP_TAKE ? p->tensors[s->in[1]].count : 1;
    return sized(p, s->in[0], a->outer * a->length * a->inner) &&
           sized(p, s->out[0], castor_shape_count(SHAPE(a->outer, taken, a->inner)));
}

/* The words of one bit plane for each of a step's limits. */
static int64_t planes(const element_params *e) {
    return (int64_t)plane_rows(e->count) * ROW_LANES * e->terms;
}

static bool level_is_sound(const plan *p, const tensor_id *level, const element_params *e,
                           int64_t nodes) {
    return sized(p, level[0], planes(e) * opened_planes(nodes)) &&
           sized(p, level[1], planes(e) * group_count(nodes));
}

static bool element_is_sound(const plan *p, const step *s, const element_params *e) {
    if (!between(e->count, 1, CASTOR_MAX_ELEMENTS) || !between(e->width, 0, 64) || e->width % 8 ||
        !between(e->shift, 0, 63) || !between(e->bits, 0, 63) || !between(e->terms, 0, MAX_TERMS))
        return false;
    bool opening = sized(p, s->in[0], e->count) && sized(p, s->in[1], e->count);
    bool result = sized(p, s->out[0], e->count) && sized(p, s->out[1], e->count);
    switch (s->kind) {
    case STEP_OPEN:
        return opening && result && (e->width || p->tensors[s->in[0]].held == HELD_SHARE);
    case STEP_DIGITS:
        return opening && e->bits > 0 && e->shift + e->bits < e->width && e->terms > 0 &&
               sized(p, s->in[2], e->terms) && level_is_sound(p, s->out, e, digit_count(e->bits));
    case STEP_MERGE:
        return between(e->first, 2, 64) && e->terms > 0 &&
               level_is_sound(p, s->in + 1, e, e->first) &&
               sized(p, s->in[0], p->tensors[s->in[1]].count) &&
               level_is_sound(p, s->out, e, group_count(e->first));
    case STEP_SELECT:
        return opening && result && e->shift + 2 <= e->width &&
               between(e->first, -1, e->terms - 1) && between(e->second, -1, e->terms - 1) &&
               (!e->terms || (s->in[2] && s->in[3])) && sized(p, s->in[2], planes(e)) &&
               sized(p, s->in[3], planes(e));
    case STEP_STAIRS:
        return result && e->terms > 0 && sized(p, s->in[0], planes(e)) &&
               sized(p, s->in[1], planes(e)) && sized(p, s->in[2], 2 * e->terms + 2);
    case STEP_WAVES:
        return opening && result && e->width > 0 && e->terms > 0 &&
               sized(p, s->in[2], 2 * e->terms);
    case STEP_EXPONENTIAL:
        return opening && result && e->shift > 0 && between(e->shift - e->bits, 0, 4) &&
               e->terms > 0 && between(e->first, 0, 61) && between(e->second, 0, 61);
    case STEP_ONE_HOT:
        return opening && between(e->bits, 3, 30) && sized(p, s->out[0], e->count << e->bits);
    default:
        return opening && result;
    }
}

static bool operands_allowed(const plan *p, const tensor_id *ids, const uint8_t *allowed,
                             int count) {
    for (int i = 0; i < count; i++) {
        if (!between(ids[i], 0, (int64_t)p->tensor_count - 1))
            return false;
        if (ids[i] ? !(allowed[i] >> p->tensors[ids[i]].held & 1) : allowed[i] >> HELD_KINDS)
            return false;
    }
    return true;
}

bool step_is_sound(const plan *self, const step *s) {
    if (!between(s->kind, 0, STEP_KINDS - 1) ||
        !operands_allowed(self, s->out, type_of(s)->out, STEP_OUTPUTS) ||
        !operands_allowed(self, s->in, type_of(s)->in, STEP_INPUTS))
        return false;
    if (type_of(s)->family == FAMILY_PRODUCT) {
        bool split = self->tensors[s->out[0]].held == HELD_SPLIT;
        if (!s->in[2] != !s->in[3] || !s->in[4] == split || !s->in[5] == split)
            return false;
    }
    switch (s->kind) {
    case STEP_COMBINE:
        return walk_is_sound(self, s, &s->params.combine.walk);
    case STEP_MULTIPLY:
        return walk_is_sound(self, s, &s->params.multiply);
    case STEP_GEMM:
        return gemm_is_sound(self, s, &s->params.gemm);
    case STEP_CONV:
        return conv_is_sound(self, s, &s->params.conv);
    case STEP_JOIN:
    case STEP_TAKE:
    case STEP_SUM:
        return axis_is_sound(self, s, &s->params.axis);
    default:
        return element_is_sound(self, s, &s->params.element);
    }
}

static bool tensor_is_sound(const plan_tensor *t) {
    static const holding by_source[FROM_KINDS] = {
        [FROM_INPUT] = HELD_SHARE,
        [FROM_CONSTANT] = HELD_PUBLIC,
        [FROM_WEIGHT] = HELD_OPENED,
        [FROM_WEIGHT_MASK] = HELD_MASK,
    };
    return between(t->count, 0, CASTOR_MAX_ELEMENTS) && between(t->held, 0, HELD_KINDS - 1) &&
           between(t->source, 0, FROM_KINDS - 1) && t->weight >= 0 &&
           (t->source == FROM_STEP || t->held == by_source[t->source]);
}

static bool ports_are_sound(const plan *p, const plan_port *ports, size_t count,
                            const bool *written) {
    for (size_t i = 0; i < count; i++) {
        tensor_id id = ports[i].tensor;
        if (!between(id, 1, (int64_t)p->tensor_count - 1) || !written[id] ||
            p->tensors[id].held != HELD_SHARE)
            return false;
    }
    return true;
}

static castor_status check_all(const plan *self, bool *written) {
    for (size_t id = 1; id < self->tensor_count; id++) {
        if (!tensor_is_sound(&self->tensors[id]))
            return FAIL(CASTOR_INVALID, "tensor %zu of the plan is malformed", id);
        written[id] = self->tensors[id].source != FROM_STEP;
    }
    for (size_t at = 0; at < self->step_count; at++) {
        const step *s = &self->steps[at];
        bool sound = step_is_sound(self, s);
        for (int i = 0; sound && i < STEP_INPUTS; i++)
            sound = !s->in[i] || written[s->in[i]];
        for (int i = 0; sound && i < STEP_OUTPUTS; i++) {
            sound = !written[s->out[i]];
            written[s->out[i]] = s->out[i] != 0;
        }
        if (!sound)
            return FAIL(CASTOR_INVALID, "step %zu of the plan is malformed", at);
    }
    if (!ports_are_sound(self, self->inputs, self->input_count, written) ||
        !ports_are_sound(self, self->outputs, self->output_count, written))
        return FAIL(CASTOR_INVALID, "an input or output of the plan is malformed");
    return CASTOR_OK;
}

castor_status plan_check(const plan *self) {
    bool *written = calloc(self->tensor_count, sizeof *written);
    castor_status status = written ? check_all(self, written) : FAIL_NO_MEMORY();
    free(written);
    return status;
}

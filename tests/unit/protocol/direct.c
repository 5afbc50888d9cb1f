#include "tests/unit/protocol/direct.h"

#include <criterion/criterion.h>

static tensor_id new_tensor(direct_run *self, unsigned held, int64_t words) {
    cr_assert_lt(++self->count, DIRECT_TENSORS);
    const unsigned dealer = AS_PUBLIC | AS_SPLIT | AS_SIDE_MASK | DEALER_HOLDS;
    for (int role = 0; role < DIRECT_ROLES; role++)
        if (held & (role == DIRECT_DEALER ? dealer : PARTIES_HOLD))
            self->tensors[self->count][role] =
                region_alloc(&self->memory, word_rows(words) + 1, ROW_BYTES);
    return self->count;
}

static tensor_id add_constant(step_list *list, const uint64_t *words, int64_t count) {
    direct_run *self = (direct_run *)list;
    tensor_id id = new_tensor(self, AS_PUBLIC, count);
    for (int role = 0; role < DIRECT_ROLES; role++)
        memcpy(self->tensors[id][role], words, (size_t)count * sizeof *words);
    return id;
}

static uint8_t *draw(direct_run *self, size_t bytes) {
    static const uint8_t seed[SEED_BYTES] = {1};
    uint8_t *out = region_alloc(&self->memory, bytes, 1);
    self->cpu->ops->prg(self->cpu, out, bytes, seed, self->streams++, 0);
    return out;
}

static void run_kernel(direct_run *self, const step *s, element_kernel kernel, int role,
                       element_args args) {
    step_description sizes = step_describe(s);
    memcpy(args.params, s->params.words, sizeof args.params);
    args.lead = role == 0 ? ~(uint64_t)0 : 0;
    args.record_bytes = sizes.record_bytes;
    args.stream_bytes = step_stream_bytes(s);
    for (int i = 0; i < STEP_OUTPUTS; i++)
        args.out[i] = self->tensors[s->out[i]][role];
    for (int i = 0; i < STEP_INPUTS; i++)
        args.in[i] = self->tensors[s->in[i]][role];
    self->cpu->ops->element(self->cpu, kernel, &args, sizes.rows);
}

static void run_step(step_list *list, step *s, holding held) {
    (void)held;
    direct_run *self = (direct_run *)list;
    step_description sizes = {0};
    cr_assert(type_of(s)->describe(&sizes, s), "%s", type_of(s)->name);
    for (int i = 0; i < STEP_OUTPUTS && sizes.out[i].held; i++)
        s->out[i] = new_tensor(self, sizes.out[i].held, sizes.out[i].words);
    for (int party = 0; s->kind == STEP_COMBINE && party < 2; party++)
        self->cpu->ops->combine(self->cpu, self->tensors[s->out[0]][party],
                                self->tensors[s->in[0]][party], NULL, &s->params.combine);
    if (s->kind == STEP_COMBINE)
        return;
    size_t bytes = step_stream_bytes(s);
    uint8_t *drawn = draw(self, 2 * bytes), *sent = draw(self, 2 * bytes);
    element_kernel kernel = type_of(s)->kernel;
    bool opens = s->kind == STEP_OPEN;
    run_kernel(self, s, dealers_half(kernel), DIRECT_DEALER,
               (element_args){.records = drawn, .streams = opens ? 2 : 1, .sent = sent});
    for (int party = 0; party < 2; party++) {
        const uint8_t *records = opens ? drawn + party * bytes : party ? sent : drawn;
        run_kernel(self, s, kernel, party,
                   (element_args){.records = records, .streams = 1, .sent = sent + party * bytes});
    }
    for (int party = 0; opens && party < 2; party++)
        run_kernel(self, s, ELEMENT_unpack, party, (element_args){.records = sent, .streams = 2});
}

void direct_start(direct_run *out) {
    *out = (direct_run){.list = {run_step, add_constant}};
    cr_assert_eq(backend_open(&out->cpu, "cpu"), CASTOR_OK);
}

void direct_end(direct_run *self) {
    backend_close(self->cpu);
    region_free(&self->memory);
}

masked_words direct_every_pair(direct_run *self, int shift) {
    masked_words x = {new_tensor(self, AS_OPENED, EVERY_PAIR), 0, EVERY_PAIR, 8 + shift};
    x.mask = new_tensor(self, AS_DEALER, EVERY_PAIR);
    const uint64_t *noise = (const uint64_t *)draw(self, EVERY_PAIR * sizeof *noise);
    for (int64_t i = 0; i < EVERY_PAIR; i++) {
        uint64_t r = (uint64_t)(i % 256) << shift | (noise[i] & (((uint64_t)1 << shift) - 1));
        uint64_t above_width = x.width < 64 ? noise[i] << x.width : 0;
        self->tensors[x.mask][DIRECT_DEALER][i] = -r;
        for (int party = 0; party < 2; party++)
            self->tensors[x.opened][party][i] =
                ((uint64_t)value_of_pair(i) << shift) + r + above_width;
    }
    return x;
}

tensor_id direct_zeros(direct_run *self, int64_t count) {
    return new_tensor(self, AS_SHARE, count);
}

int64_t direct_sum(const direct_run *self, tensor_id shares, int64_t element) {
    uint64_t *const *parts = self->tensors[shares];
    uint64_t dealers = parts[DIRECT_DEALER] ? parts[DIRECT_DEALER][element] : 0;
    return (int64_t)(parts[0][element] + parts[1][element] + dealers);
}

bool direct_bit(const direct_run *self, const masked_bits *bits, int64_t limit, int64_t element) {
    size_t row = (size_t)element / ROW_LANES, lane = (size_t)element % ROW_LANES;
    return plane_bit(self->tensors[bits->opened][0], bits->count, limit, row, lane) ^
           plane_bit(self->tensors[bits->mask][DIRECT_DEALER], bits->count, limit, row, lane);
}

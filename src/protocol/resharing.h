/* Turns the dealer's part of a value into shares of the parties alone.
 *
 * Dealt: the dealer's part. Each party adds its share of that to its own part.
 * Opened: nothing.
 * Cost: 8 bytes from the dealer for each element, or fewer in a narrower ring, and no round.
 *
 * Privacy: the dealer's part is a function of masks, and must stay hidden. All parties but one
 * expand their shares from their seeds, and that one is sent the difference. So any set of parties
 * that lacks one sees uniform words. Every dealt value of every protocol is shared this way. */
#ifndef CASTOR_PROTOCOL_RESHARING_H
#define CASTOR_PROTOCOL_RESHARING_H

#include "protocol/element/record.h"
#include "protocol/step.h"

typedef struct AS_WORDS {
    int64_t count;
    int64_t width; /* see dealt_bytes */
} reshare_params;

ELEMENT void element_deal_reshare(const element_args *k, size_t row, size_t lane) {
    cursor c = cursor_at(k, row, lane);
    give(&c, load(k->in[0], k->first_row + row, lane),
         dealt_bytes(PARAMS(reshare, k->params)->width));
}

ELEMENT void element_reshare(const element_args *k, size_t row, size_t lane) {
    size_t at = k->first_row + row;
    cursor c = cursor_at(k, row, lane);
    store(k->out[0], at, lane,
          load(k->in[0], at, lane) + take(&c, dealt_bytes(PARAMS(reshare, k->params)->width)));
}

#ifndef __cplusplus

static inline bool describe_reshare(step_description *out, const step *s) {
    const reshare_params *p = PARAMS(reshare, s->params.words);
    out->in[0] = exactly(AS_SPLIT, p->count);
    out->out[0] = exactly(AS_SHARE, p->count);
    out->rows = word_rows(p->count);
    out->record_bytes = ROW_LANES * dealt_bytes(p->width);
    return is_count(p->count) && (!p->width || is_width(p->width));
}

static inline tensor_id add_resharing(step_list *to, tensor_id split, int64_t count, int width) {
    step s = {.kind = STEP_RESHARE, .in = {split}};
    SET_PARAMS(&s, reshare, count, width);
    return add_step(to, &s);
}

#endif

#endif

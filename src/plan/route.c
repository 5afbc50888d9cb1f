#include "plan/route.h"

#include "base/util.h"

/* Below this, a second round costs more than the bytes that it saves. */
enum { SLICED_BYTES = 1024 };

route route_of(const step *opening, int parties) {
    step_description sizes = step_describe(opening);
    route self = {.rows = sizes.rows,
                  .record_bytes = sizes.record_bytes,
                  .message_bytes = sizes.rows * sizes.record_bytes};
    self.passes = parties > 3 && self.message_bytes > SLICED_BYTES ? 2 : 1;
    self.slot_bytes =
        ceil_div(self.rows, self.passes == 2 ? (size_t)parties : 1) * self.record_bytes;
    self.area_bytes =
        round_up(self.message_bytes + (size_t)(parties - 1) * self.slot_bytes, ROW_BYTES);
    return self;
}

extent route_slice(const route *self, int party) {
    if (self->passes == 1)
        return (extent){0, self->message_bytes};
    size_t offset = MIN((size_t)party * self->slot_bytes, self->message_bytes);
    return (extent){offset, MIN(self->slot_bytes, self->message_bytes - offset)};
}

extent route_sent(const route *self, int pass, int from, int to) {
    if (pass >= self->passes || from == to)
        return (extent){0, 0};
    return route_slice(self, pass == 0 ? to : from);
}

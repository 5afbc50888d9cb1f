/* Where everything that one role needs for a plan lies in its single block of device memory. */
#ifndef CASTOR_PLAN_ARENA_H
#define CASTOR_PLAN_ARENA_H

#include "net/transport.h"
#include "plan/plan.h"

/* The role that plays a lone party and its dealer at once. */
enum { ROLE_SIMULATION = ROLE_USER - 1 };

bool role_holds(int role, int parties, holding held);

/* The arena starts with `buffers` buffers of `buffer_bytes`, through which streams pass. */
typedef struct {
    size_t *tensors; /* offset of each that the role holds, unless it is a stored weight */
    size_t *areas;   /* by step: the offset of a round's messages, at the round's first step */
    size_t *live;    /* by step: the bytes in use while it runs */
    size_t buffers, buffer_bytes;
    size_t largest_area, most_openings; /* of any round */
    size_t bytes;
} arena_layout;

/* The arrays come from `memory`. */
castor_status arena_lay_out(arena_layout *out, region *memory, const plan *p, size_t chunk_bytes,
                            int parties, int role);

#endif
